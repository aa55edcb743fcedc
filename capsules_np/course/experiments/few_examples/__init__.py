"""Do capsules need less data?"""

from typing import Any

import numpy as np

from capsules_np.course.experiments.common import RIVALS, accuracy_of, digits
from capsules_np.course.experiments.runs import best_rate, learn, runs_of
from capsules_np.datasets.split import Split

SIZES, STEPS = (10, 100), 300
NAMED = {f"{size} a class": size for size in SIZES}
RATES_FROM = tuple(NAMED)
SEEDS = tuple(range(5, 20))  # many, as the gain is small, and none that chose the rates
RUNS = [
    run | {"per_class": size}
    for size in SIZES
    for run in runs_of(RIVALS, ("better-fed cnn", "linear"), STEPS)
]


def subset(train: Split, per_class: int, seed: int) -> Split:
    """The same examples for every model."""
    order = np.random.default_rng(seed).permutation(len(train))
    return train.take(
        np.concatenate([order[train.labels[order] == k][:per_class] for k in range(10)])
    )


def run(
    *, model: str, per_class: int, steps: int, seed: int, tests: int = 10_000
) -> dict[str, Any]:
    rate = best_rate(model, f"{per_class} a class")
    if model == "better-fed cnn":  # the positive control
        per_class *= 2
    train, validation, test = digits()
    few, held = subset(train, per_class, seed), validation.take(slice(tests // 10))
    trained, curve = learn(model, few, held, steps=steps, seed=seed, rate=rate)
    test = test.take(slice(tests))
    return {"accuracy": accuracy_of(trained, test.pixels(), test.labels), "validation": curve}
