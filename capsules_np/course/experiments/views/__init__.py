"""Do capsules recognise digits at angles, sizes and slants that they never saw?"""

from typing import Any

import numpy as np

from capsules_np._arrays import Array, pieces
from capsules_np.course.experiments.common import Linear, accuracy_of, at_any_angle, held_out_digits
from capsules_np.course.experiments.runs import DIGIT_STEPS, FRESH_SEEDS, on_digits, runs_of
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


def changed(x: Array, kind: str, amount: float) -> Array:
    """Every other image is turned or slanted the opposite way."""
    signed = amount * (-1.0) ** np.arange(len(x))
    if kind == "rotation":
        return transform(x, rotations(signed))
    if kind == "scale":
        return transform(x, np.tile(amount * np.eye(2), (len(x), 1, 1)))
    return transform(x, np.eye(2) + signed[:, None, None] * np.eye(2, k=1))


def description(trained: Checkpoint, x: Array, labels: Array) -> Array:
    """The true class's capsule or pose; for the CNN, its last hidden layer."""
    model: Any = trained.model
    y, cache = model.forward(trained.params, x)
    if hasattr(cache, "dense"):
        return cache.dense.dense[-1].x
    poses = y[0] if isinstance(y, tuple) else y
    return poses[np.arange(len(x)), labels].reshape(len(x), -1)


def readable(features: Array, angles: Array, labels: Array) -> float:
    """R² of the angle, read by a linear map for each class, from 16 numbers.

    Longer features are cut to their 16 principal components. Half the images fit, and half test.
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
    right = {
        (kind, amount): accuracy_of(trained, changed(x, kind, amount), labels)
        for kind, amounts in AMOUNTS.items()
        for amount in amounts
        if amount != UNCHANGED[kind]
    }
    return {
        **{kind: [right.get((kind, a), ordinary) for a in AMOUNTS[kind]] for kind in AMOUNTS},
        "ordinary": ordinary,
        "changed": float(np.mean(list(right.values()))),
        "any angle": accuracy_of(trained, at_any_angle(x), labels),
    }


def angle_read_from(trained: Checkpoint | Linear, x: Array, labels: Array) -> float:
    """`readable`, on digits turned by up to 45°. The baseline has only its pixels."""
    angles = np.random.default_rng(0).uniform(-45, 45, len(x))
    turned = transform(x, rotations(angles))
    if isinstance(trained, Linear):
        return readable(turned.reshape(len(x), -1), angles, labels)
    features = [description(trained, turned[rows], labels[rows]) for rows in pieces(len(x), 50)]
    return readable(np.concatenate(features), angles, labels)


def run(*, model: str, steps: int, seed: int) -> dict[str, Any]:
    (trained, curve), (x, labels) = on_digits(model, steps, seed), held_out_digits(2000)
    results = measure(trained, x, labels) | {"validation": curve}
    if model != "geometric":  # which gives its angle outright
        results["angle"] = angle_read_from(trained, x, labels)
    return results
