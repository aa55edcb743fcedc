"""Finding flags with which a run that is too large would fit in memory."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from capsules_np._errors import InputError
from capsules_np.cli.arguments import as_flags
from capsules_np.datasets.dataset import Dataset, Split
from capsules_np.datasets.shapes import shape_for
from capsules_np.papers.catalogue import entry_named
from capsules_np.training.checkpoint import Checkpoint
from capsules_np.training.memory import fits
from capsules_np.training.start import settings_for
from capsules_np.training.threads import default_threads

SIDES = (32, 28, 20)  # larger images may fit too, but train many times more slowly
Flags = dict[str, Any]


def flags_that_fit(
    name: str, data: Dataset, settings: Flags, changes: Flags, threads: int | None
) -> str:
    """The remedy. Each set of flags is put through the estimate that refused the run."""
    chosen = settings_for(entry_named(name), data, settings, default_threads())
    batches = [n for n in (32, 16, 8, 4, 2, 1) if n < chosen.batch_size]
    steps: list[Flags] = [{}, {"threads": 1}, *({"batch_size": n, "threads": 1} for n in batches)]
    sizes = [] if entry_named(name).task.generate else list(_smaller_sizes(data))
    own = {"model": "small"} if not (changes or entry_named(name).task.targets) else {}

    def would_fit(flags: Flags) -> bool:
        entry, size = entry_named(flags.get("model", name)), flags.get("image_size")
        few = replace(data, train=_at(size, data.train), test=_at(size, data.test))
        try:
            model = entry.build(few.image_shape, len(data.classes), **changes)
        except InputError:  # too small for its kernels
            return False
        batch = {"batch_size": flags["batch_size"]} if "batch_size" in flags else {}
        ours = settings_for(entry, data, settings | batch, default_threads())
        return ours.shift < min(few.image_shape[:2]) and fits(
            model, ours, few, flags.get("threads", threads)
        )

    for model, size, step in product([{}, own], [*sizes[:1], {}, *sizes[1:]], steps):
        if would_fit(flags := model | size | step):
            return f"it would fit with {' '.join(as_flags(flags))}"
    blamed = [*as_flags(changes), "--data"][0]
    return f"no smaller batch or image would fit, so make {blamed} smaller, or use a larger machine"


def fewer_threads(start: Checkpoint, data: Dataset) -> str:
    """The remedy for a resumed run, which keeps all else."""
    if fits(start.model, start.settings, data, 1):
        return "it would fit with --threads 1"
    return "resume it on a larger machine"


def _smaller_sizes(data: Dataset) -> Iterator[Flags]:
    size, rows = data.image_shape[:2], data.origin.row_shape
    # --image-size may have been what told how to fold the rows.
    folding = {"row_shape": rows} if rows and not shape_for(int(np.prod(rows)), None) else {}
    for side in (side for side in SIDES if side < max(size)):
        smaller = tuple(max(1, round(length * side / max(size))) for length in size)
        yield {"image_size": smaller} | folding


def _at(size: tuple[int, ...] | None, split: Split) -> Split:
    """A stand-in with that size, which takes no memory."""
    if not size:
        return split
    pixel = np.zeros((), np.uint8 if split.pixel_range == (0, 255) else np.float32)
    shape = (len(split), *size, split.images.shape[3])
    return replace(split, images=np.broadcast_to(pixel, shape))
