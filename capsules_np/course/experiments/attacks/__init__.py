"""Do capsules resist small changes that are chosen to fool them?"""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from capsules_np._arrays import Array
from capsules_np.course.experiments.common import Linear, accuracy_of, held_out_digits
from capsules_np.course.experiments.fgsm import attack
from capsules_np.course.experiments.runs import DIGIT_STEPS, FRESH_SEEDS, on_digits, runs_of
from capsules_np.training.checkpoint import load_bundled

MODELS = ("em", "small", "cnn")
EPSILONS = (10, 25, 50, 75)  # in 255ths
ROUNDS = 10
SEEDS, RATES_FROM = FRESH_SEEDS, ("digits",)
RUNS = runs_of(MODELS, ("hardened cnn", "linear"), DIGIT_STEPS)


@cache
def made_for(source: str, tests: int, epsilon: float) -> Array:
    """The iterated attack on a bundled model, to try on others."""
    x, labels = held_out_digits(tests)
    targets = np.eye(10, dtype=x.dtype)[labels]
    return attack(load_bundled(source), x, targets, epsilon=epsilon, rounds=ROUNDS)


def measure(
    trained: Any, *, tests: int, epsilons: Sequence[int], sources: Sequence[str] = MODELS
) -> dict[str, list[float]]:
    """For each kind of attack, the accuracy at ε = 0 and at each of the others."""
    x, labels = held_out_digits(tests)
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), x.shape)
    clean, curves = accuracy_of(trained, x, labels), dict[str, list[float]]()
    for epsilon in (k / 255 for k in epsilons):
        fool = partial(attack, trained, x, np.eye(10, dtype=x.dtype)[labels], epsilon=epsilon)
        images = {"noise": np.clip(x + epsilon * signs, 0, 1)}
        if not isinstance(trained, Linear):
            images["FGSM, training loss"] = fool(loss="training")
        images |= {"FGSM": fool(), "iterated": fool(rounds=ROUNDS)}
        images |= {f"from {source}": made_for(source, tests, epsilon) for source in sources}
        for kind, moved in images.items():
            curves.setdefault(kind, [clean]).append(accuracy_of(trained, moved, labels))
    # An attack transfers best to a model of its own kind, so every model meets its worst source.
    return curves | {"transferred": min((curves[f"from {s}"] for s in sources), key=sum)}


def run(*, model: str, steps: int, seed: int) -> dict[str, Any]:
    trained, curve = on_digits(model, steps, seed)
    curves = measure(trained, tests=500, epsilons=EPSILONS)
    means = {f"mean under {kind}": float(np.mean(right[1:])) for kind, right in curves.items()}
    return {**curves, **means, "validation": curve}
