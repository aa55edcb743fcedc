"""Kernel routing: a part goes to the class for which other parts' votes lie close to its own."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.papers.geometric.poses import log_size_backward
from capsules_np.papers.geometric.votes import size_of

LEAST_EXPONENT = -30  # below it, products fall among the slow denormal numbers


def kernel(V: Array, s: Array, others: Array, s_others: Array, lam: float) -> Array:
    """exp(−λ ‖V_i − V_k‖² / (s_i s_k)), for votes (..., i, h) and (..., k, h) with sizes s.

    ‖V_i − V_k‖² = ‖V_i‖² + ‖V_k‖² − 2 V_i · V_k, so one product gives every exponent.
    """

    def lifted(V: Array, s: Array) -> Array:
        squared = np.einsum("...h,...h->...", V, V)[..., None]
        return np.concatenate([V, squared, np.ones_like(squared)], axis=-1) / s[..., None]

    left, right = lifted(V, s), lifted(others, s_others)
    left = lam * np.concatenate([2 * left[..., :-2], -left[..., :-3:-1]], axis=-1)
    exponent = left @ right.swapaxes(-1, -2)
    return np.exp(np.clip(exponent, LEAST_EXPONENT, 0, out=exponent), out=exponent)


def support(K: Array, weight: Array) -> Array:
    """Σ_k K_ikj weight_kj: K (..., j, i, k) and weight (..., k, j) -> (..., i, j)."""
    return (K @ weight.swapaxes(-1, -2)[..., None])[..., 0].swapaxes(-1, -2)


@dataclass(frozen=True)
class RoutingCache:
    V: Array  # (n, j, i, h), less their mean
    s: Array  # their sizes, (n, j, i)
    a: Array  # (n, i, 1)
    t: Array  # (n, i, j)
    K: Array  # (n, j, i, k)
    c: tuple[Array, ...]  # the uniform couplings, and those after each round, (n, i, j)
    e: tuple[Array, ...]  # each round's support, (n, i, j)
    lam: float
    epsilon: float


def rounds_forward(
    V: Array, s: Array, a: Array, t: Array, iterations: int, lam: float, epsilon: float
) -> RoutingCache:
    """The rounds of both kinds of routing below, for votes V of sizes s, weighted by a and t."""
    n, i, j, _ = V.shape
    check_shape("a", a, (n, i))
    if iterations < 1 or not epsilon > 0:
        raise ValueError(f"need iterations >= 1 and epsilon > 0, got {iterations} and {epsilon}")
    V = np.ascontiguousarray((V - V.mean(axis=1, keepdims=True)).swapaxes(1, 2))  # only gaps count
    s, a, t = s.swapaxes(1, 2), a[:, :, None].astype(V.dtype), t.astype(V.dtype)
    lam, epsilon = float(lam), float(epsilon)
    K = kernel(V, s, V, s, lam)
    K[..., range(i), range(i)] = 0  # a vote is no evidence for itself
    cs, es = [np.full((n, i, j), 1 / j, V.dtype)], []
    for _ in range(iterations):
        e = support(K, a * cs[-1])
        cs.append(t * e / (epsilon + (t * e).sum(axis=2, keepdims=True)))
        es.append(e)
    return RoutingCache(V, s, a, t, K, tuple(cs), tuple(es), lam, epsilon)


def rounds_backward(dc: Array, cache: RoutingCache) -> tuple[Array, Array, Array, Array]:
    """Return (dV, d ln s, da, dt). Each round reads K, and adds de_ij a_k c_kj to dK_ikj."""
    V, s, a, t, K = cache.V, cache.s, cache.a, cache.t, cache.K
    check_shape("dc", dc, t.shape)
    da, dt, des, weights = np.zeros_like(a[..., 0]), np.zeros_like(t), [], []
    for before, e, c in reversed(list(zip(cache.c, cache.e, cache.c[1:], strict=False))):
        total = cache.epsilon + (t * e).sum(axis=2, keepdims=True)
        dproduct = (dc - (dc * c).sum(axis=2, keepdims=True)) / total  # of t e
        de = dproduct * t
        dweight = support(K, de)  # K is its own transpose
        dt += dproduct * e
        da += (dweight * before).sum(axis=2)
        dc = a * dweight
        des.append(de.swapaxes(1, 2))
        weights.append((a * before).swapaxes(1, 2))
    # K_ik and K_ki are one number, so take dK + dKᵀ, as one product.
    dK = np.stack(des + weights, axis=3) @ np.stack(weights + des, axis=2)
    # Each other vote pulls: ∂K_ik/∂V_i = 2λ K_ik (V_k − V_i) / (s_i s_k).
    pull = 2 * cache.lam * dK * K / (s[..., :, None] * s[..., None, :])
    dV = pull @ V - pull.sum(axis=3, keepdims=True) * V
    # A larger vote forgives more: ∂K_ik/∂ ln s_i = −K_ik ln K_ik.
    dlog = -(dK * K * np.log(K + (K == 0))).sum(axis=3)
    return dV.swapaxes(1, 2), dlog.swapaxes(1, 2), da, dt


def kernel_routing_forward(
    V: Array,
    a: Array | None = None,
    *,
    iterations: int = 3,
    lam: float = 3.0,
    epsilon: float = 0.02,
) -> tuple[Array, RoutingCache]:
    """With K_ikj = exp(−λ ‖V_ij − V_kj‖²) for k ≠ i, and from uniform c, repeat:

        e_ij = Σ_k a_k c_kj K_ikj
        c_ij = e_ij / (ε + Σ_l e_il)        what is left of 1 goes to no parent

    V (n, i, j, h) -> c (n, i, j). The parts' weights a (n, i) are 1 / i each unless given, and get
    no gradient. A class's presence is Σ_i a_i c_ij.
    """
    n, i, j, _ = check_shape("V", V, ("n", "i", "j", "h"))
    a, ones = np.full((n, i), 1 / i) if a is None else a, np.ones((n, i, j), V.dtype)
    cache = rounds_forward(V, ones, a, ones, iterations, lam, epsilon)
    return cache.c[-1], cache


def kernel_routing_backward(dc: Array, cache: RoutingCache) -> Array:
    """Return dV, through every round."""
    return rounds_backward(dc, cache)[0]


@dataclass(frozen=True)
class SimilarityRoutingCache:
    V: Array
    rounds: RoutingCache


def similarity_routing_forward(
    V: Array,
    a: Array,
    t: Array | None = None,
    *,
    iterations: int = 3,
    lam: float = 3.0,
    epsilon: float = 0.02,
) -> tuple[Array, SimilarityRoutingCache]:
    """Kernel routing in units of size: K_ikj = exp(−λ ‖V_ij − V_kj‖² / (s_ij s_kj)), and

        e_ij = Σ_k a_k c_kj K_ikj
        c_ij = t_ij e_ij / (ε + Σ_l t_il e_il)

    The votes V (n, i, j, 4) are poses, of sizes s. The parts' weights are a (n, i). t (n, i, j)
    weights single votes, as `top_down_forward` does, and is 1 unless given. c is (n, i, j).
    """
    n, i, j, _ = check_shape("V", V, ("n", "i", "j", 4))
    t = np.ones((n, i, j), V.dtype) if t is None else t
    check_shape("t", t, (n, i, j))
    rounds = rounds_forward(V, size_of(V), a, t, iterations, lam, epsilon)
    return rounds.c[-1], SimilarityRoutingCache(V, rounds)


def similarity_routing_backward(
    dc: Array, cache: SimilarityRoutingCache
) -> tuple[Array, Array, Array]:
    """Return (dV, da, dt), through every round."""
    dV, dlog, da, dt = rounds_backward(dc, cache.rounds)
    return dV + log_size_backward(dlog, cache.V), da, dt
