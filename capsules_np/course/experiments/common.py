"""What the experiments share: MNIST's three splits, a linear baseline, and a short run."""

from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.augment import rotations, transform
from capsules_np.datasets.dataset import Dataset
from capsules_np.datasets.load import load_dataset
from capsules_np.datasets.split import Split, split_validation
from capsules_np.papers.catalogue import CATALOGUE, build_model
from capsules_np.papers.geometric.model import ONE_SCALE
from capsules_np.papers.tasks import accuracy
from capsules_np.training.batches import BatchAt, batches
from capsules_np.training.run import Run
from capsules_np.training.start import start_run

COMPARED_MODELS = ("small", "cnn")  # the default capsule network, and its baseline
# The experiments train `geometric` at one scale, with rigid votes, and with these sizes.
RIGID = ONE_SCALE | {"patch_size": 11, "spacing": 1.75, "hidden": (384, 384, 384), "parts": 96}
RIGID |= {"lam": 3.0, "pose_weight": 0.3}
# So that the models are compared on equal terms, whatever else their own recipes have.
SAME_FOR_ALL = {"shift": 1, "elastic": 0.0, "beta2": 0.999, "weight_decay": 0.0}


@cache
def digits() -> tuple[Split, Split, Split]:
    """MNIST, as (training, validation, test)."""
    mnist = load_dataset()
    return *split_validation(mnist.train), mnist.test


def held_out_digits(n: int) -> tuple[Array, Array]:
    """n test digits and their labels, evenly spaced, as the set's first half is the harder."""
    chosen = digits()[2].take(slice(None, None, len(digits()[2]) // n)).take(slice(n))
    return chosen.pixels(), chosen.labels


def at_any_angle(x: Array) -> Array:
    """Rotate each image by a random angle. Every call uses the same angles."""
    return transform(x, rotations(np.random.default_rng(0).uniform(-180, 180, len(x))))


def accuracy_of(trained: Any, x: Array, labels: Array) -> float:
    return accuracy(trained.predict(x), labels)


def short_run(
    name: str,
    train: Split,
    *,
    steps: int,
    seed: int,
    rate: float | None = None,
    model: Any = None,
    batch_at: BatchAt | None = None,
    **changes: Any,
) -> Run:
    """The named recipe for so many steps. Every model gets plain Adam, and shifts of a pixel.

    The `changes` are to the model, or to the recipe's `rotation` and `scale`.
    """
    recipe, classes = CATALOGUE[name].recipe, int(train.labels.max()) + 1
    given = asdict(recipe) | SAME_FOR_ALL | {"seed": seed, "validation": False}
    given["learning_rate"] = rate or recipe.learning_rate
    given |= {key: changes.pop(key) for key in ("rotation", "scale") if key in changes}
    model = model or build_model(name, train.images.shape[1:], classes, **changes)
    run = start_run(model, Dataset(train, train, tuple(map(str, range(classes)))), given)
    run.total_steps = steps
    run.batch_at = batch_at or batches(train, classes, run.latest.settings, run.task)
    return run


RIDGE = 10.0  # The L2 penalty, which keeps the fit stable when there are fewer images than pixels.


def _design_matrix(x: Array) -> Array:
    """Flatten each image, and append a 1, whose weight is the bias."""
    return np.c_[x.reshape(len(x), -1), np.ones(len(x))]


@dataclass(frozen=True)
class Linear:
    """A weight for each pixel and class, fitted to one-hot labels by ridge regression."""

    w: Array

    @classmethod
    def fitted_to(cls, train: Split) -> "Linear":
        X, T = _design_matrix(train.pixels()), np.eye(train.labels.max() + 1)[train.labels]
        return cls(np.linalg.solve(X.T @ X + RIDGE * np.eye(X.shape[1]), X.T @ T))

    def predict(self, x: Array) -> Array:
        return _design_matrix(x) @ self.w
