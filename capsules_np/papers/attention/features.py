"""Below the capsules: four times convolution, ReLU and batch normalisation; then a depthwise layer.

Batch normalisation maps each channel by r → scale · r + shift, and a linear layer comes next. So
that layer's small kernel takes the scale, and its bias takes the shift. The result is the same as
that of `batch_norm_forward`, but no normalised feature map is ever made, in either pass.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.layers.fast_conv import fast_conv2d_backward, fast_conv2d_forward
from capsules_np.layers.fast_conv.batch_last import conv2d_relu
from capsules_np.layers.fast_conv.image_conv import (
    ImageConvCache,
    image_conv_backward,
    image_conv_forward,
)
from capsules_np.papers.attention.depthwise import (
    depthwise_conv2d_backward,
    depthwise_conv2d_forward,
)

BLOCKS = {"conv1": (5, 1), "conv2": (3, 1), "conv3": (3, 1), "conv4": (3, 2)}  # kernel, stride
FOLLOWING = dict(pairwise([*BLOCKS, "primary"]))
MOMENTUM = 0.1  # how far each step moves the running statistics
EPSILON = 1e-5


@dataclass(frozen=True)
class Norm:
    """One block's normalisation. All but r are (channels,)."""

    name: str
    r: Array  # the ReLU's output, which is left as it is
    mean: Array
    var: Array
    scale: Array
    shift: Array
    from_batch: bool


@dataclass(frozen=True)
class FeaturesCache:
    first: ImageConvCache
    folded: tuple[tuple[Norm, str, Array, Any], ...]  # and the next layer's name, kernel and cache


def features_forward(params: Params, state: Params | None, x: Array) -> tuple[Array, FeaturesCache]:
    """Images x -> one number for each of the last channels, (n, channels).

    It normalises by the running statistics in `state`, or by the batch's own if `state` is None.
    """
    h, first = image_conv_forward(x, params["conv1.w"], params["conv1.b"])
    folded = list[tuple[Norm, str, Array, Any]]()
    for name, following in FOLLOWING.items():
        norm = _norm(params, state, np.clip(h, 0, np.inf, out=h), name)
        w, cache = params[f"{following}.w"], object()
        kernel, bias = _fold(w, params[f"{following}.b"], norm)
        if following in BLOCKS:
            h, cache = fast_conv2d_forward(norm.r, kernel, bias, stride=BLOCKS[following][1])
        else:  # this kernel is as large as the map, so each channel becomes one number
            h, cache = depthwise_conv2d_forward(norm.r, kernel, bias)
        folded.append((norm, following, w, cache))
    return h[:, 0, 0], FeaturesCache(first, tuple(folded))


def features_backward(ds: Array, cache: FeaturesCache) -> Params:
    grads, dh = Params(), ds[:, None, None]
    for norm, following, w, layer in reversed(cache.folded):
        backward: Any = fast_conv2d_backward if following in BLOCKS else depthwise_conv2d_backward
        dr, dkernel, db = backward(dh, layer)
        dw, dscale, dshift = _fold_backward(dkernel, db, w, norm)
        dh, dgain = _norm_backward(dr, dscale, dshift, norm)
        grads |= {f"{following}.w": dw, f"{following}.b": db}
        grads |= {f"{norm.name}.gain": dgain, f"{norm.name}.bias": dshift}
    grads["conv1.w"], grads["conv1.b"] = image_conv_backward(dh, cache.first)
    return grads


def predicted_features(params: Params, state: Params, x: Array) -> Array:
    """`features_forward` by the running statistics, with no cache."""
    # The last stride may skip a row and a column, and then nothing that they come from is needed.
    height, width = (2 * side + 9 for side in params["primary.w"].shape[:2])
    h, w, b = x[:, :height, :width].transpose(1, 2, 3, 0), params["conv1.w"], params["conv1.b"]
    for name, following in FOLLOWING.items():
        h = conv2d_relu(h, w, b, stride=BLOCKS[name][1])
        norm = _norm(params, state, h, name)
        w, b = _fold(params[f"{following}.w"], params[f"{following}.b"], norm)
    kernels, maps = w.reshape(-1, 1, len(b)).T, h.reshape(-1, len(b), len(x)).swapaxes(0, 1)
    return (kernels.copy() @ maps)[:, 0].T + b


def updated_statistics(state: Params, cache: FeaturesCache) -> Params:
    """The running statistics, moved towards the batch's."""
    batch = Params()
    for norm, *_ in cache.folded:
        batch |= {f"{norm.name}.mean": norm.mean, f"{norm.name}.var": norm.var}
    return {key: state[key] + MOMENTUM * (value - state[key]) for key, value in batch.items()}


def _norm(params: Params, state: Params | None, r: Array, name: str) -> Norm:
    """scale = gain / √(var + ε), and shift = bias − mean · scale."""
    if state is None:
        rows, channels = _long_rows(r), r.shape[3]
        sums = np.array([rows.sum(axis=0), np.einsum("ak,ak->k", rows, rows)])
        mean, square = sums.reshape(2, -1, channels).mean(axis=1, dtype=float) / len(rows)
        statistics = mean, np.maximum(square - mean**2, 0)
    else:
        statistics = state[f"{name}.mean"], state[f"{name}.var"]
    mean, var = (each.astype(r.dtype) for each in statistics)
    scale = params[f"{name}.gain"] / np.sqrt(var + EPSILON)
    return Norm(name, r, mean, var, scale, params[f"{name}.bias"] - mean * scale, state is None)


def _norm_backward(dr: Array, dscale: Array, dshift: Array, norm: Norm) -> tuple[Array, Array]:
    """Return the gradients of the ReLU's input and of the gain. That of the bias is dshift."""
    r, inverse_std = norm.r, 1 / np.sqrt(norm.var + EPSILON)
    dgain = (dscale - norm.mean * dshift) * inverse_std
    # Each entry of r also moves the batch's mean and variance, by 1 / N and by 2 (r − mean) / N.
    share = norm.from_batch * r.shape[3] / r.size
    slope = -share * norm.scale * inverse_std * dgain
    level = -share * norm.scale * dshift - slope * norm.mean

    dh = np.empty_like(r)
    rows, repeats = _long_rows(dh), r.shape[0] * r.shape[2]
    np.multiply(_long_rows(r), np.tile(slope, repeats), out=rows)
    rows += np.tile(level, repeats)
    dh += dr
    dh *= r > 0
    return dh, dgain


def _long_rows(r: Array) -> Array:
    """A view of a feature map, in whose rows the channels repeat. NumPy is slow on short rows."""
    return r.ravel("K").reshape(r.shape[1], -1)


def _fold(w: Array, b: Array, norm: Norm) -> tuple[Array, Array]:
    """w · (scale r + shift) + b = (w scale) · r + (w · shift + b), for either kind of kernel."""
    if w.ndim == 3:
        return w * norm.scale, b + norm.shift * w.sum(axis=(0, 1))
    return w * norm.scale[:, None], b + norm.shift @ w.sum(axis=(0, 1))


def _fold_backward(dkernel: Array, db: Array, w: Array, norm: Norm) -> tuple[Array, Array, Array]:
    """Return (dw, dscale, dshift). A depthwise kernel is read as having one output a channel."""
    shape = w.shape
    w, dkernel = (each.reshape(*shape[:3], -1) for each in (w, dkernel))
    db = db.reshape(-1, w.shape[3])
    dw = dkernel * norm.scale[:, None] + norm.shift[:, None] * db
    return dw.reshape(shape), (w * dkernel).sum(axis=(0, 1, 3)), (w * db).sum(axis=(0, 1, 3))
