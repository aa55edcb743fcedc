"""Scaled dot-product attention with several heads (Vaswani et al., 2017)."""

import math
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.layers.activations import SoftmaxCache, softmax_backward, softmax_forward


def _split_heads(x: Array, heads: int) -> Array:
    """(n, rows, heads·d) -> (n, heads, rows, d)."""
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def _join_heads(x: Array) -> Array:
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


@dataclass(frozen=True)
class AttentionCache:
    Q: Array  # each (n, heads, rows, d)
    K: Array
    V: Array
    A: Array  # the weights, (n, heads, queries, keys)
    softmax: SoftmaxCache


def attention_forward(
    Q: Array, K: Array, V: Array, *, heads: int = 1, present: Array | None = None
) -> tuple[Array, AttentionCache]:
    """Y = softmax(Q Kᵀ / √d) V, over the keys, for each head's own d columns.

    Q (n, queries, heads·d), K and V (n, keys, heads·d) -> Y like Q.
    A key gets no weight where `present`, (n, keys) or (n, queries, keys), is false. With no key
    present, Y is 0.
    """
    n, queries, width = check_shape("Q", Q, ("n", "queries", "width"))
    _, keys, _ = check_shape("V", V, check_shape("K", K, (n, "keys", width)))
    if heads < 1 or width % heads:
        raise ValueError(f"heads must divide the width of {width}, but is {heads}")
    present = np.ones((n, keys), bool) if present is None else present.astype(bool)
    check_shape("present", present, (n, queries, keys) if present.ndim == 3 else (n, keys))

    Q, K, V = _split_heads(Q, heads), _split_heads(K, heads), _split_heads(V, heads)
    # Keys go first in memory, since NumPy is slow to reduce over a short last axis.
    scores = np.moveaxis(np.empty((keys, *Q.shape[:3]), np.result_type(Q, K)), 0, -1)
    np.divide(Q @ K.swapaxes(2, 3), math.sqrt(width // heads), out=scores)
    mask = present.reshape(n, 1, -1, keys)
    np.copyto(scores, np.finfo(scores.dtype).min / 2, where=~mask)
    A, softmax = softmax_forward(scores)
    A = np.multiply(A, mask, order="C")
    return _join_heads(A @ V), AttentionCache(Q, K, V, A, softmax)


def attention_backward(dY: Array, cache: AttentionCache) -> tuple[Array, Array, Array]:
    """Return (dQ, dK, dV): back through A V, then the softmax, then Q Kᵀ."""
    Q, K, V, A = cache.Q, cache.K, cache.V, cache.A
    n, heads, queries, d = Q.shape
    check_shape("dY", dY, (n, queries, heads * d))
    dY = _split_heads(dY, heads)
    dA = np.multiply(dY @ V.swapaxes(2, 3), A > 0, out=np.empty_like(cache.softmax.c))
    dscores = np.divide(softmax_backward(dA, cache.softmax), math.sqrt(d), order="C")
    return (
        _join_heads(dscores @ K),
        _join_heads(dscores.swapaxes(2, 3) @ Q),
        _join_heads(A.swapaxes(2, 3) @ dY),
    )
