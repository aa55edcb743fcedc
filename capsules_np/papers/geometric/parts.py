"""Parts: points on an edge, each with a frame of its own. Nothing here is learned."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from capsules_np._arrays import Array, check_shape
from capsules_np.layers.warp import sampled
from capsules_np.papers.geometric.pyramid import in_picture

EDGE = 0.15  # the least slope of an edge. A bold stroke's is about 0.4 a pixel
FAINTEST = 0.2  # ink that is fainter than this is not brought up to full strength
_OFFSETS = np.arange(-3, 4)
SMOOTH = np.exp(-(_OFFSETS**2) / 2) / np.exp(-(_OFFSETS**2) / 2).sum()  # a Gaussian of σ = 1
SLOPE = _OFFSETS * SMOOTH  # its derivative, as a filter
BAND = 64  # rows that are filtered at a time


@dataclass(frozen=True)
class Parts:
    """Each is (n, i). An image with too few parts has the rest marked absent."""

    z: Array  # position
    q: Array  # towards more ink, and as long as a pixel of the part's own level
    present: Array

    @property
    def shares(self) -> Array:
        """Each part's weight in its image: 1 / N, or 0 if it is absent."""
        return self.present / np.maximum(self.present.sum(axis=1, keepdims=True), 1)

    def take(self, which: slice | Array) -> "Parts":
        return Parts(self.z[:, which], self.q[:, which], self.present[:, which])

    def enlarged(self, scale: float) -> "Parts":
        """From a level of the pyramid to the picture."""
        return Parts(in_picture(self.z, scale), scale * self.q, self.present)

    @staticmethod
    def joined(each: Sequence["Parts"]) -> "Parts":
        columns = zip(*((parts.z, parts.q, parts.present) for parts in each), strict=True)
        return Parts(*(np.concatenate(column, axis=1) for column in columns))


def ink_of(x: Array, background: float = 0.0) -> Array:
    """Images (n, height, width, channels) -> (n, height, width), 0 for paper and at most 1."""
    check_shape("x", x, ("n", "height", "width", "channels"))
    ink = np.abs(x - background).mean(axis=3)
    return ink / np.maximum(ink.max(axis=(1, 2), keepdims=True), FAINTEST)


def centre_of_mass(ink: Array) -> Array:
    rows, columns = np.indices(ink.shape[1:])
    return (ink * (columns + 1j * rows)).sum(axis=(1, 2)) / (ink.sum(axis=(1, 2)) + 1e-9)


def filtered(x: Array, down: Array, across: Array) -> Array:
    """Images (n, height, width), through one filter along each axis. Beyond an edge they are 0."""
    return _filtered_down(_filtered_down(x.swapaxes(1, 2), across).swapaxes(1, 2), down)


def _filtered_down(x: Array, w: Array) -> Array:
    """As a product with a matrix whose diagonals hold w, which is faster than a sum of shifts."""
    n, height, width = x.shape
    rows, spare = min(height, BAND), len(w) - 1
    padded = np.zeros((n, height + -height % rows + spare, width), np.result_type(x, np.float32))
    padded[:, spare // 2 :][:, :height] = x
    band = np.zeros((rows, rows + spare), padded.dtype)
    band[np.arange(rows)[:, None], np.arange(rows)[:, None] + np.arange(len(w))] = w
    blocks = sliding_window_view(padded, rows + spare, axis=1)[:, ::rows].swapaxes(2, 3)
    return (band @ blocks).reshape(n, padded.shape[1] - spare, width)[:, :height]


def gradient(ink: Array) -> Array:
    """The slope of the smoothed image at each pixel, as a complex number."""
    return filtered(ink, SMOOTH, SLOPE) + 1j * filtered(ink, SLOPE, SMOOTH)


def find_parts(
    ink: Array,
    count: int | None = None,
    rng: np.random.Generator | None = None,
    where: Array | bool = True,
) -> Parts:
    """A part on every pixel of an edge, or on `count` of them: evenly spread, or drawn by `rng`.

    `where` marks the pixels that may have one.
    """
    n, _, width = check_shape("ink", ink, ("n", "height", "width"))
    g = gradient(ink)
    edges, g = list(map(np.flatnonzero, (np.abs(g) > EDGE) & where)), g.reshape(n, -1)
    count = count or max(1, *map(len, edges))
    pixel, present = np.zeros((n, count), int), np.zeros((n, count), bool)
    for row, edge in enumerate(edges):
        if len(edge) > count:
            edge = rng.permutation(edge)[:count] if rng else edge[_spread(len(edge), count)]
        pixel[row, : len(edge)], present[row, : len(edge)] = edge, True
    q = np.where(present, np.take_along_axis(g, pixel, axis=1), 1)
    return Parts((pixel % width + 1j * (pixel // width)).astype(q.dtype), q / np.abs(q), present)


def _spread(total: int, count: int) -> Array:
    return (2 * np.arange(count) + 1) * total // (2 * count)


def patch_offsets(size: int, spacing: float, spread: float = 0.0) -> Array:
    """A square grid of size × size points, round 0, that are `spacing` apart in the middle.

    The outermost are further out by the share `spread`, so a part sees far, but only roughly.
    """
    steps = spacing * (np.arange(size) - (size - 1) / 2)
    steps = steps * (1 + spread * np.linspace(-1, 1, size) ** 2)
    return (steps + 1j * steps[:, None]).ravel()


def read_patches(ink: Array, parts: Parts, offsets: Array) -> Array:
    """patch_i = ink(z_i + q_i · offsets): (n, i, points). Rotating the ink leaves it alone."""
    z, q, (n, i) = parts.z.ravel(), parts.q.ravel(), parts.z.shape
    grid = np.array([np.ones(len(offsets)), offsets.real, offsets.imag], q.real.dtype)
    columns = np.stack([z.real, q.real, -q.imag], axis=1) @ grid  # the product's real part
    rows = np.stack([z.imag, q.imag, q.real], axis=1) @ grid
    return sampled(ink, rows.reshape(n, -1), columns.reshape(n, -1)).reshape(n, i, -1)
