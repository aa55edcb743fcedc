"""The activations: ReLU, the sigmoid (logistic function) and softmax."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape


@dataclass(frozen=True)
class ReluCache:
    y: Array


def relu_forward(x: Array) -> tuple[Array, ReluCache]:
    """y = max(x, 0), entry by entry."""
    y = np.clip(x, 0, np.inf)  # up to three times as fast as np.maximum(x, 0)
    return y, ReluCache(y)


def relu_backward(dy: Array, cache: ReluCache) -> Array:
    """dx = dy where x > 0, and 0 elsewhere."""
    check_shape("dy", dy, cache.y.shape)
    return dy * (cache.y > 0)


@dataclass(frozen=True)
class SigmoidCache:
    y: Array


def sigmoid_forward(x: Array) -> tuple[Array, SigmoidCache]:
    """y = 1 / (1 + exp(−x)), entry by entry."""
    # For x < 0, multiply the numerator and the denominator by exp(x), so that exp cannot overflow.
    y = np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))
    return y, SigmoidCache(y)


def sigmoid_backward(dy: Array, cache: SigmoidCache) -> Array:
    """dx = dy · y (1 − y)."""
    y = cache.y
    check_shape("dy", dy, y.shape)
    return dy * y * (1 - y)


@dataclass(frozen=True)
class SoftmaxCache:
    c: Array
    axis: int


def softmax_forward(b: Array, *, axis: int = -1) -> tuple[Array, SoftmaxCache]:
    """c_j = exp(b_j) / Σ_k exp(b_k), along `axis`."""
    e = np.exp(b - b.max(axis, keepdims=True))  # the shift cancels, and exp cannot overflow
    c = e / e.sum(axis, keepdims=True)
    return c, SoftmaxCache(c, axis)


def softmax_backward(dc: Array, cache: SoftmaxCache) -> Array:
    """db_j = c_j (dc_j − Σ_k c_k dc_k), from ∂c_j/∂b_k = c_j (δ_jk − c_k)."""
    c = cache.c
    check_shape("dc", dc, c.shape)
    return c * (dc - (c * dc).sum(cache.axis, keepdims=True))
