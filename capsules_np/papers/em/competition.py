"""Sums over a child's parents. In a convolutional layer, those are spread over several windows."""

import math
from functools import lru_cache

import numpy as np

from capsules_np._arrays import Array
from capsules_np.layers.windows import WindowsCache, windows_forward
from capsules_np.papers.em.m_step import negligible


@lru_cache(maxsize=16)
def _child_indices(windows: WindowsCache) -> Array:
    """Which children are in each window, as their flat indices in the grid: (n, i)."""
    numbers = np.arange(math.prod(windows.padded_shape)).reshape(windows.padded_shape)
    n, oh, ow, kh, kw, _ = windows.patches_shape
    per_window, _ = windows_forward(numbers, kernel=(kh, kw), stride=windows.stride)
    return per_window.reshape(n * oh * ow, -1)


def over_parents(x: Array, combine: np.ufunc, windows: WindowsCache | None) -> Array:
    """The sum or maximum of x (n, i, j) over all of each child's parents, as (n, i, 1).

    In a convolutional layer each n is a window, and one child appears in several of them.
    """
    total = combine.reduce(x, axis=2)
    if windows:
        child, start = _child_indices(windows), 0 if combine is np.add else -np.inf
        per_child = np.full(math.prod(windows.padded_shape), start, total.dtype)
        combine.at(per_child, child.ravel(), total.ravel())
        total = per_child.take(child)
    return total[:, :, None]


def softmax_over_parents(logits: Array, windows: WindowsCache | None) -> Array:
    e = np.exp(logits - over_parents(logits, np.maximum, windows))
    e *= e > negligible(e)
    return e / over_parents(e, np.add, windows)
