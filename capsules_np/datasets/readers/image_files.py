"""From a list of labelled image files to arrays."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import PathError
from capsules_np._files import check_claimed_size
from capsules_np.datasets.images import conform, read_picture
from capsules_np.datasets.readers.source import Options, Source
from capsules_np.datasets.scale import pixel_range
from capsules_np.datasets.shapes import Shape

LONGEST_SIDE = 64  # larger images are shrunk, unless a size is given
Labelled = dict[Path, str]  # each image file's label


@dataclass(frozen=True)
class Listing:
    train: Labelled
    test: Labelled  # empty if there is no test split
    split_from: str


def read_listing(root: Path, listing: Listing, options: Options, notes: list[str]) -> Source:
    train, test = listing.train, listing.test
    if options.prepare:
        train, test = test or train, {}
        x = np.stack([options.prepare(read_picture(file)) for file in train])
    else:
        x = _at_one_size(root, [*train, *test], options.image_size, notes)
    y, n = np.array([*train.values(), *test.values()]), len(train)
    return Source(
        x[:n],
        y[:n],
        (x[n:], y[n:]) if test else None,
        tuple(notes),
        (0.0, 255.0) if x.dtype == np.uint8 else None,
        listing.split_from if listing.test else "",
        from_pictures=True,
    )


def _at_one_size(root: Path, files: list[Path], wanted: Shape | None, notes: list[str]) -> Array:
    """Each file is read twice, first for its size, so that only one photograph is in memory."""
    sizes, channels, all_bytes = Counter[Shape](), 1, True
    for file in files:
        picture = read_picture(file)
        if picture.values.dtype.kind == "f" and pixel_range(picture.values) != (0, picture.white):
            raise PathError(file, "has values outside 0..1 and 0..255; save the set as an .npz")
        sizes[picture.values.shape[:2]] += 1
        channels = max(channels, picture.values.shape[2])
        all_bytes &= picture.white == 255

    commonest = sizes.most_common(1)[0][0]
    shrink = min(1, LONGEST_SIDE / max(commonest))
    size = wanted or tuple(max(1, round(side * shrink)) for side in commonest)
    shape = (*size, channels)[:3]
    if changed := len(files) - sizes[shape[:2]]:
        hint = "" if wanted else " (see --image-size)"
        notes.append(f"Resized {changed:,} image(s) to {shape[0]} x {shape[1]}{hint}.")

    dtype = np.dtype("uint8" if all_bytes else "uint16")
    check_claimed_size(root, len(files) * math.prod(shape) * dtype.itemsize)
    x, white = np.empty((len(files), *shape), dtype), np.iinfo(dtype).max
    for row, file in enumerate(files):
        x[row] = np.rint(conform(read_picture(file).pixels(), shape) * white)
    return x
