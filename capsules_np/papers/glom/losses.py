"""GLOM's two losses: the embeddings of one thing should agree, and then hold still."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape


@dataclass(frozen=True)
class IslandLossCache:
    L: Array
    slope: Array  # of each pair's term, against its squared distance, (n, cells, cells)


def island_loss_forward(L: Array, same: Array) -> tuple[Array, IslandLossCache]:
    """The mean over pairs of cells of D if they are of the `same` thing, and else of exp(−D).

    D is the squared distance between their embeddings. L (n, cells, d), same (n, cells, cells).
    """
    n, cells, _ = check_shape("L", L, ("n", "cells", "d"))
    check_shape("same", same, (n, cells, cells))
    squares = np.einsum("ncd,ncd->nc", L, L)
    D = np.maximum(squares[:, :, None] + squares[:, None] - 2 * L @ L.swapaxes(1, 2), 0)
    close = np.exp(-D)
    return np.where(same, D, close).mean(), IslandLossCache(L, np.where(same, 1, -close))


def island_loss_backward(dloss: float, cache: IslandLossCache) -> Array:
    """dL_a = 2 Σ_b (dD_ab + dD_ba) (L_a − L_b)."""
    dD = float(dloss) / cache.slope.size * (cache.slope + cache.slope.swapaxes(1, 2))
    return 2 * (dD.sum(axis=2, keepdims=True) * cache.L - dD @ cache.L)


@dataclass(frozen=True)
class ChangeLossCache:
    slope: Array  # of the loss, against each step's change


def change_loss_forward(L: Array) -> tuple[Array, ChangeLossCache]:
    """The mean of ‖L_t − L_(t−1)‖², over steps and places, summed over the levels.

    L (steps, levels, n, cells, d) -> a scalar, which is 0 for one step.
    """
    steps, _, n, cells, _ = check_shape("L", L, ("steps", "levels", "n", "cells", "d"))
    change, count = np.diff(L, axis=0), max(1, (steps - 1) * n * cells)
    return (change**2).sum() / count, ChangeLossCache(2 * change / count)


def change_loss_backward(dloss: float, cache: ChangeLossCache) -> Array:
    """Each step is the end of one change, and the start of the next."""
    slope = cache.slope
    none = np.zeros((1, *slope.shape[1:]), slope.dtype)
    return float(dloss) * (np.concatenate([none, slope]) - np.concatenate([slope, none]))
