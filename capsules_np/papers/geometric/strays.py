"""Stray pen strokes round a training digit, so that a part learns to look past its neighbours."""

import numpy as np

from capsules_np._arrays import Array
from capsules_np.papers.geometric.parts import SMOOTH, filtered

STROKES, POINTS, STEP = 3, 32, 0.6  # a stroke is so many points, this many pixels apart
STRAY_MARGIN = 8  # pixels round a training image, for them to lie in


def arcs(
    ink: Array,
    centre: Array,
    share: float,
    rng: np.random.Generator,
    distances: tuple[float, float] = (11, 19),
    clear: float = 7,
) -> Array:
    """Images of the ink's shape, with random arcs round the `centre` (n,) of that share of them.

    An arc's middle lies between the two `distances` from the centre, and no ink within `clear`.
    """
    n, height, width = ink.shape

    def draw(low: float, high: float) -> Array:
        return rng.uniform(low, high, (n, STROKES, 1))

    side = 2 * np.pi * rng.random((n, 1, 1)) + draw(-1.2, 1.2) + np.pi * (draw(0, 1) < 0.25)
    heading = draw(0, 2 * np.pi) + draw(-0.3, 0.3) * STEP * np.arange(POINTS)
    arc = np.cumsum(STEP * np.exp(1j * heading), axis=2)
    at = arc - arc.mean(axis=2, keepdims=True) + draw(*distances) * np.exp(1j * side)
    at += centre[:, None, None]
    row, column = np.rint(at.imag).astype(int), np.rint(at.real).astype(int)
    drawn = (rng.random((n, 1, 1)) < share) & (np.abs(at - centre[:, None, None]) > clear)
    drawn &= (row >= 0) & (row < height) & (column >= 0) & (column < width)
    lines = np.zeros_like(ink)
    lines[np.nonzero(drawn)[0], row[drawn], column[drawn]] = 1
    boldness = rng.uniform(3.5, 6, (n, 1, 1)).astype(ink.dtype)
    return np.clip(boldness * filtered(lines, SMOOTH, SMOOTH) - 0.6, 0, 1)
