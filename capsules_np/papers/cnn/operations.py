"""What a CNN has in place of routing and the margin loss: max pooling and cross-entropy."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.layers.windows import WindowsCache, windows_forward


@dataclass(frozen=True)
class MaxPoolCache:
    patches: Array
    y: Array
    windows: WindowsCache


def max_pool_forward(x: Array, *, size: int = 2) -> tuple[Array, MaxPoolCache]:
    """y[n, r, c] = max_pq x[n, r·size + p, c·size + q]. Pixels left over at an edge are dropped.

    x (n, height, width, channels) -> y (n, height // size, width // size, channels).
    """
    patches, windows = windows_forward(x, kernel=(size, size), stride=size)
    y = np.maximum.reduce([patches[:, :, :, p, q] for p, q in np.ndindex(size, size)])
    return y, MaxPoolCache(patches, y, windows)


def max_pool_backward(dy: Array, cache: MaxPoolCache) -> Array:
    """The largest pixel of each square gets the gradient. In a tie, the first does."""
    _, oh, ow, _ = check_shape("dy", dy, cache.y.shape)
    size, dx = cache.windows.stride, np.zeros(cache.windows.padded_shape, dy.dtype)
    for p, q in np.ndindex(size, size):
        taken = dy * (cache.patches[:, :, :, p, q] == cache.y)
        dx[:, p : oh * size : size, q : ow * size : size] = taken
        dy = dy - taken
    return dx


@dataclass(frozen=True)
class CrossEntropyLossCache:
    p: Array
    T: Array


def cross_entropy_loss_forward(
    logits: Array, targets: Array
) -> tuple[Array, CrossEntropyLossCache]:
    """L = −mean_n Σ_j T_j ln p_j, where p = softmax(logits).

    logits (n, j), targets T (n, j) with 1 for each class present -> a scalar.
    """
    check_shape("targets", targets, check_shape("logits", logits, ("n", "j")))
    T = targets.astype(logits.dtype)
    log_p = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    return -(T * log_p).sum(axis=1).mean(), CrossEntropyLossCache(np.exp(log_p), T)


def cross_entropy_loss_backward(dloss: float, cache: CrossEntropyLossCache) -> Array:
    """dlogits = dloss / n · (p Σ_j T_j − T)."""
    T = cache.T
    return float(dloss) / len(T) * (cache.p * T.sum(axis=1, keepdims=True) - T)
