"""The upper layer's votes: a part's pose, times a learned relation for each of its roles."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.papers.geometric.votes import (
    VotesCache,
    similarity_votes_backward,
    similarity_votes_forward,
)

# For each kind of part, the roles that it can fill. An eye cannot tell whether it is the left one
# or the right one, so it has two. The last line serves the kind −1, which is no part.
ROLES = np.array([[0, 1], [2, -1], [3, -1], [4, -1], [5, -1], [-1, -1]])
ROLE_COUNT = int(ROLES.max()) + 1


def roles_of(kind: Array) -> Array:
    """Kinds (n, p) -> roles (n, 2 p). Part p has the votes 2 p and 2 p + 1; role −1 is no vote."""
    return ROLES[kind].reshape(len(kind), -1)


@dataclass(frozen=True)
class UpperVotesCache:
    role: Array
    product: VotesCache


def upper_votes_forward(W: Array, M: Array, role: Array) -> tuple[Array, UpperVotesCache]:
    """V_ij = M_p W_rj, where vote i is part p's in the role r.

    The relations W (roles, j, 5), the parts' poses M (n, p, 4), role (n, 2 p) -> V (n, 2 p, j, 4).
    """
    n, p, _ = check_shape("M", M, ("n", "p", 4))
    check_shape("W", W, (ROLE_COUNT, "j", 5))
    check_shape("role", role, (n, 2 * p))
    y = W[role] * (role >= 0)[..., None, None]  # no vote gets the relation that changes nothing
    V, product = similarity_votes_forward(y, M.repeat(2, axis=1))
    return V, UpperVotesCache(role, product)


def upper_votes_backward(dV: Array, cache: UpperVotesCache) -> tuple[Array, Array]:
    """Return (dW, dM). A role collects the gradients of all its votes, and a part of its two."""
    dy, dM = similarity_votes_backward(dV, cache.product)
    fills = (cache.role[..., None] == np.arange(ROLE_COUNT)).astype(dy.dtype)
    return np.einsum("nir,nijh->rjh", fills, dy), dM[:, 0::2] + dM[:, 1::2]
