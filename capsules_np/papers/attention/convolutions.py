"""The convolutions below the capsules: blocks with batch normalisation, then a depthwise one."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params, check_shape
from capsules_np.layers.activations import ReluCache, relu_backward, relu_forward
from capsules_np.layers.conv import Conv2dCache, conv2d_weights_backward
from capsules_np.layers.fast_conv import FastConv2dCache, fast_conv2d_backward, fast_conv2d_forward
from capsules_np.layers.norms import BatchNormCache, batch_norm_backward, batch_norm_forward
from capsules_np.layers.windows import WindowsCache, windows_backward, windows_forward

MOMENTUM = 0.1  # how far each step moves the running statistics


@dataclass(frozen=True)
class ConvBlockCache:
    name: str
    conv: FastConv2dCache
    relu: ReluCache
    norm: BatchNormCache


def conv_block_forward(
    params: Params, state: Params | None, x: Array, *, name: str, stride: int
) -> tuple[Array, ConvBlockCache]:
    """Convolution, ReLU and batch normalisation.

    It normalises by the running statistics in `state`, or by the batch's own if `state` is None.
    """
    statistics = None if state is None else (state[f"{name}.mean"], state[f"{name}.var"])
    h, conv = fast_conv2d_forward(x, params[f"{name}.w"], params[f"{name}.b"], stride=stride)
    h, relu = relu_forward(h)
    gain, bias = params[f"{name}.gain"], params[f"{name}.bias"]
    h, norm = batch_norm_forward(h, gain, bias, statistics=statistics)
    return h, ConvBlockCache(name, conv, relu, norm)


def conv_block_backward(dh: Array, cache: ConvBlockCache, *, first: bool) -> tuple[Params, Array]:
    """Return the parameters' gradients, and dx. For the `first` block, dx is an empty array."""
    grads: Params = {}
    name = cache.name
    dh, grads[f"{name}.gain"], grads[f"{name}.bias"] = batch_norm_backward(dh, cache.norm)
    dh = relu_backward(dh, cache.relu)
    if first and isinstance(cache.conv, Conv2dCache):
        grads[f"{name}.w"], grads[f"{name}.b"] = conv2d_weights_backward(dh, cache.conv)
        return grads, dh[:0]
    dx, grads[f"{name}.w"], grads[f"{name}.b"] = fast_conv2d_backward(dh, cache.conv)
    return grads, dx[:0] if first else dx


def updated_statistics(state: Params, cache: ConvBlockCache) -> Params:
    """The block's running statistics, moved towards the batch's."""
    batch = {f"{cache.name}.mean": cache.norm.mean, f"{cache.name}.var": cache.norm.var}
    return {key: state[key] + MOMENTUM * (value - state[key]) for key, value in batch.items()}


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
