"""What one layer of wholes needs from another: their poses, and their expectations."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.papers.geometric.votes import size_of

NO_WEIGHT = 1e-6  # keeps 0 / 0 away, for a whole that no part chose


@dataclass(frozen=True)
class PoseDistanceCache:
    V: Array
    P: Array
    D: Array


def pose_distance_forward(V: Array, P: Array) -> tuple[Array, PoseDistanceCache]:
    """D = ‖V − P‖² / (s_V s_P), where s is a pose's size. Enlarging both poses leaves D as it is.

    V and P (..., 4) -> D (...).
    """
    check_shape("P", P, check_shape("V", V, (*V.shape[:-1], 4)))
    D = np.einsum("...h,...h->...", V - P, V - P) / (size_of(V) * size_of(P))
    return D, PoseDistanceCache(V, P, D)


def pose_distance_backward(dD: Array, cache: PoseDistanceCache) -> tuple[Array, Array]:
    """Return (dV, dP). ∂D/∂V = 2 (V − P) / (s_V s_P), and ∂D/∂ ln s_V = −D."""
    V, P, D = cache.V, cache.P, cache.D
    check_shape("dD", dD, D.shape)
    apart = (2 * dD / (size_of(V) * size_of(P)))[..., None] * (V - P)
    return apart + log_size_backward(-dD * D, V), log_size_backward(-dD * D, P) - apart


def log_size_backward(dlog: Array, V: Array) -> Array:
    """From the gradient of ln s to that of the pose: ∂ ln s / ∂q = q / s², and z has no say."""
    return (dlog / size_of(V) ** 2)[..., None] * V * np.array([0, 0, 1, 1], V.dtype)


@dataclass(frozen=True)
class MeanPoseCache:
    V: Array
    weight: Array
    total: Array  # (n, j, 1)
    M: Array


def mean_pose_forward(V: Array, weight: Array) -> tuple[Array, MeanPoseCache]:
    """M_j = Σ_i weight_ij V_ij / Σ_i weight_ij: a whole's pose, with which it votes in its turn.

    V (n, i, j, 4), and weight (n, i, j), which is usually a_i c_ij -> M (n, j, 4).
    """
    check_shape("weight", weight, check_shape("V", V, ("n", "i", "j", 4))[:3])
    weight = weight + NO_WEIGHT
    total = weight.sum(axis=1)[..., None]
    M = np.einsum("nij,nijh->njh", weight, V) / total
    return M, MeanPoseCache(V, weight, total, M)


def mean_pose_backward(dM: Array, cache: MeanPoseCache) -> tuple[Array, Array]:
    """Return (dV, dweight). More weight on a vote moves the mean towards that vote."""
    check_shape("dM", dM, cache.M.shape)
    dsum = dM / cache.total
    dweight = np.einsum("njh,nijh->nij", dsum, cache.V - cache.M[:, None])
    return cache.weight[..., None] * dsum[:, None], dweight


@dataclass(frozen=True)
class TopDownCache:
    distance: PoseDistanceCache
    slope: Array  # ∂t/∂D


def top_down_forward(
    V: Array, P: Array, *, lam: float = 1.0, gain: float = 4.0
) -> tuple[Array, TopDownCache]:
    """t_ij = 1 + gain · exp(−λ D(V_ij, P_ij)): a vote counts for more where it is expected.

    The votes V, and the poses P that the layer above predicts for them, (n, i, j, 4) -> t.
    """
    check_shape("V", V, ("n", "i", "j", 4))
    D, distance = pose_distance_forward(V, P)
    bonus = float(gain) * np.exp(-float(lam) * D)
    return 1 + bonus, TopDownCache(distance, -float(lam) * bonus)


def top_down_backward(dt: Array, cache: TopDownCache) -> tuple[Array, Array]:
    """Return (dV, dP)."""
    check_shape("dt", dt, cache.slope.shape)
    return pose_distance_backward(dt * cache.slope, cache.distance)
