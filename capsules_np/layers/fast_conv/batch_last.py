"""A convolution for prediction, on arrays that are stored as (height, width, channels, n).

In that order, the pixels under one row of the kernel lie together, so a matrix product can read
them where they are. Toom-Cook is then needed only down the image, and one band of rows at a time
is transformed, multiplied and transformed back while it is still in the processor's cache. This
order does not suit the gradient of w, so there is no backward pass.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from capsules_np._arrays import Array, check_shape
from capsules_np.layers.fast_conv.toom_cook import stacked_phases
from capsules_np.layers.windows import output_size

MOST_OUTPUTS = 7  # rows of a band. Along one axis alone, the rounding error allows more than 6


def conv2d_relu(x: Array, w: Array, b: Array, *, stride: int = 1) -> Array:
    """max(0, `conv2d_forward`) with no padding: (height, width, in, n) -> (oh, ow, out, n)."""
    kh, kw, channels, out = check_shape("w", w, ("kh", "kw", "in", "out"))
    height, width, _, n = check_shape("x", x, ("height", "width", channels, "n"))
    oh, ow = output_size(height, kh, stride), output_size(width, kw, stride)
    y = np.empty((oh, ow * out * n), np.result_type(x, w, np.float32))
    A, G, Bt = stacked_phases(oh, kh, stride, y.dtype.name, MOST_OUTPUTS)
    U = (G.M @ w.reshape(kh, -1)).reshape(-1, 1, kw * channels, out).swapaxes(2, 3).copy()
    x, b = x.reshape(height, -1), b.repeat(n)
    for t in range(A.count):
        rows, band = x[t * Bt.step :][: Bt.M.shape[1]], y[t * A.step :][: A.step]
        X = (Bt.M[:, : len(rows)] @ rows).reshape(len(U), width, channels, n)
        point, column, *rest = X.strides
        Y = U @ as_strided(X, (len(U), ow, kw * channels, n), (point, stride * column, *rest))
        np.matmul(A.M.T[: len(band)], Y.reshape(len(U), -1), out=band)
        band.reshape(-1, out * n)[:] += b
        np.clip(band, 0, np.inf, out=band)
    return y.reshape(oh, ow, out, n)
