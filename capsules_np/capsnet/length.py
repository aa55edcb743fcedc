"""A capsule's length: the probability that its entity is present."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape


@dataclass(frozen=True)
class LengthCache:
    direction: Array  # v / ‖v‖, and 0 at the zero vector


def length_forward(v: Array) -> tuple[Array, LengthCache]:
    """‖v‖ = √(Σ_d v_d²), over the last axis.

    v (..., d) -> (...).
    """
    if v.ndim == 0:
        raise ValueError("a capsule must have shape (..., d), but has shape ()")
    # Squared in float64, since in float32 a length below 1e-23 would square to 0.
    squared = np.einsum("...d,...d->...", v, v, dtype=np.float64)
    length = np.sqrt(squared).astype(np.result_type(v, np.float32))
    direction = v / np.where(length > 0, length, np.ones_like(length))[..., None]
    return length, LengthCache(direction)


def length_backward(dlength: Array, cache: LengthCache) -> Array:
    """dv = dlength · v / ‖v‖. At the zero vector no derivative exists, and we take 0."""
    check_shape("dlength", dlength, cache.direction.shape[:-1])
    return dlength[..., None] * cache.direction
