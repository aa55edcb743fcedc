"""Transforming auto-encoders (Hinton, Krizhevsky and Wang, 2011): their recipe and score."""

import numpy as np

from capsules_np._arrays import Array
from capsules_np.papers.entry import Entry, Settings
from capsules_np.papers.tasks import Unsupervised
from capsules_np.papers.transforming.model import (
    UNIT,
    TransformingAutoencoder,
    active,
    r_squared,
)


class InferringShifts(Unsupervised):
    metric, key = "median R²", "r_squared"

    def targets(self, x: Array, labels: Array, classes: int, rng: np.random.Generator) -> Array:
        """A random shift for each image, in pixels."""
        return rng.integers(-UNIT, UNIT + 1, (len(x), 2))

    def score(self, predictions: Array, labels: Array) -> float:
        """The median over the capsules that are in use, or 0 if none is."""
        used = active(predictions)
        return float(np.median(r_squared(predictions)[used])) if len(used) else 0.0

    def show(self, score: float) -> str:
        return f"{score:.3f}"


TRANSFORMING = Entry(
    TransformingAutoencoder,
    Settings(epochs=30, batch_size=128, learning_rate=4e-3, shift=0, shard_size=64),
    InferringShifts(),
)
