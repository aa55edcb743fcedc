"""A depthwise convolution: each channel has its own kernel, and no channels are mixed."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.layers.windows import WindowsCache, windows_backward, windows_forward


@dataclass(frozen=True)
class DepthwiseConv2dCache:
    patches: Array
    w: Array
    windows: WindowsCache


def depthwise_conv2d_forward(
    x: Array, w: Array, b: Array, *, stride: int = 1, padding: int = 0
) -> tuple[Array, DepthwiseConv2dCache]:
    """y[n, r, c, m] = b[m] + Σ_pq x[n, r·stride + p, c·stride + q, m] w[p, q, m].

    x (n, height, width, channels), w (kh, kw, channels), b (channels,) -> y (n, oh, ow, channels).
    """
    kh, kw, channels = check_shape("w", w, ("kh", "kw", "channels"))
    check_shape("x", x, ("n", "height", "width", channels))
    check_shape("b", b, (channels,))
    patches, windows = windows_forward(x, kernel=(kh, kw), stride=stride, padding=padding)
    y = np.einsum("nrcpqm,pqm->nrcm", patches, w) + b
    return y, DepthwiseConv2dCache(patches, w, windows)


def depthwise_conv2d_backward(dy: Array, cache: DepthwiseConv2dCache) -> tuple[Array, Array, Array]:
    """Return (dx, dw, db)."""
    check_shape("dy", dy, (*cache.patches.shape[:3], cache.w.shape[2]))
    dx = windows_backward(dy[:, :, :, None, None] * cache.w, cache.windows)
    return dx, np.einsum("nrcpqm,nrcm->pqm", cache.patches, dy), dy.sum(axis=(0, 1, 2))
