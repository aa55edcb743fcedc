"""Multiply every tile of an image by one small matrix, or by its transpose.

The arrays here have their two spatial axes first, and all their other axes flattened into one. So
each product is of a few rows by thousands of columns.
"""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array


@dataclass(frozen=True)
class Tiles:
    """How one axis is cut into tiles. They overlap if `step` is less than the width of M."""

    M: Array  # (points, pixels of a tile)
    count: int = 1
    step: int = 0  # from one tile's first pixel to the next one's


def to_points(x: Array, rows: Tiles, columns: Tiles) -> Array:
    """M_rows · tile · M_columnsᵀ for each tile. Pixels past the edge count as 0.

    x (height, width, ..., channels) -> (points, points, tiles · ..., channels).
    """
    X = _apply(_apply(x.reshape(*x.shape[:2], -1), rows), columns)
    return X.reshape(*X.shape[:2], -1, x.shape[-1])


def from_points(X: Array, rows: Tiles, columns: Tiles, shape: tuple[int, ...]) -> Array:
    """The transpose of `to_points`, for an x of this shape. Where tiles overlap, they add."""
    height, width = shape[:2]
    x = _apply_transpose(
        _apply_transpose(X.reshape(*X.shape[:2], -1), columns, width), rows, height
    )
    return x.reshape(shape)


def _apply(x: Array, tiles: Tiles) -> Array:
    """Apply M along the first axis: (pixels, other, rest) -> (other, points, tiles · rest).

    The two spatial axes change places, so a second call applies its M along the other one.
    """
    M, (_, other, rest) = tiles.M, x.shape
    X = np.empty((other, len(M), tiles.count, rest), np.result_type(M, x))
    for t in range(tiles.count):
        tile = x[t * tiles.step :][: M.shape[1]]
        np.matmul(M[:, : len(tile)], tile.swapaxes(0, 1), out=X[:, :, t])
    return X.reshape(other, len(M), -1)


def _apply_transpose(X: Array, tiles: Tiles, pixels: int) -> Array:
    """The transpose of `_apply`."""
    M, X = tiles.M, X.reshape(*X.shape[:2], tiles.count, -1)
    x = np.empty((pixels, len(X), X.shape[3]), np.result_type(M, X))
    filled = 0
    for t in range(tiles.count):
        start = t * tiles.step
        # With a stride, some pixels are in no tile. They get 0, here and at the end.
        x[filled:start] = 0
        tile, overlap = x[start:][: M.shape[1]], x[start:filled].copy()
        np.matmul(M.T[: len(tile)], X[:, :, t], out=tile.swapaxes(0, 1))
        tile[: len(overlap)] += overlap
        filled = start + len(tile)
    x[filled:] = 0
    return x
