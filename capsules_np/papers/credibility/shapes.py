"""Generated pictures of outlines that cross each other. Each outline has a fixed position."""

import numpy as np

from capsules_np._arrays import Array

SIDE = 15
NAMES = ("square", "diamond", "ring", "cross", "plus", "triangle")


def outlines() -> Array:
    """The pixels of each shape: (shapes, pixels)."""
    y, x = np.indices((SIDE, SIDE)) - SIDE // 2
    square = np.maximum(abs(x + 2), abs(y + 2)) == 4
    diamond = abs(x - 1) + abs(y) == 6
    ring = np.rint(np.hypot(x - 2, y - 2)) == 4
    cross = (abs(x) == abs(y)) & (abs(x) < 7)
    plus = ((x == -1) | (y == 1)) & (np.maximum(abs(x + 1), abs(y - 1)) < 7)
    triangle = ((x == -5) | (y == 5) | (y == x + 2)) & (x >= -5) & (y <= 5) & (y >= x + 2)
    return np.reshape([square, diamond, ring, cross, plus, triangle], (len(NAMES), -1))


def pictures(present: Array, rng: np.random.Generator, *, noise: float = 0.05) -> Array:
    """Draw the `present` (n, shapes) outlines: (n, pixels). Each pixel flips with P = `noise`."""
    ink = np.asarray(present, float) @ outlines() > 0
    return (ink ^ (rng.random(ink.shape) < noise)).astype(float)
