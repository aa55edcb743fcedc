"""Routing in one pass, by self-attention among the votes, and a squash that is not flat at 0."""

import math
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.capsnet.length import length_forward
from capsules_np.capsnet.routing import agreement, sum_of_outer_products, weighted_sum
from capsules_np.layers.activations import SoftmaxCache, softmax_backward, softmax_forward


@dataclass(frozen=True)
class AttentionRoutingCache:
    u_hat: Array
    query: Array  # Σ_k û_j|k / √d, (n, j, d)
    c: Array  # coupling coefficients, (n, i, j)
    prior: Array
    softmax: SoftmaxCache


def attention_routing_forward(u_hat: Array, prior: Array) -> tuple[Array, AttentionRoutingCache]:
    """s_j = Σ_i (c_ij + prior_ij) û_j|i, where c_i = softmax_j(û_j|i · Σ_k û_j|k / √d).

    u_hat (n, i, j, d), prior (i, j) -> s (n, j, d), before any squash.
    """
    _, i, j, d = check_shape("u_hat", u_hat, ("n", "i", "j", "d"))
    check_shape("prior", prior, (i, j))
    query = u_hat.sum(axis=1) / math.sqrt(d)
    c, softmax = softmax_forward(agreement(u_hat, query), axis=2)  # over parents
    return weighted_sum(c + prior, u_hat), AttentionRoutingCache(u_hat, query, c, prior, softmax)


def attention_routing_backward(ds: Array, cache: AttentionRoutingCache) -> tuple[Array, Array]:
    """Return (dû, dprior). A vote is used three times: as a value, as a key, and in the query."""
    u_hat = cache.u_hat
    *_, d = check_shape("ds", ds, cache.query.shape)
    dc = agreement(u_hat, ds)
    dscores = softmax_backward(dc, cache.softmax)
    dquery = weighted_sum(dscores, u_hat)
    du_hat = sum_of_outer_products([(cache.c + cache.prior, ds), (dscores, cache.query)])
    return du_hat + dquery[:, None] / math.sqrt(d), dc.sum(axis=0)


@dataclass(frozen=True)
class ExpSquashCache:
    norm: Array  # ‖s‖, (..., 1)
    direction: Array
    across: Array  # ‖v‖ / ‖s‖


def exp_squash_forward(s: Array) -> tuple[Array, ExpSquashCache]:
    """v = (1 − exp(−‖s‖)) · s / ‖s‖, over the last axis. Near zero, v ≈ s."""
    length, cache = length_forward(s)
    norm = length[..., None]
    across = np.divide(-np.expm1(-norm), norm, out=np.ones_like(norm), where=norm > 0)
    return across * s, ExpSquashCache(norm, cache.direction, across)


def exp_squash_backward(dv: Array, cache: ExpSquashCache) -> Array:
    """The Jacobian scales by exp(−‖s‖) along s, and by ‖v‖ / ‖s‖ across it."""
    e = cache.direction
    check_shape("dv", dv, e.shape)
    dv_along = (e * dv).sum(axis=-1, keepdims=True) * e
    return np.exp(-cache.norm) * dv_along + cache.across * (dv - dv_along)
