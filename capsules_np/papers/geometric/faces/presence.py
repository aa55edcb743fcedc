"""A whole's presence: parts that agree count for it, and loose parts count against it."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.papers.geometric.poses import (
    PoseDistanceCache,
    pose_distance_backward,
    pose_distance_forward,
)

FOCUS = 2.0  # the λ that tells the votes for this whole from the votes for another


@dataclass(frozen=True)
class WholePresenceCache:
    presence: Array
    total: Array  # the denominator, (n, j)
    inside: Array  # times the penalty, (n, p, j)
    c: Array
    K: Array
    best_fit: Array  # marks each part's better vote for each whole, (n, 2 p, j)
    best_c: Array  # and its better vote for any whole, (n, 2 p, 1)
    distance: PoseDistanceCache


def _better_of_two(x: Array) -> tuple[Array, Array]:
    """The larger of each part's two values, (n, 2 p, j) -> (n, p, j), and a mask that marks it."""
    first = x[:, 0::2] >= x[:, 1::2]
    return np.maximum(x[:, 0::2], x[:, 1::2]), np.stack([first, ~first], axis=2).reshape(x.shape)


def whole_presence_forward(
    V: Array, c: Array, P: Array, *, inside: Array, N: Array, penalty: float
) -> tuple[Array, WholePresenceCache]:
    """presence_j = agreed_j / (N_j + penalty · loose_j), where each part p uses its better vote i:

        agreed_j = Σ_p max_i c_ij exp(−FOCUS · D(V_ij, P_j))
        loose_j = Σ_p inside_pj (1 − max_i Σ_l c_il)

    A hidden part only fails to agree. A wrong part is also loose: it is there, and no whole
    explains it. The votes V (n, 2 p, j, 4), their coupling coefficients c, the wholes' poses
    P (n, j, 4), whether a part lies inside a whole (n, p, j), and its number of parts N (j,).
    """
    n, i, j, _ = check_shape("V", V, ("n", "i", "j", 4))
    check_shape("c", c, (n, i, j))
    check_shape("P", P, (n, j, 4))
    check_shape("inside", inside, (n, i // 2, j))
    D, distance = pose_distance_forward(V, np.broadcast_to(P[:, None], V.shape))
    K, inside = np.exp(-FOCUS * D), (penalty * inside).astype(V.dtype)
    fit, best_fit = _better_of_two(c * K)
    explained, best_c = _better_of_two(c.sum(axis=2, keepdims=True))
    total = N.astype(V.dtype) + (inside * (1 - explained)).sum(axis=1)
    presence = fit.sum(axis=1) / total
    return presence, WholePresenceCache(presence, total, inside, c, K, best_fit, best_c, distance)


def whole_presence_backward(
    dpresence: Array, cache: WholePresenceCache
) -> tuple[Array, Array, Array]:
    """Return (dV, dc, dP). A maximum hands its gradient to the vote that won."""
    check_shape("dpresence", dpresence, cache.presence.shape)
    dagreed = (dpresence / cache.total)[:, None]
    dexplained = (dagreed * cache.presence[:, None] * cache.inside).sum(axis=2, keepdims=True)
    dfit = dagreed * cache.best_fit
    dc = dfit * cache.K + dexplained.repeat(2, axis=1) * cache.best_c
    dV, dP = pose_distance_backward(-FOCUS * dfit * cache.c * cache.K, cache.distance)
    return dV, dc, dP.sum(axis=1)
