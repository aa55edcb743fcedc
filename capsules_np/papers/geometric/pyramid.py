"""An image pyramid: the same ink at sizes that fall by √2, so that some level suits any object."""

from collections.abc import Iterator

import numpy as np

from capsules_np._arrays import Array

STEP = 2**0.5
SMALLEST_SIDE = 12  # pixels; a smaller level cannot hold an object


def pyramid(ink: Array, levels: int) -> Iterator[tuple[float, Array]]:
    """Each level's scale, and its ink (n, height, width). A pixel of it is `scale` pixels wide."""
    for level in range(levels):
        yield STEP**level, ink
        if level + 1 == levels or max(ink.shape[1:]) / STEP < SMALLEST_SIDE:
            return
        ink = next_level(ink)


def in_picture(z: Array, scale: float) -> Array:
    """From positions on a level to those on the first. The levels share their top left corner."""
    return scale * z + (scale - 1) * (0.5 + 0.5j)


def next_level(ink: Array) -> Array:
    """Shrinking fades a thin stroke, so the ink is then divided by the strongest ink near it."""
    ink = _shrink_rows(_shrink_rows(ink).swapaxes(1, 2)).swapaxes(1, 2)
    return np.ascontiguousarray(ink / np.maximum(local_maximum(ink, 2), 0.6))


def _shrink_rows(ink: Array) -> Array:
    """Each new row is the mean of the STEP old ones that it covers."""
    start = STEP * np.arange(np.ceil(ink.shape[1] / STEP))[:, None]
    rows = start.astype(int) + np.arange(3)
    covered = np.minimum(rows + 1, start + STEP) - np.maximum(rows, start)
    weights = (covered.clip(0) / STEP).astype(ink.dtype)
    ink = np.pad(ink, ((0, 0), (0, 3), (0, 0)))
    return np.asarray(sum(ink[:, rows[:, k]] * weights[:, k, None] for k in range(3)))


def local_maximum(ink: Array, reach: int) -> Array:
    """The strongest ink within `reach` pixels along each axis."""
    ink = ink.copy()
    for view in [ink, ink.swapaxes(1, 2)] * reach:
        view[:, 1:] = np.maximum(view[:, 1:], view[:, :-1])
        view[:, :-1] = np.maximum(view[:, 1:], view[:, :-1])
    return ink
