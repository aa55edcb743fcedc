"""`capsules-np parse`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from capsules_np._errors import InputError, blamed_on
from capsules_np.cli.output import check_plot_path, json_label, printable, save_figure
from capsules_np.cli.weights import chosen_weights
from capsules_np.datasets.images import read_picture, shrunk
from capsules_np.inference.parse import Found, geometric_model, parse
from capsules_np.training.progress import note

MOST_ROWS, BACKDROP = 8, 700  # pictures that are drawn, and pixels along each one's longer side


def run(args: Namespace) -> int:
    trained, which = chosen_weights(args.checkpoint, "geometric")
    geometric_model(trained)
    if args.plot:
        check_plot_path(args.plot, args.images)
    note(which)

    entries, rows = [], list[Any]()
    for file in args.images:
        try:
            picture = read_picture(Path(file))
            with blamed_on(file):
                found = parse(picture, trained)
        except InputError as error:
            note(f"capsules-np: error: {error}")
            continue
        entries.append({"file": file, "objects": list(map(_as_json, found.objects))})
        if not args.json:
            lines = [
                f"{file}: {len(found.objects) or 'no'} object{'s' * (len(found.objects) != 1)}"
            ]
            print(printable("\n".join([*lines, *map(_as_line, found.objects)])))
        if args.plot and len(rows) < MOST_ROWS:
            rows.append((file, shrunk(picture.pixels(), BACKDROP), picture.values.shape[:2], found))
    if args.json:
        print(json.dumps(entries))

    if rows:
        from capsules_np.plots.parses import parses_figure  # slow to import

        save_figure(parses_figure(rows), args.plot)
        note(f"Drew {len(rows)} of {len(entries)} in {args.plot}")
    return 0 if len(entries) == len(args.images) else 2


def _as_line(found: Found) -> str:
    return (
        f"  {found.label} at x {found.x:.0f}, y {found.y:.0f}, "
        f"turned {round(found.degrees)} degrees, presence {found.presence:.2f}"
    )


def _as_json(found: Found) -> dict[str, Any]:
    numbers = {key: round(getattr(found, key), 3) for key in ("x", "y", "degrees", "presence")}
    return {"label": json_label(found.label)} | numbers
