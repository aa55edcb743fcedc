"""The dumb baseline, which knows nothing of parts, wholes or even neighbouring pixels."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.dataset import Split

RIDGE = 10.0  # keeps the fit steady when there are fewer images than pixels


def _with_a_one(x: Array) -> Array:
    return np.c_[x.reshape(len(x), -1), np.ones(len(x))]


@dataclass(frozen=True)
class Linear:
    """A weight for each pixel and class, fitted to one-hot labels by ridge regression."""

    w: Array

    @classmethod
    def fitted_to(cls, train: Split) -> "Linear":
        X, T = _with_a_one(train.pixels()), np.eye(train.labels.max() + 1)[train.labels]
        return cls(np.linalg.solve(X.T @ X + RIDGE * np.eye(X.shape[1]), X.T @ T))

    def predict(self, x: Array) -> Array:
        return _with_a_one(x) @ self.w
