"""The windows that a kernel sees as it slides over an image."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from capsules_np._arrays import Array, check_shape


@dataclass(frozen=True)
class WindowsCache:
    padded_shape: tuple[int, ...]
    patches_shape: tuple[int, ...]
    stride: int
    padding: int


def output_size(size: int, kernel: int, stride: int = 1) -> int:
    """How many windows fit along one axis."""
    return (size - kernel) // stride + 1


def windows_forward(
    x: Array, *, kernel: tuple[int, int], stride: int = 1, padding: int = 0
) -> tuple[Array, WindowsCache]:
    """patches[n, r, c, p, q] = x[n, r·stride + p, c·stride + q], after padding x with zeros.

    x (n, height, width, channels) -> a read-only view (n, oh, ow, kh, kw, channels).
    """
    check_shape("x", x, ("n", "height", "width", "channels"))
    if stride < 1 or padding < 0:
        raise ValueError(f"need stride >= 1 and padding >= 0, got {stride} and {padding}")
    if padding:
        x = np.pad(x, ((0, 0), (padding, padding), (padding, padding), (0, 0)))
    if x.shape[1] < kernel[0] or x.shape[2] < kernel[1]:
        raise ValueError(f"x must be at least {kernel} after padding, but is {x.shape[1:3]}")
    (n, height, width, channels), (image, row, column, channel) = x.shape, x.strides
    oh, ow = output_size(height, kernel[0], stride), output_size(width, kernel[1], stride)
    steps = image, stride * row, stride * column, row, column, channel  # in bytes, along each axis
    patches = as_strided(x, (n, oh, ow, *kernel, channels), steps, writeable=False)
    return patches, WindowsCache(x.shape, patches.shape, stride, padding)


def windows_backward(dpatches: Array, cache: WindowsCache) -> Array:
    """A pixel was copied into several windows, so its gradient is the sum over them."""
    check_shape("dpatches", dpatches, cache.patches_shape)
    return fold(dpatches, cache, np.add)


def fold(patches: Array, cache: WindowsCache, combine: np.ufunc) -> Array:
    """Put the windows back on the image (col2im), combining overlaps by np.add or np.maximum."""
    _, oh, ow, kh, kw, _ = patches.shape
    stride, padding = cache.stride, cache.padding
    x = np.full(cache.padded_shape, 0 if combine is np.add else -np.inf, patches.dtype)
    if (oh, ow) == (1, 1):  # one window, which overlaps no other
        x[:, :kh, :kw] = patches[:, 0, 0]
    else:
        for p, q in np.ndindex(kh, kw):
            pixels = x[:, p : p + oh * stride : stride, q : q + ow * stride : stride]
            combine(pixels, patches[:, :, :, p, q], out=pixels)
    return x[:, padding : x.shape[1] - padding, padding : x.shape[2] - padding]


def shifted(x: Array, moves: Array) -> Array:
    """Each image moved by whole pixels (n, 2), right and down, and filled with zeros."""
    n, height, width, _ = check_shape("x", x, ("n", "height", "width", "channels"))
    check_shape("moves", moves, (n, 2))
    reach = int(np.abs(moves).max())
    crops, _ = windows_forward(x, kernel=(height, width), padding=reach)
    return crops[np.arange(n), reach - moves[:, 1], reach - moves[:, 0]]
