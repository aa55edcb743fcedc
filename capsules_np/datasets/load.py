"""The one step from a reader's arrays to a checked data set."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capsules_np._errors import InputError, blamed_on
from capsules_np.datasets.background import plain_background
from capsules_np.datasets.bundled import bundled_folder
from capsules_np.datasets.dataset import Dataset, Origin
from capsules_np.datasets.labels import checked_labels, numbered
from capsules_np.datasets.preprocessing import Preprocessing
from capsules_np.datasets.readers import Options, Source, read_idx, read_source
from capsules_np.datasets.readers.idx import FILES
from capsules_np.datasets.scale import BYTES, UNIT, on_another_scale, pixel_range
from capsules_np.datasets.shapes import Shape, as_array, as_images, by, row_shape_of
from capsules_np.datasets.split import Split, split_by_class


def load_dataset(
    path: str | Path | None = None,
    *,
    image_size: Shape | int | None = None,
    label_column: str | int | None = None,
    hold_out: bool = True,
    encoding: str | None = None,
    row_shape: Shape | None = None,
    transpose: bool | None = None,
    class_depth: int | None = None,
    known_classes: Collection[str] = (),
) -> Dataset:
    """Read image folders, tables, or .npz, .npy, .mat or IDX files; by default, the bundled MNIST.

    `image_size` is (height, width), perhaps with channels, or a square's side. Images are resized
    to it, and flat rows with just that many pixels are folded to it, unless `row_shape` says how.
    `label_column` is "first", "last", a name, or a number from 1. `transpose` swaps rows and
    columns, which by default is done only for EMNIST. `class_depth` says which level of nested
    folders holds the classes. A label in `known_classes` is never taken for a slip of another.

    If the data has no test split, a fifth of each class is held out as one. Without `hold_out`,
    both splits are then the whole of it.
    """
    size = (image_size, image_size) if isinstance(image_size, int) else image_size
    if isinstance(size, str) or isinstance(row_shape, str):
        raise InputError("image_size and row_shape are tuples in Python, such as (28, 28)")
    column = None if label_column is None else str(label_column)
    options = Options(size, column, encoding, row_shape, class_depth)
    keywords = vars(options) | {"transpose": transpose}
    reading = {key: value for key, value in keywords.items() if value is not None}
    with blamed_on(path or bundled_folder()):
        source = read_source(Path(path), options) if path else mnist_source()
        data = _dataset(
            source, reading, known_classes, path=str(Path(path).resolve()) if path else None
        )
        return _with_test_split(data) if hold_out and not source.test else data


def dataset_of_arrays(x: ArrayLike, y: ArrayLike, shape: Shape | None) -> Dataset:
    """Both of its splits are all of the data. Flat rows are folded to the `shape`, if given."""
    images, labels = as_array(x, shape), np.asarray(y)
    if labels.dtype == object:  # as pandas holds words
        if missing := [k for k, label in enumerate(labels.flat) if label is None or label != label]:
            raise InputError(f"y[{missing[0]}] has no label; add one, or remove that image")
        labels = np.array(labels.tolist())
    # With three channels, the pixels themselves show whether each colour has a plane.
    reading = {"row_shape": shape[:2] if shape[2] == 3 else shape} if shape else {}
    data = _dataset(Source(images, labels), reading, (), from_arrays=True)
    if shape and data.image_shape != tuple(shape):
        raise InputError(f"x must have shape (n, {by(shape, ', ')}), but has shape {images.shape}")
    return data


def mnist_source() -> Source:
    x, y, x_test, y_test = (read_idx(bundled_folder() / f"{name}.gz") for name in FILES)
    return Source(x, y, (x_test, y_test), split_from="MNIST's own split")


def _dataset(
    source: Source, reading: dict[str, Any], known: Collection[str], **origin: Any
) -> Dataset:
    notes = list(source.notes)
    steps = _preprocessing_for(source, reading, notes)
    stored = {"": (source.x, source.y)}  # by the ending of their names in messages: x, or x_train
    if source.test:
        stored = {"_train": stored[""], "_test": source.test}
    splits = [steps.apply(x, name=f"x{end}") for end, (x, _) in stored.items()]
    _check_alike(splits[0], splits[-1], scale_is_known=bool(source.pixel_range))

    labels = [checked_labels(f"y{end}", y, len(x)) for end, (x, y) in stored.items()]
    classes, numbers = numbered(*labels, notes=notes, known=known)
    if len(unseen := np.setdiff1d(numbers[-1], numbers[0])):
        notes.append(f"The test split has a class with no training image: {classes[unseen[0]]}.")

    sample = replace(splits[0], labels=numbers[0]).sample_of_each_class()
    steps = replace(steps, background=plain_background(sample.pixels(), sample.labels))
    splits = [
        replace(split, labels=y, plain_background=steps.background)
        for split, y in zip(splits, numbers, strict=True)
    ]
    origin["stored_shape"] = None if source.from_pictures else source.x.shape[1:]
    origin["split_from"] = source.split_from if source.test else ""
    notes = list(dict.fromkeys(notes))
    return Dataset(
        splits[0], splits[-1], classes, tuple(notes), Origin(steps, reading=reading, **origin)
    )


def _preprocessing_for(source: Source, reading: dict[str, Any], notes: list[str]) -> Preprocessing:
    """It is chosen by the keywords and the training images, never by the test images."""
    size = reading.get("image_size")
    row_shape = row_shape_of(source.x, size, reading.get("row_shape"), notes)
    images = as_images(source.x, row_shape, "x_train" if source.test else "x")

    transposed = reading.get("transpose", source.transposed)
    if transposed and "transpose" not in reading:
        notes.append(
            "This data set is stored transposed, so it is made upright (see --no-transpose)."
        )

    before = (images.swapaxes(1, 2) if transposed else images).shape[1:]
    if size and (after := (*size, before[2])[:3]) != before:
        notes.append(f"Resized from {by(before, ' x ')} to {by(after, ' x ')}.")

    scale = source.pixel_range or pixel_range(images)
    if scale not in (UNIT, BYTES):
        notes.append("The pixels are taken to run over {:g}..{:g}.".format(*scale))
    return Preprocessing(
        row_shape=row_shape, transposed=transposed, image_size=size, pixel_range=scale
    )


def _check_alike(train: Split, test: Split, *, scale_is_known: bool) -> None:
    if (shape := train.images.shape[1:]) != test.images.shape[1:]:
        raise InputError(
            f"training images have shape {shape}, but test images {test.images.shape[1:]}; "
            f"make them one size, with --image-size {by(shape)}"
        )
    if (
        test is not train
        and not scale_is_known
        and on_another_scale(test.images, train.pixel_range)
    ):
        raise InputError(
            "x_train is in {:g}..{:g}, and x_test in {:g}..{:g}; scale both alike".format(
                *train.pixel_range, *pixel_range(test.images)
            )
        )


def _with_test_split(data: Dataset) -> Dataset:
    train, test = split_by_class(data.train)
    if not len(test):
        raise InputError("has just one image of each class; are those the right labels?")
    note = (
        f"There is no test split, so about a fifth of each class is held out: {len(test):,} in all."
    )
    return replace(data, train=train, test=test, notes=(*data.notes, note))
