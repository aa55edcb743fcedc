"""A loss for sets of points, in which each vote may explain one point at most."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.capsnet.length import LengthCache, length_backward, length_forward
from capsules_np.layers.activations import sigmoid_forward
from capsules_np.layers.assignment import cheapest_assignment


@dataclass(frozen=True)
class MatchingLossCache:
    vote_of: Array  # for each point, (n, m)
    cost: Array  # of each scene, (n,)
    used: Array  # 1 for each vote that got a point, (n, m)
    distance: LengthCache
    z: Array
    scale: float


def matching_loss_forward(
    V: Array, z: Array, x: Array, present: Array, *, scale: float = 0.1, owner: Array | None = None
) -> tuple[Array, MatchingLossCache]:
    """The cost of the best one-to-one matching of points to votes, averaged over the batch.

    With a = sigmoid(z), a vote that gets point x costs ‖V − x‖ / scale − ln a, and a vote that
    gets none costs −ln(1 − a). Votes V (n, m, 2), z (n, m), points x (n, m, 2), and `present`
    (n, m), which is 0 at the rows of x that only pad it -> a scalar.
    Given the `owner` (m,) of each vote, a capsule gets points for all of its votes or for none.
    """
    n, m, _ = check_shape("x", x, check_shape("V", V, ("n", "m", 2)))
    check_shape("z", z, (n, m))
    check_shape("present", present, (n, m))
    x, present = x.astype(V.dtype), present.astype(V.dtype)
    across, down = (x[:, :, None, h] - V[:, None, :, h] for h in (0, 1))
    # Getting a point changes a vote's cost by its distance, and by ln(1 − a) − ln a = −z.
    change = np.sqrt(across**2 + down**2) / scale - z[:, None]
    if owner is None:
        vote_of = cheapest_assignment(present[:, :, None] * change)
    else:
        vote_of = all_or_none_matching(change, present, owner)

    pairs = np.arange(n)[:, None], vote_of.argsort(axis=1)  # each vote's point
    used, (distance, length) = present[pairs], length_forward(V - x[pairs])
    cost = (np.logaddexp(0, z) + used * (distance / scale - z)).sum(axis=1)
    return cost.mean(), MatchingLossCache(vote_of, cost, used, length, z, scale)


def matching_loss_backward(dloss: float, cache: MatchingLossCache) -> tuple[Array, Array]:
    """Return (dV, dz). A small enough nudge leaves the best matching as it is."""
    weight, used = float(dloss) / len(cache.z), cache.used
    dV = length_backward(weight / cache.scale * used, cache.distance)
    return dV, weight * (sigmoid_forward(cache.z)[0] - used)


FORBIDDEN = 1e6  # the cost of a vote whose capsule is off


def all_or_none_matching(cost: Array, present: Array, owner: Array) -> Array:
    """The vote of each point, (n, m). cost is (n, point, vote), and `owner` each vote's capsule.

    We try each set of capsules that has as many votes as the scene has points, and keep the
    cheapest. If no set has just so many, the smallest sets with more are tried.
    """
    sets = np.array(list(product((False, True), repeat=owner.max() + 1)))[:, owner]
    spare = sets.sum(axis=1) - present.sum(axis=1, keepdims=True)  # (n, sets)
    spare = np.where(spare < 0, np.inf, spare)
    scene, tried = np.nonzero(spare == spare.min(axis=1, keepdims=True))

    costs = present[scene, :, None] * np.where(sets[tried, None], cost[scene], FORBIDDEN)
    vote_of = cheapest_assignment(costs)
    total = np.take_along_axis(costs, vote_of[:, :, None], axis=2).sum(axis=(1, 2))
    by_cost = np.lexsort((total, scene))
    return vote_of[by_cost[np.unique(scene[by_cost], return_index=True)[1]]]
