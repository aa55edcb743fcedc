"""From a path to a checked data set."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import InputError, blamed_on
from capsules_np.datasets import readers
from capsules_np.datasets.bundled import bundled_folder
from capsules_np.datasets.dataset import Dataset, Origin, Split, split_by_class
from capsules_np.datasets.labels import checked_labels, numbered
from capsules_np.datasets.readers import Source, read_source, read_unlabelled
from capsules_np.datasets.readers.idx import FILES, read_idx
from capsules_np.datasets.resizing import as_pictures, prepared, resized_all
from capsules_np.datasets.scale import Range, on_another_scale, pixel_range
from capsules_np.datasets.shapes import MAX_CHANNELS, Shape, as_images, by, row_shape_of


@dataclass(frozen=True)
class Options:
    image_size: Shape | None = None
    label_column: str | None = None
    encoding: str | None = None
    row_shape: Shape | None = None
    transpose: bool | None = None
    class_depth: int | None = None
    resize_arrays: bool = True
    prepare: bool = False

    def for_readers(self) -> readers.Options:
        prepare = (lambda picture: prepared([picture], [])[0]) if self.prepare else None
        flags = self.image_size, self.label_column, self.encoding, self.row_shape
        return readers.Options(*flags, self.class_depth, prepare)


def load_dataset(
    path: str | Path | None = None,
    *,
    image_size: Shape | int | None = None,
    label_column: str | None = None,
    hold_out: bool = True,
    encoding: str | None = None,
    row_shape: Shape | None = None,
    transpose: bool | None = None,
    class_depth: int | None = None,
) -> Dataset:
    """Read image folders, tables, or .npz, .npy or IDX files; with no path, the bundled MNIST.

    `image_size` is (height, width), perhaps with channels, or a square's side. Images are resized
    to it, and flat rows with just that many pixels are folded to it, unless `row_shape` says how.
    `label_column` is "first", "last", a name, or a number from 1. `transpose` swaps rows and
    columns, which by default is done only for EMNIST.
    If the data has no test split, a fifth of each class is held out as one. Without `hold_out`,
    both splits are then the whole of it.
    """
    size = (image_size, image_size) if isinstance(image_size, int) else image_size
    options = Options(size, label_column, encoding, row_shape, transpose, class_depth)
    return read_dataset(None if path is None else Path(path), options, hold_out=hold_out)


def read_dataset(path: Path | None, options: Options, *, hold_out: bool) -> Dataset:
    with blamed_on(path or bundled_folder()):
        return dataset_from(
            read_source(path, options.for_readers()) if path else _mnist(), hold_out, options
        )


def read_rows(path: Path, options: Options) -> Dataset:
    """The images of a table, in order, whether or not it has labels. All are given the class 0."""
    with blamed_on(path):
        return dataset_from(read_unlabelled(path, options.for_readers()), False, options)


def _mnist() -> Source:
    x, y, x_test, y_test = (read_idx(bundled_folder() / f"{name}.gz") for name in FILES)
    return Source(x, y, (x_test, y_test), split_from="MNIST's own split")


def dataset_from(source: Source, hold_out: bool, options: Options) -> Dataset:
    split_from = source.split_from if source.test or source.from_pictures else ""
    if options.prepare and source.test:
        source = replace(source, x=source.test[0], y=source.test[1], test=None)
    parts = (
        {"_train": (source.x, source.y), "_test": source.test}
        if source.test
        else {"": (source.x, source.y)}
    )
    notes, images, row_shape = list(source.notes), [], None
    for end, (x, _) in parts.items():
        if x.ndim == 2 and x.size and not (row_shape and x.shape[1] == source.x[0].size):
            row_shape = row_shape_of(x, options.image_size, options.row_shape, notes)
        images.append(checked_images(f"x{end}", as_images(x, row_shape)))
    labels = [checked_labels(f"y{end}", y, len(x)) for end, (x, y) in parts.items()]
    scale = source.pixel_range or pixel_range(images[0])
    if source.test and not source.pixel_range and on_another_scale(images[1], scale):
        raise InputError(
            "x_train is in {:g}..{:g}, and x_test in {:g}..{:g}; scale both alike".format(
                *scale, *pixel_range(images[1])
            )
        )
    transposed = source.transposed if options.transpose is None else options.transpose
    if transposed:
        images = [x.transpose(0, 2, 1, 3) for x in images]
    if transposed and options.transpose is None:
        notes.append("EMNIST is stored transposed, so it is turned upright (see --no-transpose).")
    if options.prepare and not source.from_pictures:
        images, scale = [prepared(as_pictures(x, scale), notes) for x in images], (0.0, 255.0)
    size = options.image_size if options.resize_arrays else None
    images = _at_one_size(images, size, scale, notes)

    classes, positions = numbered(*labels, notes=notes)
    splits = [Split(x, y, scale) for x, y in zip(images, positions, strict=True)]
    if hold_out and scale not in ((0, 1), (0, 255)):
        notes.append("The pixels are taken to run over {:g}..{:g}.".format(*scale))
    if hold_out and len(unseen := np.setdiff1d(splits[-1].labels, splits[0].labels)):
        notes.append(f"The test split has a class with no training image: {classes[unseen[0]]}.")
    origin = Origin(split_from, row_shape, transposed)
    data = Dataset(splits[0], splits[-1], tuple(classes), tuple(dict.fromkeys(notes)), origin)
    if source.test or not hold_out:
        return data
    train, test = split_by_class(splits[0])
    if not len(test):
        raise InputError("has just one image of each class; are those the right labels?")
    note = (
        f"There is no test split, so about a fifth of each class is held out: {len(test):,} in all."
    )
    return replace(data, train=train, test=test, notes=(*data.notes, note))


def _at_one_size(
    images: list[Array], size: Shape | None, scale: Range, notes: list[str]
) -> list[Array]:
    before = [x.shape[1:] for x in images]
    images = [resized_all(x, size, scale) if size else x for x in images]
    after = [x.shape[1:] for x in images]
    if after[0] != after[-1]:
        raise InputError(
            f"training images have shape {before[0]}, but test images {before[-1]}; "
            f"make them one size, with --image-size {by(after[0])}"
        )
    notes += [
        f"Resized from {by(old, ' x ')} to {by(after[0], ' x ')}."
        for old in before
        if old != after[0]
    ]
    return images


def checked_images(name: str, x: Array) -> Array:
    images = x[..., None] if x.ndim == 3 else x
    if images.ndim != 4 or images.size == 0 or images.shape[3] > MAX_CHANNELS:
        raise InputError(
            f"{name} has shape {x.shape}; it must be (images, height, width) or "
            f"(images, height, width, channels), not empty, with at most {MAX_CHANNELS} channels"
        )
    if x.dtype.kind not in "buif":
        raise InputError(f"{name} holds {x.dtype}; pixels must be numbers")
    if not (np.isfinite(x.min()) and np.isfinite(x.max())):
        row = np.isfinite(images).all(axis=(1, 2, 3)).argmin()
        raise InputError(f"{name}[{row}] has a pixel that is NaN or infinite; mend or remove it")
    return images
