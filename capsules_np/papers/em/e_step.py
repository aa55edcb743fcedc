"""The E-step of EM routing: each child is shared among the parents that explain its votes."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.layers.activations import sigmoid_forward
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


@dataclass(frozen=True)
class EStepCache:
    R: Array
    deviation: Array  # V − μ, (n, i, j, h)
    squared: Array  # (V − μ)²
    var: Array
    z: Array
    windows: WindowsCache | None


def e_step_forward(
    V: Array,
    mu: Array,
    var: Array,
    z: Array,
    *,
    windows: WindowsCache | None = None,
) -> tuple[Array, EStepCache]:
    """R_ij = a_j p_ij / Σ_k a_k p_ik: a softmax of ln a_j + ln p_ij, with a = sigmoid(z) and

        ln p_ij = −½ Σ_h [ln(2π σ_j^h²) + (V_ij^h − μ_j^h)² / σ_j^h²].

    V (n, i, j, h), μ (n, j, h), σ² (n, j, h), z (n, j) -> R (n, i, j).
    """
    n, _, j, h = check_shape("V", V, ("n", "i", "j", "h"))
    check_shape("mu", mu, (n, j, h))
    check_shape("var", var, (n, j, h))
    check_shape("z", z, (n, j))

    deviation = V - mu[:, None]
    squared = deviation**2
    log_p = np.einsum("nijh,njh->nij", squared, -0.5 / var)
    log_p -= 0.5 * np.log(2 * math.pi * var).sum(axis=2)[:, None]
    log_a = -np.logaddexp(0, -z)
    R = softmax_over_parents(log_a[:, None] + log_p, windows)
    return R, EStepCache(R, deviation, squared, var, z, windows)


def e_step_backward(dR: Array, cache: EStepCache) -> tuple[Array, Array, Array, Array]:
    """dR -> (dV, dμ, dσ², dz)."""
    R, var = cache.R, cache.var
    check_shape("dR", dR, R.shape)
    dlogits = R * (dR - over_parents(R * dR, np.add, cache.windows))
    dlog_a = dlogits.sum(axis=1)
    dz = dlog_a * sigmoid_forward(-cache.z)[0]
    dV = cache.deviation * (-1 / var)[:, None]
    dV *= dlogits[:, :, :, None]
    dmu = -dV.sum(axis=1)
    scatter = np.einsum("nij,nijh->njh", dlogits, cache.squared)
    dvar = (scatter / var - dlog_a[:, :, None]) / (2 * var)
    return dV, dmu, dvar, dz
