"""The capsule's non-linearity: it keeps the direction, and brings the length below 1."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.capsnet.length import length_forward


@dataclass(frozen=True)
class SquashCache:
    norm: Array  # ‖s‖, (..., 1)
    direction: Array  # s / ‖s‖


def squash_forward(s: Array) -> tuple[Array, SquashCache]:
    """v = ‖s‖² / (1 + ‖s‖²) · s / ‖s‖, over the last axis.

    One ‖s‖ cancels, so no epsilon is needed at 0. In float32, ‖s‖² overflows above ‖s‖ = 1e19.
    """
    length, cache = length_forward(s)
    norm = length[..., None]
    v = s * (norm / (1 + norm**2))
    return v, SquashCache(norm, cache.direction)


def squash_backward(dv: Array, cache: SquashCache) -> Array:
    """ds, from the two parts of dv: the part along s, and the part perpendicular to it.

    The Jacobian scales by 2‖s‖ / (1 + ‖s‖²)² along s, and by ‖s‖ / (1 + ‖s‖²) across it.
    """
    norm, direction = cache.norm, cache.direction
    check_shape("dv", dv, direction.shape)
    across = norm / (1 + norm**2)
    along = 2 * across / (1 + norm**2)  # in two steps, since (1 + ‖s‖²)² overflows early
    dv_along = np.einsum("...d,...d->...", direction, dv)[..., None]
    return across * dv + (along - across) * dv_along * direction
