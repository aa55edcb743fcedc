"""Novel viewpoints: do capsules recognise digits at unseen rotations, scales and shears?"""

from typing import Any

import numpy as np

from capsules_np._arrays import Array, pieces
from capsules_np.course.experiments.common import Linear, accuracy_of, at_any_angle, held_out_digits
from capsules_np.course.experiments.runs import DIGIT_STEPS, FRESH_SEEDS, runs_of, trained_on_digits
from capsules_np.datasets.augment import rotations, transform
from capsules_np.training.checkpoint import Checkpoint

AMOUNTS: dict[str, list[float]] = {
    "rotation": [0, 15, 30, 45, 60],
    "scale": [0.6, 0.8, 1, 1.2, 1.4],
    "shear": [0, 0.25, 0.5, 0.75, 1],
}
UNCHANGED = {"rotation": 0, "scale": 1, "shear": 0}
MODELS = ("small", "em", "geometric", "cnn", "turned cnn")
SEEDS, RATES_FROM = FRESH_SEEDS, ("digits",)
RUNS = runs_of(MODELS, ("stretched cnn", "linear"), DIGIT_STEPS)


def transformed(x: Array, kind: str, amount: float) -> Array:
    """Rotate, scale or shear the images. Every second one is rotated or sheared the other way."""
    signed = amount * (-1.0) ** np.arange(len(x))
    if kind == "rotation":
        return transform(x, rotations(signed))
    if kind == "scale":
        return transform(x, np.tile(amount * np.eye(2), (len(x), 1, 1)))
    return transform(x, np.eye(2) + signed[:, None, None] * np.eye(2, k=1))


def representation(trained: Checkpoint, x: Array, labels: Array) -> Array:
    """The true class's capsule or pose; for the CNN, its last hidden layer."""
    model: Any = trained.model
    y, cache = model.forward(trained.params, x)
    if hasattr(cache, "dense"):
        return cache.dense.dense[-1].x
    poses = y[0] if isinstance(y, tuple) else y
    return poses[np.arange(len(x)), labels].reshape(len(x), -1)


def linear_probe(features: Array, angles: Array, labels: Array) -> float:
    """A linear probe: the R² with which a linear map for each class predicts the angle.

    So that every model has 16 numbers to offer, longer features are reduced to their first 16
    principal components. The map is fitted on half of the images, and tested on the rest.
    """
    errors = []
    for k in np.unique(labels):
        f, y = features[labels == k].astype(float), angles[labels == k]
        f -= f[::2].mean(axis=0)
        f = np.c_[f @ np.linalg.svd(f[::2], full_matrices=False)[2][:16].T, np.ones(len(f))]
        errors.append(f[1::2] @ np.linalg.lstsq(f[::2], y[::2], rcond=None)[0] - y[1::2])
    return float(1 - np.mean(np.concatenate(errors) ** 2) / angles.var())


def measure(trained: Any, x: Array, labels: Array) -> dict[str, Any]:
    """The accuracy as the digits are, at each amount of change, and over all twelve changes."""
    ordinary = accuracy_of(trained, x, labels)
    accuracies = {
        (kind, amount): accuracy_of(trained, transformed(x, kind, amount), labels)
        for kind, amounts in AMOUNTS.items()
        for amount in amounts
        if amount != UNCHANGED[kind]
    }
    return {
        **{kind: [accuracies.get((kind, a), ordinary) for a in AMOUNTS[kind]] for kind in AMOUNTS},
        "ordinary": ordinary,
        "changed": float(np.mean(list(accuracies.values()))),
        "any angle": accuracy_of(trained, at_any_angle(x), labels),
    }


def probe_for_angle(trained: Checkpoint | Linear, x: Array, labels: Array) -> float:
    """`linear_probe`, on digits rotated by up to 45°. The linear baseline offers its pixels."""
    angles = np.random.default_rng(0).uniform(-45, 45, len(x))
    rotated = transform(x, rotations(angles))
    if isinstance(trained, Linear):
        return linear_probe(rotated.reshape(len(x), -1), angles, labels)
    features = [representation(trained, rotated[rows], labels[rows]) for rows in pieces(len(x), 50)]
    return linear_probe(np.concatenate(features), angles, labels)


def run(*, model: str, steps: int, seed: int) -> dict[str, Any]:
    (trained, curve), (x, labels) = trained_on_digits(model, steps, seed), held_out_digits(2000)
    results = measure(trained, x, labels) | {"validation": curve}
    if model != "geometric":  # `geometric` outputs an angle, so it needs no probe.
        results["angle"] = probe_for_angle(trained, x, labels)
    return results
