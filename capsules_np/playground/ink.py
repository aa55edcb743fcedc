"""From strokes, or a plain picture, to pixels. A place is column + i·row."""

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.images import Picture
from capsules_np.pictures import BOX, FRAME

PEN = 1.2  # half the width of a usual stroke in MNIST


def drawn(strokes: list[Array], height: int, width: int, pen: float = PEN) -> Array:
    """Ink by each pixel's distance from the nearest stroke. Pixel (0, 0) is centred on 0."""
    ink, reach = np.zeros((height, width), np.float32), pen + 1
    pixels = np.arange(width) + 1j * np.arange(height)[:, None]
    for stroke in strokes:
        for a, b in zip(stroke, [*stroke[1:], stroke[-1]], strict=True):
            near = tuple(
                slice(max(0, int(min(ends) - reach)), max(0, int(max(ends) + reach) + 1))
                for ends in ((a.imag, b.imag), (a.real, b.real))
            )
            along = np.clip(((pixels[near] - a) / (b - a)).real, 0, 1) if abs(b - a) > 1e-6 else 0
            distance = abs(pixels[near] - a - along * (b - a))
            ink[near] = np.maximum(ink[near], np.clip(pen + 0.5 - distance, 0, 1))
    return ink


def drawn_like_mnist(strokes: list[Array]) -> Array:
    """Fitted to the box and centred by mass. A speck is not blown up to a digit's size."""
    points = np.concatenate(strokes)
    span = max(np.ptp(points.real), np.ptp(points.imag), 4)
    corner = complex(points.real.min(), points.imag.min())
    fitted = [(stroke - corner) * (BOX - 2 * PEN) / span + (3 + 3j) for stroke in strokes]
    ink = drawn(fitted, FRAME, FRAME)
    row, column = np.indices(ink.shape)
    centre = np.average(column + 1j * row, weights=ink)
    return drawn([stroke - centre + FRAME / 2 * (1 + 1j) for stroke in fitted], FRAME, FRAME)


def plainly_like_mnist(picture: Picture) -> Array | None:
    """`like_mnist` for the book, which has no SciPy. It takes every mark for part of the digit."""
    grey = picture.pixels().mean(axis=2)
    row, column = np.indices(grey.shape).reshape(2, -1) / max(grey.shape)
    smooth = np.c_[row**0, row, column, row**2, row * column, column**2]
    paper = np.ones(grey.size, bool)
    for _ in range(3):  # fit the paper's shading, leaving out what stands out from it
        off = abs(grey.ravel() - smooth @ np.linalg.lstsq(smooth[paper], grey.flat[paper], None)[0])
        paper = off <= np.percentile(off, 70)
    if off.max() < 0.1:
        return None
    points = np.c_[row, column][off > 0.5 * off.max()]
    span = max(np.ptp(points, axis=0).max(), 1 / max(grey.shape))
    points = (points - points.mean(axis=0)) * (BOX - 2) / span + FRAME / 2
    dots = np.unique(np.rint(2 * points) @ [0.5j, 0.5])
    return drawn(list(dots[:, None]), FRAME, FRAME, pen=0.7)[:, :, None]
