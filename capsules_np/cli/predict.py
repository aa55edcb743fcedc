"""`capsules-np predict`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from capsules_np._errors import InputError, PathError
from capsules_np.cli.arguments import READING_FLAGS, given
from capsules_np.cli.output import check_plot_path, json_label, printable, save_figure
from capsules_np.cli.predict_table import is_table, read_table_with
from capsules_np.cli.weights import chosen_classifier
from capsules_np.datasets.readers import holds_arrays
from capsules_np.inference.classify import MOST_ROWS, Reading, read_with
from capsules_np.training.progress import note


def run(args: Namespace) -> int:
    trained, which = chosen_classifier(args.checkpoint, args.model)
    if args.plot:
        check_plot_path(args.plot, args.images)
    note(which)

    readings: list[Reading] = []
    status = 0
    for file in args.images:
        try:
            if is_table(file):
                readings += read_table_with(trained, file, given(args, READING_FLAGS))
            elif Path(file).is_dir():
                raise PathError(file, f"is a folder; name its files, as in {Path(file, '*.png')}")
            elif holds_arrays(Path(file)):
                raise PathError(file, "holds arrays; save them as CSV, or give it to `evaluate`")
            else:
                drawn = bool(args.plot) and len(readings) < MOST_ROWS
                readings.append(read_with(trained, file, thumbnail=drawn))
        except InputError as error:
            status = 2
            note(f"capsules-np: error: {error}")
    if args.json:
        print(json.dumps([_as_json(reading) for reading in readings]))
    else:
        for reading in readings:
            print(printable(f"{reading.file}: {reading.verdict}"))

    if args.plot and readings:
        from capsules_np.plots.predictions import predictions_figure  # slow to import

        save_figure(predictions_figure(trained, readings), args.plot)
        note(f"Drew {min(len(readings), MOST_ROWS)} of {len(readings)} in {args.plot}")
    return status


def _as_json(reading: Reading) -> dict[str, Any]:
    return {
        "file": reading.file,
        "label": json_label(reading.label),
        "scores": reading.scores.tolist(),
        "doubtful": reading.doubtful,
        "blank": reading.label is None,
        "several": reading.several,
        "note": reading.note,
    }
