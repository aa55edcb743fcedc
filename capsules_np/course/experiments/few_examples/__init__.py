"""Do capsules need less data?"""

from typing import Any

import numpy as np

from capsules_np.course.experiments.common import COMPARED_MODELS, accuracy_of, digits
from capsules_np.course.experiments.runs import best_rate, runs_of, train_with_curve
from capsules_np.datasets.split import Split

SIZES, STEPS = (10, 100), 300
PER_CLASS = {f"{size} a class": size for size in SIZES}  # by each dataset's name in the records
RATES_FROM = tuple(PER_CLASS)
# The gain is small, so it needs many seeds. None of them was used to choose a learning rate.
SEEDS = tuple(range(5, 20))
RUNS = [
    run | {"per_class": size}
    for size in SIZES
    for run in runs_of(COMPARED_MODELS, ("better-fed cnn", "linear"), STEPS)
]


def subset(train: Split, per_class: int, seed: int) -> Split:
    """Choose `per_class` examples of each digit. One seed gives every model the same examples."""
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
    few, validation = subset(train, per_class, seed), validation.take(slice(tests // 10))
    trained, curve = train_with_curve(model, few, validation, steps=steps, seed=seed, rate=rate)
    test = test.take(slice(tests))
    return {"accuracy": accuracy_of(trained, test.pixels(), test.labels), "validation": curve}
