"""Routing by agreement: Procedure 1 of Sabour, Frosst and Hinton (2017)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.capsnet.squash import squash_backward, squash_forward
from capsules_np.layers.activations import SoftmaxCache, softmax_backward, softmax_forward
from capsules_np.layers.einsum import einsum


def weighted_sum(c: Array, u_hat: Array) -> Array:
    """s_j = Σ_i c_ij û_j|i."""
    return einsum("nij,nijd->njd", c, u_hat)


def agreement(u_hat: Array, v: Array) -> Array:
    """a_ij = û_j|i · v_j."""
    return einsum("nijd,njd->nij", u_hat, v)


def sum_of_outer_products(pairs: list[tuple[Array, Array]]) -> Array:
    """Σ_t p_tij q_tj, over pairs of p (n, i, j) and q (n, j, d)."""
    return einsum("tnij,tnjd->nijd", [p for p, _ in pairs], [q for _, q in pairs])


@dataclass(frozen=True)
class DynamicRoutingCache:
    """Each tuple has one entry for each iteration."""

    u_hat: Array
    b: tuple[Array, ...]  # the logits that the iteration started from, (n, i, j)
    c: tuple[Array, ...]  # coupling coefficients, (n, i, j)
    s: tuple[Array, ...]  # weighted sums, (n, j, d)
    v: tuple[Array, ...]  # outputs, (n, j, d)
    softmax: tuple[SoftmaxCache, ...]
    squash: tuple[Any, ...]
    constant_couplings: bool


def dynamic_routing_forward(
    u_hat: Array,
    *,
    iterations: int = 3,
    prior: Array | None = None,
    constant_couplings: bool = False,
    squash_forward: Callable[[Array], tuple[Array, Any]] = squash_forward,
) -> tuple[Array, DynamicRoutingCache]:
    """Each iteration takes the coupling coefficients c, their weighted sum s, and its squash v.

    It then adds the agreement û · v to the logits b, of which c is the softmax.

    u_hat (n, i, j, d) -> v (n, j, d). The logits start at `prior` (i, j), or else at 0.
    `constant_couplings` leaves v as it is, and makes the backward pass treat the last couplings
    as constants: a common shortcut, and not the true gradient.
    """
    _, i, j, _ = check_shape("u_hat", u_hat, ("n", "i", "j", "d"))
    if iterations < 1:
        raise ValueError(f"iterations must be at least 1, got {iterations}")
    b = np.zeros_like(u_hat[..., 0], np.result_type(u_hat, np.float32))  # (n, i, j)
    if prior is not None:
        check_shape("prior", prior, (i, j))
        b += prior

    steps = []
    for t in range(iterations):
        c, softmax = softmax_forward(b, axis=2)  # over parents
        s = weighted_sum(c, u_hat)
        v, squash = squash_forward(s)
        steps.append((b, c, s, v, softmax, squash))
        if t < iterations - 1:  # the logits are not used after the last iteration
            b = b + agreement(u_hat, v)

    bs, cs, ss, vs, softmaxes, squashes = zip(*steps, strict=True)
    return v, DynamicRoutingCache(u_hat, bs, cs, ss, vs, softmaxes, squashes, constant_couplings)


def dynamic_routing_backward(
    dv: Array,
    cache: DynamicRoutingCache,
    *,
    squash_backward: Callable[[Array, Any], Array] = squash_backward,
) -> Array:
    """Return dû, through every iteration: the steps of the forward loop, in reverse order.

    The votes are read by each weighted sum, which adds c_ij ds_j to dû_j|i, and by each
    agreement, which adds db_ij v_j.
    """
    u_hat = cache.u_hat
    db = np.zeros_like(cache.b[0])
    terms = []
    for t in reversed(range(len(cache.v))):
        ds = squash_backward(dv, cache.squash[t])
        terms.append((cache.c[t], ds))
        if t == 0 or cache.constant_couplings:  # the first couplings do not depend on the votes
            break
        dc = agreement(u_hat, ds)
        # b is used twice, by this softmax and in the next b, so the two gradients add.
        db = db + softmax_backward(dc, cache.softmax[t])
        terms.append((db, cache.v[t - 1]))
        dv = weighted_sum(db, u_hat)
    return sum_of_outer_products(terms)
