"""From a list of labelled image files to arrays."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import PathError
from capsules_np._files import check_claimed_size
from capsules_np.datasets.images import Picture, conform, read_picture
from capsules_np.datasets.readers.source import Options, Source
from capsules_np.datasets.scale import pixel_range
from capsules_np.datasets.shapes import Shape

LONGEST_SIDE = 64  # larger images are shrunk, unless a size is given
Labelled = list[tuple[Path, str]]


@dataclass(frozen=True)
class Listing:
    train: Labelled
    test: Labelled  # empty if there is no test split
    split_from: str


def read_listing(root: Path, listing: Listing, options: Options, notes: list[str]) -> Source:
    split_from = listing.split_from if listing.test else ""
    if options.prepare and listing.test:
        listing = Listing(listing.test, [], split_from)
    files, labels = zip(*listing.train, *listing.test, strict=True)
    if options.prepare:
        x = np.stack([options.prepare(read_picture(file)) for file in files])
    else:
        x = _read_all(root, files, options.image_size, notes)
    y, n = np.array(labels), len(listing.train)
    return Source(
        x[:n],
        y[:n],
        (x[n:], y[n:]) if listing.test else None,
        tuple(notes),
        (0.0, 255.0) if x.dtype == np.uint8 else None,
        split_from,
        from_pictures=True,
    )


def _on_a_known_scale(path: Path) -> Picture:
    picture = read_picture(path)
    values = picture.values
    if values.dtype.kind == "f" and pixel_range(values) != (0, picture.white):
        raise PathError(path, "has values outside 0..1 and 0..255; save the set as an .npz")
    return picture


def _read_all(root: Path, files: tuple[Path, ...], wanted: Shape | None, notes: list[str]) -> Array:
    """One image is open at a time, since photographs are far larger than what is kept of them."""
    kinds = Counter((p.values.shape, p.white) for p in map(_on_a_known_scale, files))
    sizes = Counter[Shape]()
    for (shape, _), count in kinds.items():
        sizes[shape[:2]] += count
    common = sizes.most_common(1)[0][0]
    shrink = min(1, LONGEST_SIDE / max(common))
    size = tuple(wanted[:2]) if wanted else tuple(max(1, round(side * shrink)) for side in common)
    channels = wanted[2] if wanted and wanted[2:] else max(shape[2] for shape, _ in kinds)
    if changed := len(files) - sizes[size]:
        hint = "" if wanted else " (see --image-size)"
        notes.append(f"Resized {changed:,} image(s) to {size[0]} x {size[1]}{hint}.")

    dtype = np.dtype(np.uint8 if all(white == 255 for _, white in kinds) else np.uint16)
    check_claimed_size(root, len(files) * math.prod(size) * channels * dtype.itemsize)
    x = np.empty((len(files), *size, channels), dtype)
    for row, path in enumerate(files):
        x[row] = np.rint(
            conform(read_picture(path).pixels(), x.shape[1:]) * (256**dtype.itemsize - 1)
        )
    return x
