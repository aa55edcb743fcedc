"""Images and labels that are already in memory, in whatever form people hold them."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from capsules_np._arrays import Array
from capsules_np._errors import InputError
from capsules_np.datasets.dataset import Dataset
from capsules_np.datasets.load import Options, checked_images, dataset_from
from capsules_np.datasets.readers import Source
from capsules_np.datasets.scale import Range, pixel_range
from capsules_np.datasets.shapes import Shape, as_images, row_shape_of, shape_for


def images_of(x: ArrayLike, shape: Shape | None, notes: list[str]) -> Array:
    """(n, height, width, channels), as stored. They must have the `shape`, if one is given."""
    try:
        x = np.asarray(x)
    except ValueError:
        raise InputError("x holds images of several sizes; resize them to one") from None
    wanted = f"({', '.join(map(str, ('n', *(shape or ('height', 'width', 'channels')))))})"
    misfit = InputError(
        f"x must have shape {wanted}, but has shape {x.shape}; for one image, pass x[None]"
        if x.shape in (shape, shape and shape[:2])
        else f"x must have shape {wanted}, but has shape {x.shape}"
    )
    if x.ndim == 2 and not shape_for(x.shape[1], shape):
        raise misfit
    row_shape = row_shape_of(x, shape, None, []) if x.ndim == 2 and x.size else None
    images = checked_images("x", as_images(x, row_shape))
    if row_shape and images.shape[3] > 1:
        notes.append(f"Each row of x is folded to {row_shape}; if that is wrong, reshape x first.")
    if shape and images.shape[1:] != tuple(shape):
        raise misfit
    return images


def dataset_of_arrays(x: ArrayLike, y: ArrayLike, shape: Shape | None) -> Dataset:
    """Both of its splits are all of the data."""
    notes: list[str] = []
    images, labels = images_of(x, shape, notes), np.asarray(y)
    if labels.dtype == object:  # as pandas holds words
        if missing := [k for k, label in enumerate(labels.flat) if label is None or label != label]:
            raise InputError(f"y[{missing[0]}] has no label; add one, or remove that image")
        labels = np.array(labels.tolist())
    return dataset_from(Source(images, labels, notes=tuple(notes)), False, Options())


def scale_of(x: Array, trained_on: Range) -> Range:
    """The range that the model was trained on, unless x is plainly bytes for floats, or back."""
    if trained_on == (0, 1) and pixel_range(x) == (0, 255):
        return 0.0, 255.0
    if trained_on == (0, 255) and x.dtype.kind in "fb" and pixel_range(x) == (0, 1):
        return 0.0, 1.0
    low, high = trained_on
    if x.min() < low - (high - low) or x.max() > high + (high - low) or x.min() < 0 == low:
        warnings.warn(
            f"x runs from {x.min():.3g} to {x.max():.3g}, but the model was trained on pixels from "
            f"{low:.3g} to {high:.3g}; scale x as the training images were",
            stacklevel=3,
        )
    return trained_on
