"""Affine poses in the plane, and the votes by which an object predicts its parts' poses."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape


@dataclass(frozen=True)
class AffinePoseCache:
    bounded: Array  # tanh of (p, q, k)
    rotation: Array
    stretch: Array


def affine_pose_forward(z: Array) -> tuple[Array, AffinePoseCache]:
    """Stretch and shear, rotate by θ, and move by (x, y). With z = (x, y, θ, p, q, k),

        M = [ rotation(θ) · [[exp(tanh(p)/2), tanh(k)/2], [0, exp(tanh(q)/2)]]  |  (x, y) ].

    z (..., 6) -> M (..., 2, 3), whose last row (0, 0, 1) is left out. z = 0 is the identity.
    """
    *axes, _ = check_shape("z", z, (*z.shape[:-1], 6))
    cos, sin, bounded = np.cos(z[..., 2]), np.sin(z[..., 2]), np.tanh(z[..., 3:])
    p, q, k = np.moveaxis(bounded / 2, -1, 0)
    rotation = np.stack([cos, -sin, sin, cos], axis=-1).reshape(*axes, 2, 2)
    stretch = np.stack([np.exp(p), k, np.zeros_like(k), np.exp(q)], axis=-1).reshape(*axes, 2, 2)
    M = np.concatenate([rotation @ stretch, z[..., :2, None]], axis=-1)
    return M, AffinePoseCache(bounded, rotation, stretch)


def affine_pose_backward(dM: Array, cache: AffinePoseCache) -> Array:
    """Return dz."""
    rotation, stretch = cache.rotation, cache.stretch
    check_shape("dM", dM, (*rotation.shape[:-1], 3))
    dstretch = rotation.swapaxes(-1, -2) @ dM[..., :2]
    G = dstretch @ stretch.swapaxes(-1, -2)  # d rotation / dθ is a further rotation by 90°
    dtheta = G[..., 1, 0] - G[..., 0, 1]
    dlog = dstretch * stretch
    dpqk = np.stack([dlog[..., 0, 0], dlog[..., 1, 1], dstretch[..., 0, 1]], axis=-1)
    return np.concatenate(
        [dM[..., 2], dtheta[..., None], dpqk * (1 - cache.bounded**2) / 2], axis=-1
    )


@dataclass(frozen=True)
class ObjectVotesCache:
    OV: Array  # (n, k, 2, 3)
    OP: Array  # with its last row, and the parts side by side: (k, 3, m·c)
    shape: tuple[int, ...]


def object_votes_forward(OV: Array, OP: Array) -> tuple[Array, ObjectVotesCache]:
    """V_km = OV_k OP_km: (object to viewer) times (part to object), in homogeneous coordinates.

    OV (n, k, 2, 3), OP (k, m, 2, c) -> V (n, k, m, 2, c). The last row, (0, ..., 0, 1), is left
    out of each. A part is a point if c = 1, and has a whole pose if c = 3.
    """
    k, m, _, c = check_shape("OP", OP, ("k", "m", 2, "c"))
    n, *_ = check_shape("OV", OV, ("n", k, 2, 3))
    last_row = np.broadcast_to(np.eye(c, dtype=OP.dtype)[-1], (k, m, 1, c))
    OP = np.concatenate([OP, last_row], axis=2).swapaxes(1, 2).reshape(k, 3, m * c)
    V = (OV @ OP).reshape(n, k, 2, m, c).swapaxes(2, 3)
    return V, ObjectVotesCache(OV, OP, V.shape)


def object_votes_backward(dV: Array, cache: ObjectVotesCache) -> tuple[Array, Array]:
    """dOV_k = Σ_m dV_km OP_kmᵀ, and dOP_km = Σ_n OV_kᵀ dV_km without its last row."""
    n, k, m, _, c = check_shape("dV", dV, cache.shape)
    dV = dV.swapaxes(2, 3).reshape(n, k, 2, m * c)
    dOP = (cache.OV[..., :2].swapaxes(2, 3) @ dV).sum(axis=0)
    return dV @ cache.OP.swapaxes(1, 2), dOP.reshape(k, 2, m, c).swapaxes(1, 2)
