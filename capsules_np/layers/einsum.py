"""`np.einsum`, made faster for the six sums that capsules use.

Each of them is computed as one batched matrix product. A result has the same shape and values as
that of `np.einsum`. Only its layout in memory differs, to suit the product that reads it next: for
example, all the votes for one parent are stored together.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from capsules_np._arrays import Array


def _votes(W: Array, u: Array) -> Array:
    i, j, d, _ = W.shape
    u_hat = np.empty((len(u), j, i, d), np.result_type(u, W))
    np.matmul(
        u.transpose(1, 0, 2),  # (i, n, k)
        W.transpose(1, 0, 3, 2),  # (j, i, k, d)
        out=u_hat.transpose(1, 2, 0, 3),  # (j, i, n, d)
    )
    return u_hat.transpose(0, 2, 1, 3)


def _by_child(du_hat: Array) -> Array:
    """(n, i, j, d) -> (i, n, j·d)."""
    return du_hat.reshape(*du_hat.shape[:2], -1).transpose(1, 0, 2)


def _gradient_of_u(W: Array, du_hat: Array) -> Array:
    return (_by_child(du_hat) @ W.reshape(len(W), -1, W.shape[3])).transpose(1, 0, 2)


def _gradient_of_W(du_hat: Array, u: Array) -> Array:
    dW = _by_child(du_hat).transpose(0, 2, 1) @ u.transpose(1, 0, 2)  # (i, j·d, k)
    return dW.reshape(*du_hat.shape[1:], -1)


def _weighted_sum(c: Array, u_hat: Array) -> Array:
    return (c.swapaxes(1, 2)[:, :, None, :] @ u_hat.swapaxes(1, 2))[:, :, 0, :]


def _agreement(u_hat: Array, v: Array) -> Array:
    return (u_hat.swapaxes(1, 2) @ v[:, :, :, None])[:, :, :, 0].swapaxes(1, 2)


def _outer_products(ps: list[Array], qs: list[Array]) -> Array:
    P = np.stack([p.swapaxes(1, 2) for p in ps], axis=2)  # (n, j, t, i)
    Q = np.stack(qs, axis=2)  # (n, j, t, d)
    total = np.empty((*ps[0].shape, Q.shape[3]), np.result_type(P, Q))
    np.matmul(P.swapaxes(2, 3), Q, out=total.swapaxes(1, 2))  # in the order that _by_child reads
    return total


FASTER: dict[str, Callable[[Any, Any], Array]] = {
    "ijdk,nik->nijd": _votes,
    "ijdk,nijd->nik": _gradient_of_u,
    "nijd,nik->ijdk": _gradient_of_W,
    "nij,nijd->njd": _weighted_sum,
    "nijd,njd->nij": _agreement,
    "tnij,tnjd->nijd": _outer_products,
}


def einsum(subscripts: str, a: Any, b: Any) -> Array:
    """Multiply a by b, and sum over each letter that does not appear after the arrow."""
    faster = FASTER.get(subscripts)
    return faster(a, b) if faster else np.einsum(subscripts, a, b)
