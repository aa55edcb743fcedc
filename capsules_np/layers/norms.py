"""Batch normalisation (Ioffe and Szegedy, 2015) and layer normalisation (Ba et al., 2016).

Batch normalisation standardises each channel over the batch. Layer normalisation standardises each
vector over its own entries.
"""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape


@dataclass(frozen=True)
class BatchNormCache:
    mean: Array  # (channels,)
    var: Array
    centred: Array  # x − mean, (rows, channels)
    inverse_std: Array
    gain: Array
    from_batch: bool
    shape: tuple[int, ...]


def batch_norm_forward(
    x: Array,
    gain: Array,
    bias: Array,
    *,
    statistics: tuple[Array, Array] | None = None,
    epsilon: float = 1e-5,
) -> tuple[Array, BatchNormCache]:
    """y = gain · (x − mean) / √(var + ε) + bias.

    x (..., channels), gain and bias (channels,) -> y like x. The mean and the variance are the
    `statistics` if given, and otherwise the batch's own, over every axis but the last.
    """
    (channels,) = check_shape("gain", gain, ("channels",))
    check_shape("bias", bias, (channels,))
    check_shape("x", x, (*x.shape[:-1], channels))
    rows = x.reshape(-1, channels)
    if statistics is None:
        mean = np.ones(len(rows), x.dtype) @ rows / len(rows)
        centred = rows - mean
        var = np.einsum("rc,rc->c", centred, centred) / len(rows)
    else:
        check_shape("statistics", np.array(statistics), (2, channels))
        mean, var = (array.astype(x.dtype) for array in statistics)
        centred = rows - mean
    inverse_std = 1 / np.sqrt(var + epsilon)
    y = centred * (gain * inverse_std)
    y += bias
    cache = BatchNormCache(mean, var, centred, inverse_std, gain, statistics is None, x.shape)
    return y.reshape(x.shape), cache


def batch_norm_backward(dy: Array, cache: BatchNormCache) -> tuple[Array, Array, Array]:
    """Return (dx, dgain, dbias). With x̂ the normalised x, and means over the batch,

    dx = gain / √(var + ε) · (dy − mean(dy) − x̂ mean(dy x̂)).
    """
    check_shape("dy", dy, cache.shape)
    centred, inverse_std = cache.centred, cache.inverse_std
    dy = dy.reshape(centred.shape)
    dbias = np.ones(len(dy), dy.dtype) @ dy
    dgain = np.einsum("rc,rc->c", dy, centred) * inverse_std
    # The batch's mean and variance depend on x too, which gives the two means in dx.
    if cache.from_batch:
        dy = dy - centred * (inverse_std * dgain / len(dy))
        dy -= dbias / len(dy)
    return (dy * (cache.gain * inverse_std)).reshape(cache.shape), dgain, dbias


def _mean_product(p: Array, q: Array) -> Array:
    return np.einsum("...d,...d->...", p, q)[..., None] / p.shape[-1]


@dataclass(frozen=True)
class LayerNormCache:
    x_hat: Array
    std: Array
    gain: Array


def layer_norm_forward(
    x: Array, gain: Array, bias: Array, *, epsilon: float = 1e-5
) -> tuple[Array, LayerNormCache]:
    """y = gain · x̂ + bias, where x̂ = (x − mean) / √(var + ε) over the last axis.

    x (..., d), gain and bias (d,) -> y like x.
    """
    check_shape("bias", bias, check_shape("gain", gain, ("d",)))
    check_shape("x", x, (*x.shape[:-1], len(gain)))
    centred = x - _mean_product(x, np.ones_like(gain))
    std = np.sqrt(_mean_product(centred, centred) + epsilon)
    x_hat = centred / std
    return gain * x_hat + bias, LayerNormCache(x_hat, std, gain)


def layer_norm_backward(dy: Array, cache: LayerNormCache) -> tuple[Array, Array, Array]:
    """Return (dx, dgain, dbias), where dx = (dx̂ − mean(dx̂) − x̂ mean(dx̂ x̂)) / √(var + ε)."""
    x_hat, gain = cache.x_hat, cache.gain
    check_shape("dy", dy, x_hat.shape)
    dx_hat = dy * gain
    dx = (dx_hat - _mean_product(dy, gain) - x_hat * _mean_product(dx_hat, x_hat)) / cache.std
    dy, x_hat = dy.reshape(-1, len(gain)), x_hat.reshape(-1, len(gain))
    return dx, np.einsum("rd,rd->d", dy, x_hat), dy.sum(axis=0)
