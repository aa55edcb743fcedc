"""Votes, which the paper calls prediction vectors.

Each child capsule i predicts each parent capsule j, through their own learned matrix W_ij.
"""

from dataclasses import dataclass

from capsules_np._arrays import Array, check_shape
from capsules_np.layers.einsum import einsum


@dataclass(frozen=True)
class VotesCache:
    u: Array
    W: Array


def votes_forward(u: Array, W: Array) -> tuple[Array, VotesCache]:
    """û_j|i = W_ij u_i.

    u (n, i, k), W (i, j, d, k) -> u_hat (n, i, j, d).
    """
    i, _, _, k = check_shape("W", W, ("i", "j", "d", "k"))
    check_shape("u", u, ("n", i, k))
    return einsum("ijdk,nik->nijd", W, u), VotesCache(u, W)


def votes_backward(du_hat: Array, cache: VotesCache) -> tuple[Array, Array]:
    """du_i = Σ_j W_ijᵀ dû_j|i, and dW_ij = Σ_n dû_j|i u_iᵀ."""
    u, W = cache.u, cache.W
    check_shape("du_hat", du_hat, (len(u), *W.shape[:3]))
    du = einsum("ijdk,nijd->nik", W, du_hat)
    dW = einsum("nijd,nik->ijdk", du_hat, u)
    return du, dW
