"""Transforming auto-encoders (Hinton, Krizhevsky and Wang, 2011): their recipe and score."""

import numpy as np

from capsules_np._arrays import Array
from capsules_np.papers.entry import Entry, Settings, Task
from capsules_np.papers.transforming.model import (
    IN_USE,
    UNIT,
    TransformingAutoencoder,
    active,
    r_squared,
)


def _random_shifts(x: Array, labels: Array, rng: np.random.Generator) -> Array:
    return rng.integers(-UNIT, UNIT + 1, (len(x), 2))


def _median_r_squared(found: Array, labels: Array) -> float:
    """0 if no capsule is in use."""
    used = active(found, IN_USE)
    return float(np.median(r_squared(found)[used])) if len(used) else 0.0


TRANSFORMING = Entry(
    TransformingAutoencoder,
    Settings(epochs=30, batch_size=128, learning_rate=4e-3, shift=0, shard_size=64),
    Task("median R²", _median_r_squared, _random_shifts, key="r_squared"),
    sizes={
        "capsules": 30,
        "recognition": 8,
        "generation": 24,
        "shared": (256, 256),
        "free_presence": True,
        "copies": 2,
        "ink_weight": 5e-4,
    },
)
