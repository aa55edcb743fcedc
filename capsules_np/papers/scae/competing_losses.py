"""The losses for objects that compete: the likelihood of the parts' poses, and an entropy."""

import math
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape


@dataclass(frozen=True)
class PartMixtureCache:
    posterior: Array  # the probability that object k made part m, (n, k, m)
    prior: Array  # π, (n, k, m)
    log_p: Array  # each part's log-likelihood, (n, m)
    error: Array  # (x − V) / σ², (n, k, m, h)
    d: Array


def _log_sum_exp(logits: Array, axis: int | tuple[int, int]) -> Array:
    top = logits.max(axis, keepdims=True)
    return top + np.log(np.exp(logits - top).sum(axis, keepdims=True))


def part_mixture_forward(
    x: Array, d: Array, V: Array, z: Array, *, sigma: float = 1.0
) -> tuple[Array, PartMixtureCache]:
    """L = −mean_n Σ_m d_m ln Σ_k π_km N(x_m | V_km, σ²), with π the softmax of z over all votes.

    The parts' poses x (n, m, h) and presences d (n, m), and the objects' votes V (n, k, m, h) with
    their logits z (n, k, m) -> a scalar.
    """
    n, k, m, h = check_shape("V", V, ("n", "k", "m", "h"))
    check_shape("x", x, (n, m, h))
    check_shape("d", d, (n, m))
    check_shape("z", z, (n, k, m))
    log_prior, gap, var = z - _log_sum_exp(z, (1, 2)), x[:, None] - V, float(sigma) ** 2
    squared = np.einsum("nkmh,nkmh->nkm", gap, gap)
    joint = log_prior - squared / (2 * var) - h / 2 * math.log(2 * math.pi * var)
    log_p = _log_sum_exp(joint, 1)
    posterior = np.exp(np.maximum(joint - log_p, -50))  # avoids slow denormal numbers
    cache = PartMixtureCache(posterior, np.exp(log_prior), log_p[:, 0], gap / var, d)
    return -(d * log_p[:, 0]).sum(axis=1).mean(), cache


def part_mixture_backward(
    dloss: float, cache: PartMixtureCache
) -> tuple[Array, Array, Array, Array]:
    """Return (dx, dd, dV, dz). Each vote is pulled by its share of the posterior."""
    scale = -float(dloss) / len(cache.d)
    djoint = scale * cache.d[:, None] * cache.posterior
    dV = djoint[:, :, :, None] * cache.error
    dz = djoint - cache.prior * djoint.sum(axis=(1, 2), keepdims=True)
    return -dV.sum(axis=1), scale * cache.log_p, dV, dz


TINY = 1e-12  # keeps ln 0 away


@dataclass(frozen=True)
class SparsityLossCache:
    q: Array
    log_ratio: Array  # ln(q / q̄)
    total: Array


def sparsity_loss_forward(a: Array) -> tuple[Array, SparsityLossCache]:
    """L = mean_n H(q_n) − H(q̄), where q_n = a_n / Σ_k a_nk, q̄ = mean_n q_n and H is the entropy.

    Presences a (n, k) -> a scalar, which is least at −ln k.
    """
    check_shape("a", a, ("n", "k"))
    total = (a + TINY).sum(axis=1, keepdims=True)
    q = (a + TINY) / total
    log_ratio = np.log(q / q.mean(axis=0))
    return -(q * log_ratio).sum(axis=1).mean(), SparsityLossCache(q, log_ratio, total)


def sparsity_loss_backward(dloss: float, cache: SparsityLossCache) -> Array:
    """dq = −dloss / n · ln(q / q̄), and then back through the division by the total."""
    dq = -float(dloss) / len(cache.q) * cache.log_ratio
    return (dq - (cache.q * dq).sum(axis=1, keepdims=True)) / cache.total
