"""The three layers of matrix capsules, in the order in which an image meets them.

Primary capsules are computed from a feature map, with no routing. Convolutional capsules route
among the children in each kernel window. Class capsules take a vote from every child.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.capsnet.votes import VotesCache
from capsules_np.layers.activations import SigmoidCache, sigmoid_backward, sigmoid_forward
from capsules_np.layers.dense import DenseCache, dense_backward, dense_forward
from capsules_np.layers.windows import WindowsCache, windows_backward, windows_forward
from capsules_np.papers.em.fast_routing import (
    FastRoutingCache,
    fast_em_routing_backward,
    fast_em_routing_forward,
)
from capsules_np.papers.em.routing import pose_votes_backward, pose_votes_forward

ENTRIES = 17  # a capsule's 4 x 4 pose, then its activation's logit


@dataclass(frozen=True)
class PrimaryMatrixCapsulesCache:
    dense: DenseCache
    sigmoid: SigmoidCache


def primary_matrix_capsules_forward(
    x: Array, w: Array, b: Array
) -> tuple[tuple[Array, Array], PrimaryMatrixCapsulesCache]:
    """A 1 x 1 convolution, which is one dense layer used at every position.

    x (n, rows, columns, A), w (A, 17·B), b (17·B,)
    -> poses M (n, rows, columns, B, 4, 4), activations a (n, rows, columns, B).
    """
    *grid, A = check_shape("x", x, ("n", "rows", "columns", "A"))
    y, dense = dense_forward(x.reshape(-1, A), w, b)
    if len(b) % ENTRIES:
        raise ValueError(f"w must have shape ({A}, 17·B), but has shape {w.shape}")
    y = y.reshape(*grid, -1, ENTRIES)
    a, sigmoid = sigmoid_forward(y[..., 16])
    return (y[..., :16].reshape(*a.shape, 4, 4), a), PrimaryMatrixCapsulesCache(dense, sigmoid)


def primary_matrix_capsules_backward(
    upstream: tuple[Array, Array], cache: PrimaryMatrixCapsulesCache
) -> tuple[Array, Array, Array]:
    """(dM, da) -> (dx, dw, db)."""
    dM, da = upstream
    dlogit = sigmoid_backward(da, cache.sigmoid)
    check_shape("dM", dM, (*da.shape, 4, 4))
    dy = np.concatenate([dM.reshape(*da.shape, 16), dlogit[..., None]], axis=-1)
    dx, dw, db = dense_backward(dy.reshape(len(cache.dense.x), -1), cache.dense)
    return dx.reshape(*da.shape[:3], -1), dw, db


@dataclass(frozen=True)
class ConvCapsulesCache:
    M_windows: WindowsCache
    a_windows: WindowsCache
    votes: VotesCache
    routing: FastRoutingCache  # its n is (image, row, column), and its i is (kh, kw, B)


def conv_capsules_forward(
    M: Array,
    a: Array,
    W: Array,
    beta_u: Array,
    beta_a: Array,
    *,
    stride: int = 1,
    lambdas: Sequence[float] = (1, 2, 3),
    var_floor: float = 1e-4,
    normalise_cost: bool = False,
) -> tuple[tuple[Array, Array], ConvCapsulesCache]:
    """Every window uses the same W, and all the windows that see a child compete for it.

    M (n, rows, columns, B, 4, 4), a (n, rows, columns, B), W (kh, kw, B, C, 4, 4), β (C,)
    -> poses (n, oh, ow, C, 4, 4), activations (n, oh, ow, C).
    `normalise_cost` divides the cost by the number of children per parent.
    """
    kh, kw, B, C, _, _ = check_shape("W", W, ("kh", "kw", "B", "C", 4, 4))
    n, rows, columns, *_ = check_shape("M", M, ("n", "rows", "columns", B, 4, 4))
    check_shape("a", a, (n, rows, columns, B))
    M_in, M_windows = windows_forward(M.reshape(*a.shape[:3], -1), kernel=(kh, kw), stride=stride)
    a_in, a_windows = windows_forward(a, kernel=(kh, kw), stride=stride)
    _, oh, ow, *_ = a_in.shape

    i = kh * kw * B
    V, votes = pose_votes_forward(M_in.reshape(-1, i, 4, 4), W.reshape(i, C, 4, 4))
    (mu, a_out), routing = fast_em_routing_forward(
        V.reshape(-1, i, C, 16),
        a_in.reshape(-1, i),
        beta_u,
        beta_a,
        lambdas=lambdas,
        var_floor=var_floor,
        cost_scale=(oh * ow * C) / (rows * columns * B) if normalise_cost else 1,
        windows=a_windows,
    )
    outputs = mu.reshape(n, oh, ow, C, 4, 4), a_out.reshape(n, oh, ow, C)
    return outputs, ConvCapsulesCache(M_windows, a_windows, votes, routing)


def conv_capsules_backward(
    upstream: tuple[Array, Array], cache: ConvCapsulesCache
) -> tuple[Array, Array, Array, Array, Array]:
    """(dM_out, da_out) -> (dM, da, dW, dβ_u, dβ_a)."""
    dM_out, da_out = upstream
    n, oh, ow, kh, kw, B = cache.a_windows.patches_shape
    C = cache.routing.R[0].shape[2]
    check_shape("dM_out", dM_out, (n, oh, ow, C, 4, 4))
    check_shape("da_out", da_out, (n, oh, ow, C))

    dV, da_in, dbeta_u, dbeta_a = fast_em_routing_backward(
        (dM_out.reshape(-1, C, 16), da_out.reshape(-1, C)), cache.routing
    )
    dM_in, dW = pose_votes_backward(dV.reshape(*dV.shape[:3], 4, 4), cache.votes)
    da = windows_backward(da_in.reshape(cache.a_windows.patches_shape), cache.a_windows)
    dM = windows_backward(dM_in.reshape(cache.M_windows.patches_shape), cache.M_windows)
    return dM.reshape(*da.shape, 4, 4), da, dW.reshape(kh, kw, B, C, 4, 4), dbeta_u, dbeta_a


def coordinates(rows: int, columns: int) -> Array:
    """The offsets for coordinate addition, (rows, columns, 4, 4).

    Each position's centre, scaled to [0, 1], fills the first two entries of the right-hand column.
    """
    offsets = np.zeros((rows, columns, 4, 4))
    offsets[:, :, 0, 3] = (np.arange(rows)[:, None] + 0.5) / rows
    offsets[:, :, 1, 3] = (np.arange(columns) + 0.5) / columns
    return offsets


@dataclass(frozen=True)
class ClassCapsulesCache:
    grid_shape: tuple[int, ...]  # (n, rows, columns, D)
    votes: VotesCache
    routing: FastRoutingCache  # its i is (row, column, D)


def class_capsules_forward(
    M: Array,
    a: Array,
    W: Array,
    beta_u: Array,
    beta_a: Array,
    *,
    lambdas: Sequence[float] = (1, 2, 3),
    var_floor: float = 1e-4,
    normalise_cost: bool = False,
) -> tuple[tuple[Array, Array], ClassCapsulesCache]:
    """Coordinate addition: all positions share W, so a child's position is added to its votes.

    M (n, rows, columns, D, 4, 4), a (n, rows, columns, D), W (D, j, 4, 4), β (j,)
    -> poses (n, j, 4, 4), activations (n, j).
    `normalise_cost` divides the cost by the number of children per parent.
    """
    D, j, _, _ = check_shape("W", W, ("D", "j", 4, 4))
    n, rows, columns, *_ = check_shape("M", M, ("n", "rows", "columns", D, 4, 4))
    check_shape("a", a, (n, rows, columns, D))
    V, votes = pose_votes_forward(M.reshape(-1, D, 4, 4), W)
    V = V.reshape(*a.shape, j, 4, 4)
    V[..., :2, 3] += coordinates(rows, columns)[:, :, None, None, :2, 3].astype(V.dtype)

    i = rows * columns * D
    (mu, a_out), routing = fast_em_routing_forward(
        V.reshape(n, i, j, 16),
        a.reshape(n, i),
        beta_u,
        beta_a,
        lambdas=lambdas,
        var_floor=var_floor,
        cost_scale=j / i if normalise_cost else 1,
    )
    return (mu.reshape(n, j, 4, 4), a_out), ClassCapsulesCache(a.shape, votes, routing)


def class_capsules_backward(
    upstream: tuple[Array, Array], cache: ClassCapsulesCache
) -> tuple[Array, Array, Array, Array, Array]:
    """(dM_out, da_out) -> (dM, da, dW, dβ_u, dβ_a). The coordinates are constants."""
    dM_out, da_out = upstream
    n, _, j = cache.routing.R[0].shape
    check_shape("dM_out", dM_out, (n, j, 4, 4))
    dV, da, dbeta_u, dbeta_a = fast_em_routing_backward(
        (dM_out.reshape(n, j, 16), da_out), cache.routing
    )
    grid = cache.grid_shape
    dM, dW = pose_votes_backward(dV.reshape(-1, grid[3], j, 4, 4), cache.votes)
    return dM.reshape(*grid, 4, 4), da.reshape(grid), dW, dbeta_u, dbeta_a
