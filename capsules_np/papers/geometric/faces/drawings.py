"""The five kinds of part, and the pen that draws them.

A scene is an array (parts, 7). Each row is a part's kind, its pose (z, q), and a complex stretch.
Here z is in pixels, and |q| is the part's radius in pixels. A row of kind −1 is empty.
"""

from typing import Any

import numpy as np

from capsules_np._arrays import Array
from capsules_np.papers.geometric.votes import as_complex

PARTS = ("eye", "nose", "mouth", "roof", "wall")
EYE, NOSE, MOUTH, ROOF, WALL = range(len(PARTS))
PEN = 1.6  # pixels wide, however large the drawing is


def _arc(half_width: float, ends: float, middle: float) -> Array:
    x = np.linspace(-1, 1, 9)
    return half_width * x + 1j * (middle + (ends - middle) * x**2)


_SQUARE = 0.85 * np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j, -1 - 1j])
_CHIMNEY = [0.45 - 0.25j, 0.45 - 0.7j, 0.8 - 0.7j, 0.8 + 0.1j]
_DOOR = [-0.3 + 0.85j, -0.3, 0.3, 0.3 + 0.85j]
# Each shape is a few lines through points, column + i·row. None looks the same when it is rotated,
# or it would have no one angle. Each is closed, since an open corner looks the same at any size.
SHAPES: tuple[list[Any], ...] = (
    [_arc(0.95, 0.25, -0.2), _arc(0.95, 0.25, 0.7), _arc(0.8, -0.55, -0.8), [0.2j, 0.3j]],
    [[-0.5 + 0.55j, -0.9j, 0.5 + 0.55j], _arc(0.5, 0.55, 0.85)],
    [[-1.15 - 0.4j, 1.15 - 0.4j], _arc(1.15, -0.4, 0.55)],
    [[-1.2 + 0.55j, -0.7j, 1.2 + 0.55j, -1.2 + 0.55j], _CHIMNEY],
    [_SQUARE, _DOOR],
)
_SEGMENTS = [np.concatenate([np.c_[line[:-1], line[1:]] for line in shape]) for shape in SHAPES]


def _points(part: Array) -> Array:
    """Points along one part's lines, at most half a pixel apart."""
    (z, q), stretch = as_complex(part[1:5]), complex(*part[5:])
    ends = _SEGMENTS[int(part[0])]
    start, end = (z + q * (ends + stretch * ends.conj())).T
    steps = np.ceil(2 * abs(end - start)).astype(int) + 1
    segment = np.repeat(np.arange(len(steps)), steps)
    along = (np.arange(len(segment)) - (np.cumsum(steps) - steps)[segment]) / steps[segment]
    return start[segment] + along * (end - start)[segment]


def distances(scene: Array, side: int) -> Array:
    """How far each pixel is from each part's lines, (parts, side, side). Beyond 3 it is just 3."""
    far, window = 3, np.arange(-2, 4)
    apart = np.full((len(scene), side * side), far, np.float32)
    for k in np.flatnonzero(scene[:, 0] >= 0):
        points = _points(scene[k]).astype(np.complex64)[:, None, None]
        row = (np.floor(points.imag) + window[:, None].astype(np.float32)).clip(0, side - 1)
        column = (np.floor(points.real) + window.astype(np.float32)).clip(0, side - 1)
        gap = np.sqrt((row - points.imag) ** 2 + (column - points.real) ** 2)
        np.minimum.at(apart[k], (row * side + column).astype(int).ravel(), gap.ravel())
    return apart.reshape(-1, side, side)


def inked(apart: Array, pen: Array | float = PEN, blur: Array | float = 1.0) -> Array:
    """From those distances (..., parts, side, side) to ink, which fades over `blur` pixels."""
    return np.clip(0.5 + (pen / 2 - apart.min(axis=-3, initial=3)) / blur, 0, 1)


def draw(scene: Array, side: int | None = None) -> Array:
    """A scene's ink (side, side). Unless a side is given, the page reaches just past every part."""
    z, q = as_complex(scene[scene[:, 0] >= 0, 1:5])
    reach = np.maximum(z.real, z.imag) + 1.5 * abs(q)
    return inked(distances(scene, side or int(reach.max(initial=0)) + 4))
