"""The first matrix capsules: poses and activations read off a feature map, with no routing."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.layers.activations import SigmoidCache, sigmoid_backward, sigmoid_forward
from capsules_np.layers.dense import DenseCache, dense_backward, dense_forward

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
