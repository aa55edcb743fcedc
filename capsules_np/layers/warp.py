"""Bilinear interpolation, and the affine warp that uses it to draw templates at any pose."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape


@dataclass(frozen=True)
class BilinearCache:
    """Only the points that fall inside the image are kept. Each array has an entry for each."""

    inside: Array  # flat positions in (m, p)
    corners: tuple[Array, ...]  # the four pixels around the point, as flat positions
    values: tuple[Array, ...]  # and their values
    down: Array  # how far the point is past its top-left pixel
    right: Array
    images_shape: tuple[int, ...]
    points_shape: tuple[int, ...]


def bilinear_forward(images: Array, rows: Array, columns: Array) -> tuple[Array, BilinearCache]:
    """y = Σ_ab image[a, b] · max(0, 1 − |row − a|) · max(0, 1 − |column − b|).

    images (m, height, width), rows and columns (m, p) -> y (m, p). Beyond its edges an image is 0.
    """
    m, height, width = check_shape("images", images, ("m", "height", "width"))
    _, p = check_shape("columns", columns, check_shape("rows", rows, (m, "p")))
    inside = np.flatnonzero((rows > -1) & (rows < height) & (columns > -1) & (columns < width))
    row, column = rows.ravel()[inside], columns.ravel()[inside]
    top, left = np.floor(row), np.floor(column)
    down, right = row - top, column - left

    padded, line = np.pad(images, ((0, 0), (1, 1), (1, 1))).ravel(), width + 2
    first = (inside // p * (height + 2) + top.astype(int) + 1) * line + left.astype(int) + 1
    corners = first, first + 1, first + line, first + line + 1
    a, b, c, d = values = tuple(padded[corner] for corner in corners)
    y = np.zeros(m * p, np.result_type(images, rows))
    y[inside] = (1 - down) * (a + right * (b - a)) + down * (c + right * (d - c))
    cache = BilinearCache(inside, corners, values, down, right, images.shape, rows.shape)
    return y.reshape(m, p), cache


def bilinear_backward(dy: Array, cache: BilinearCache) -> tuple[Array, Array, Array]:
    """Return (dimages, drows, dcolumns). A point's gradient is the image's slope there."""
    check_shape("dy", dy, cache.points_shape)
    (a, b, c, d), down, right = cache.values, cache.down, cache.right
    drows, dcolumns = np.zeros((2, dy.size), a.dtype)
    dy = dy.ravel()[cache.inside]
    dtop, dbottom = dy * (1 - down), dy * down
    drows[cache.inside] = dy * ((1 - right) * (c - a) + right * (d - b))
    dcolumns[cache.inside] = dtop * (b - a) + dbottom * (d - c)

    m, height, width = cache.images_shape
    dpadded = np.zeros((m, height + 2, width + 2), a.dtype)
    dcorners = dtop * (1 - right), dtop * right, dbottom * (1 - right), dbottom * right
    for corner, dcorner in zip(cache.corners, dcorners, strict=True):
        dpadded += np.bincount(corner, dcorner, dpadded.size).reshape(dpadded.shape)
    shape = cache.points_shape
    return dpadded[:, 1:-1, 1:-1], drows.reshape(shape), dcolumns.reshape(shape)


def sampled(images: Array, rows: Array, columns: Array) -> Array:
    """`bilinear_forward`'s y alone, in half the time, for images that need no gradient."""
    m, height, width = images.shape
    padded, line = np.zeros((m, height + 3, width + 3), np.result_type(images, rows)), width + 3
    padded[:, 1:-2, 1:-2] = images
    down, right = rows.clip(-1, height), columns.clip(-1, width)  # outside points read the padding
    top, left = np.floor(down), np.floor(right)
    down -= top
    right -= left
    first = top.astype(int) * line + left.astype(int)
    first += (np.arange(m)[:, None] * (height + 3) + 1) * line + 1
    a, b, c, d = (padded.ravel()[k:].take(first, mode="clip") for k in (0, 1, line, line + 1))
    a += right * (b - a)
    c += right * (d - c)
    return (1 - down) * a + down * c


@dataclass(frozen=True)
class WarpCache:
    inverse: Array  # of each pose's 2 x 2 part, (m, n, 2, 2)
    source: Array  # where each pixel falls in the template, from its centre, (m, n, 2, pixels)
    bilinear: BilinearCache
    size: tuple[int, int]


def warp_forward(templates: Array, M: Array, *, size: tuple[int, int]) -> tuple[Array, WarpCache]:
    """Each pixel x of the image reads the template at A⁻¹ (x − t), where M = [A | t].

    templates (m, th, tw), M (n, m, 2, 3) -> (n, m, height, width).
    Points are (column, row) from the centre. The unit of t is half the image's longer side.
    """
    m, th, tw = check_shape("templates", templates, ("m", "th", "tw"))
    n, *_ = check_shape("M", M, ("n", m, 2, 3))
    height, width = size
    rows, columns = np.indices(size).reshape(2, -1)
    x = np.array([columns - (width - 1) / 2, rows - (height - 1) / 2], M.dtype)

    M = M.swapaxes(0, 1)
    inverse = np.linalg.inv(M[..., :2])
    source = inverse @ x
    source -= inverse @ M[..., 2:] * (max(size) / 2)
    y, bilinear = bilinear_forward(
        templates,
        (source[:, :, 1] + (th - 1) / 2).reshape(m, -1),
        (source[:, :, 0] + (tw - 1) / 2).reshape(m, -1),
    )
    return y.reshape(m, n, *size).swapaxes(0, 1), WarpCache(inverse, source, bilinear, size)


def warp_backward(dy: Array, cache: WarpCache) -> tuple[Array, Array]:
    """Return (dtemplates, dM). From A u + t = x: dt = −Σ A⁻ᵀ du, and dA = −Σ A⁻ᵀ du uᵀ."""
    m, n, _, _ = cache.source.shape
    check_shape("dy", dy, (n, m, *cache.size))
    dtemplates, drows, dcolumns = bilinear_backward(
        dy.swapaxes(0, 1).reshape(m, -1), cache.bilinear
    )
    dsource = np.stack([dcolumns.reshape(m, n, -1), drows.reshape(m, n, -1)], axis=2)
    moved = dsource.sum(axis=3, keepdims=True) * (max(cache.size) / 2)
    moments = np.concatenate([dsource @ cache.source.swapaxes(2, 3), moved], axis=3)
    return dtemplates, (-cache.inverse.swapaxes(2, 3) @ moments).swapaxes(0, 1)
