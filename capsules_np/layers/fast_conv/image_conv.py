"""A network's first convolution, whose input has few channels and needs no gradient.

im2col copies each pixel kh · kw times. But windows that lie one below another share their rows, so
it is enough to copy each pixel kw times, and to read overlapping views of the copy.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from capsules_np._arrays import Array, check_shape
from capsules_np.layers.windows import WindowsCache, windows_forward


@dataclass(frozen=True)
class ImageConvCache:
    bands: Array  # for each row of outputs, its windows as columns: (oh, kh · (kw·in + 1), ow · n)
    w: Array
    windows: WindowsCache


def image_conv_forward(x: Array, w: Array, b: Array) -> tuple[Array, ImageConvCache]:
    """`conv2d_forward` at stride 1.

    y is stored in the order (oh, ow, n, out), which is the order in which Toom-Cook reads it.
    """
    kh, kw, channels, out = check_shape("w", w, ("kh", "kw", "in", "out"))
    n, height, _, _ = check_shape("x", x, ("n", "height", "width", channels))
    check_shape("b", b, (out,))
    patches, windows = windows_forward(x, kernel=(kh, kw))
    _, oh, ow, *_ = patches.shape

    # We append a 1 to each row's kw·in inputs, and make the bias its weight. That saves a second
    # pass over y to add b.
    taps = np.ones((height, kw * channels + 1, ow, n), np.result_type(x, w))
    planes = np.ascontiguousarray(x.transpose(1, 3, 2, 0))  # (height, in, width, n)
    for q in range(kw):
        taps[:, q * channels : (q + 1) * channels] = planes[:, :, q : q + ow]
    weights = np.zeros((kh, kw * channels + 1, out), taps.dtype)
    weights[:, :-1], weights[0, -1] = w.reshape(kh, -1, out), b

    taps = taps.reshape(height, -1, ow * n)
    bands = as_strided(taps, (oh, kh * taps.shape[1], ow * n), taps.strides, writeable=False)
    y = bands.swapaxes(1, 2) @ weights.reshape(-1, out)
    y = y.reshape(oh, ow, n, out).transpose(2, 0, 1, 3)
    return y, ImageConvCache(bands, w, windows)


def image_conv_backward(dy: Array, cache: ImageConvCache) -> tuple[Array, Array]:
    """Return (dw, db): the windows times dy, summed over the rows of outputs."""
    kh, _, _, out = cache.w.shape
    _, oh, _, _ = check_shape("dy", dy, (*cache.windows.patches_shape[:3], out))
    dy = dy.transpose(1, 2, 0, 3).reshape(oh, -1, out)
    dweights = (cache.bands @ dy).sum(axis=0).reshape(kh, -1, out)
    return dweights[:, :-1].reshape(cache.w.shape), dweights[0, -1]
