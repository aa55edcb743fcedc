"""Convolution as one matrix product: every window of the image becomes a row (im2col)."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.layers.windows import WindowsCache, windows_backward, windows_forward


@dataclass(frozen=True)
class Conv2dCache:
    rows: Array  # (n·oh·ow, kh·kw·in), a window in each
    w: Array
    windows: WindowsCache


def conv2d_forward(
    x: Array, w: Array, b: Array, *, stride: int = 1, padding: int = 0
) -> tuple[Array, Conv2dCache]:
    """y[n, r, c, o] = b[o] + Σ_pqm x[n, r·stride + p, c·stride + q, m] w[p, q, m, o].

    x (n, height, width, in), w (kh, kw, in, out), b (out,) -> y (n, oh, ow, out),
    where oh = ⌊(height + 2·padding − kh) / stride⌋ + 1, and ow likewise.
    """
    kh, kw, channels, out = check_shape("w", w, ("kh", "kw", "in", "out"))
    check_shape("x", x, ("n", "height", "width", channels))
    check_shape("b", b, (out,))
    patches, windows = windows_forward(x, kernel=(kh, kw), stride=stride, padding=padding)
    rows = patches.reshape(-1, kh * kw * channels)
    y = rows @ w.reshape(-1, out)
    y += b
    return y.reshape(*patches.shape[:3], out), Conv2dCache(rows, w, windows)


def conv2d_backward(dy: Array, cache: Conv2dCache) -> tuple[Array, Array, Array]:
    """Return (dx, dw, db)."""
    dw, db = conv2d_weights_backward(dy, cache)
    return conv2d_input_backward(dy, cache.w, cache.windows), dw, db


def conv2d_input_backward(dy: Array, w: Array, windows: WindowsCache) -> Array:
    """Return dx alone. Each window gets dy wᵀ, and a pixel sums over its windows."""
    # A tap is one position (p, q) in the kernel. One product for each tap keeps that tap's results
    # together in memory, which makes the sum over windows faster.
    dtaps = dy.reshape(-1, w.shape[3]) @ w.swapaxes(2, 3)
    dtaps = dtaps.reshape(*w.shape[:2], *dy.shape[:3], -1)
    return windows_backward(np.moveaxis(dtaps, (0, 1), (3, 4)), windows)


def conv2d_weights_backward(dy: Array, cache: Conv2dCache) -> tuple[Array, Array]:
    """Return only (dw, db). A first layer does not need dx, which is the costliest gradient."""
    out = cache.w.shape[-1]
    check_shape("dy", dy, (*cache.windows.patches_shape[:3], out))
    dy = dy.reshape(-1, out)
    dw = cache.rows.T @ dy
    db = np.ones(len(dy), dy.dtype) @ dy  # Σ over rows; a product is faster than sum(axis=0)
    return dw.reshape(cache.w.shape), db
