"""Bringing a data set's images to the size, or to the look, that a model needs."""

from collections.abc import Iterable

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import InputError
from capsules_np._files import MAX_BYTES
from capsules_np.datasets.images import Picture, conform, resized
from capsules_np.datasets.scale import Range

MNIST_SHAPE = (28, 28, 1)


def resized_all(x: Array, size: tuple[int, ...], scale: Range) -> Array:
    """Images (n, h, w, c) at (height, width), perhaps with other channels, on the same scale."""
    shape, (low, high) = (*size, x.shape[3])[:3], scale
    if shape == x.shape[1:]:
        return x
    dtype = np.dtype(np.uint8 if scale == (0, 255) else np.float32)
    if len(x) * shape[0] * shape[1] * shape[2] * dtype.itemsize > MAX_BYTES:
        raise InputError(f"would take over {MAX_BYTES >> 30} GB at that size; lower --image-size")
    out = np.empty((len(x), *shape), dtype)
    for row, image in enumerate(x):
        pixels = (image.astype(np.float32) - low) / (high - low)
        same = shape[2] == x.shape[3]
        pixels = resized(pixels, *shape[:2]) if same else conform(_opaque(pixels), shape)
        values = low + pixels * (high - low)
        out[row] = np.rint(values).clip(0, 255) if dtype == np.uint8 else values
    return out


def _opaque(image: Array) -> Array:
    return image[:, :, : 3 if image.shape[2] >= 3 else 1]


def as_pictures(x: Array, scale: Range) -> Iterable[Picture]:
    low, high = scale
    for image in x:
        values = (_opaque(image).astype(np.float32) - low) * (255 / (high - low))
        yield Picture(np.rint(values).clip(0, 255).astype(np.uint8), 255, None)


def prepared(pictures: Iterable[Picture], notes: list[str]) -> Array:
    """Bytes (n, 28, 28, 1): each picture as `predict` gives it to a model of MNIST."""
    from capsules_np.pictures.prepare import like_mnist  # the book has no SciPy for it

    images, blank = [], 0
    for digit in map(like_mnist, pictures):
        blank += digit is None
        images.append(np.rint(np.zeros(MNIST_SHAPE) if digit is None else 255 * digit).astype("u1"))
    if blank:
        notes.append(f"No digit was found in {blank:,} image(s), which are left blank.")
    return np.stack(images)
