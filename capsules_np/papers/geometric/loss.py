"""What the geometric model is trained on: the true class, its pose, and which parts are real."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.layers.activations import sigmoid_forward
from capsules_np.papers.geometric.poses import (
    PoseDistanceCache,
    log_size_backward,
    pose_distance_backward,
    pose_distance_forward,
)
from capsules_np.papers.geometric.votes import size_of

TINY = 1e-4  # keeps ln 0 away, for a blank image


@dataclass(frozen=True)
class PresenceLossCache:
    slope: Array


def presence_loss_forward(presence: Array, targets: Array) -> tuple[Array, PresenceLossCache]:
    """L = −mean_n Σ_j T_j ln presence_j. Classes share the parts, so the others need no term.

    presence (n, j), targets T (n, j) -> a scalar.
    """
    check_shape("targets", targets, check_shape("presence", presence, ("n", "j")))
    T = targets.astype(presence.dtype)
    loss = -(T * np.log(presence + TINY)).sum(axis=1).mean()
    return loss, PresenceLossCache(-T / (presence + TINY))


def presence_loss_backward(dloss: float, cache: PresenceLossCache) -> Array:
    """dpresence = −dloss / n · T / presence."""
    return float(dloss) / len(cache.slope) * cache.slope


@dataclass(frozen=True)
class PoseLossCache:
    weight: Array  # a_i T_j, (n, i, j)
    error: Array  # V − pose
    squared: Array


def pose_loss_forward(
    V: Array, pose: Array, a: Array, targets: Array
) -> tuple[Array, PoseLossCache]:
    """L = mean_n Σ_ij a_i T_j ln(1 + 4 ‖V_ij − pose‖²). The logarithm forgives a part that is lost.

    V (n, i, j, h), the true pose (n, h), the parts' weights a (n, i), targets (n, j) -> a scalar.
    """
    n, i, j, h = check_shape("V", V, ("n", "i", "j", "h"))
    check_shape("pose", pose, (n, h))
    check_shape("a", a, (n, i))
    check_shape("targets", targets, (n, j))
    weight = (a[:, :, None] * targets[:, None]).astype(V.dtype)
    error = V - pose[:, None, None].astype(V.dtype)
    squared = np.einsum("nijh,nijh->nij", error, error)
    return (weight * np.log1p(4 * squared)).sum() / n, PoseLossCache(weight, error, squared)


def pose_loss_backward(dloss: float, cache: PoseLossCache) -> Array:
    """dV = dloss / n · a T · 8 (V − pose) / (1 + 4 ‖V − pose‖²)."""
    slope = 8 * float(dloss) / len(cache.weight) * cache.weight / (1 + 4 * cache.squared)
    return slope[..., None] * cache.error


@dataclass(frozen=True)
class SimilarityLossCache:
    slope: Array  # ∂L/∂D
    size_slope: Array  # ∂L/∂ ln s, from the second term
    distance: PoseDistanceCache


def similarity_loss_forward(
    V: Array, pose: Array, a: Array, targets: Array
) -> tuple[Array, SimilarityLossCache]:
    """The pose loss in units of size: L = mean_n Σ_ij a_i T_j (ln(1 + 4 D_ij) + ln²(s_ij / s)).

    D is a vote's distance from the true pose, whose size is s. Without the second term, votes
    would grow, since a larger vote makes every gap look smaller.
    V (n, i, j, 4), the true pose (n, 4), the parts' weights a (n, i), targets (n, j) -> a scalar.
    """
    n, i, j, _ = check_shape("V", V, ("n", "i", "j", 4))
    check_shape("pose", pose, (n, 4))
    check_shape("a", a, (n, i))
    check_shape("targets", targets, (n, j))
    weight = (a[:, :, None] * targets[:, None] / n).astype(V.dtype)
    true = np.broadcast_to(pose[:, None, None].astype(V.dtype), V.shape)
    D, distance = pose_distance_forward(V, true)
    excess = np.log(size_of(V) / size_of(true))
    loss = (weight * (np.log1p(4 * D) + excess**2)).sum()
    return loss, SimilarityLossCache(4 * weight / (1 + 4 * D), 2 * weight * excess, distance)


def similarity_loss_backward(dloss: float, cache: SimilarityLossCache) -> Array:
    """dD = dloss / n · a T · 4 / (1 + 4 D), and d ln s = dloss / n · a T · 2 ln(s_ij / s)."""
    dV, _ = pose_distance_backward(cache.slope, cache.distance)
    return float(dloss) * (dV + log_size_backward(cache.size_slope, cache.distance.V))


@dataclass(frozen=True)
class PartLossCache:
    slope: Array


def part_loss_forward(b: Array, real: Array, weight: Array) -> tuple[Array, PartLossCache]:
    """The cross-entropy of the presences sigmoid(b): mean_n Σ_i weight_i (ln(1 + e^b) − real_i b).

    The logits b, whether each part is real, and its weight are all (n, i) -> a scalar.
    """
    check_shape("weight", weight, check_shape("real", real, check_shape("b", b, ("n", "i"))))
    real, weight = real.astype(b.dtype), (weight / len(b)).astype(b.dtype)
    loss = (weight * (np.logaddexp(0, b) - real * b)).sum()
    return loss, PartLossCache(weight * (sigmoid_forward(b)[0] - real))


def part_loss_backward(dloss: float, cache: PartLossCache) -> Array:
    """db = dloss / n · weight · (sigmoid(b) − real)."""
    return float(dloss) * cache.slope
