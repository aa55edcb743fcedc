"""The spread loss: the true class's activation should exceed every other by a margin."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape


@dataclass(frozen=True)
class SpreadLossCache:
    T: Array
    shortfall: Array  # max(0, m − (a_t − a_i)), and 0 at the true class


def spread_loss_forward(
    a: Array, targets: Array, *, margin: float = 0.9
) -> tuple[Array, SpreadLossCache]:
    """L = mean_n Σ_{i≠t} max(0, m − (a_t − a_i))², where t is the true class.

    a (n, j), one-hot targets (n, j) -> a scalar.
    """
    check_shape("targets", targets, check_shape("a", a, ("n", "j")))
    T = targets.astype(a.dtype)
    if not np.array_equal(T, T.argmax(axis=1)[:, None] == np.arange(T.shape[1])):
        raise ValueError("targets must be one-hot: a single 1 in each row, and 0 elsewhere")
    a_t = (T * a).sum(axis=1, keepdims=True)
    shortfall = (1 - T) * np.maximum(0, float(margin) - (a_t - a))
    return (shortfall**2).sum(axis=1).mean(), SpreadLossCache(T, shortfall)


def spread_loss_backward(dloss: float, cache: SpreadLossCache) -> Array:
    """Each wrong class gets 2 dloss / n times its shortfall, and the true one minus their sum."""
    T, shortfall = cache.T, cache.shortfall
    return 2 * float(dloss) / len(T) * (shortfall - T * shortfall.sum(axis=1, keepdims=True))
