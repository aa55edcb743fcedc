"""Do capsules resist adversarial examples: small changes that are chosen to fool them?"""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from capsules_np._arrays import Array
from capsules_np.course.experiments.common import Linear, accuracy_of, held_out_digits
from capsules_np.course.experiments.fgsm import attack
from capsules_np.course.experiments.runs import DIGIT_STEPS, FRESH_SEEDS, runs_of, trained_on_digits
from capsules_np.datasets.bundled import bundled_folder
from capsules_np.training.checkpoint import load_bundled, load_checkpoint

MODELS = ("em", "small", "cnn")
EPSILONS = (10, 25, 50, 75)  # the most that a pixel may change, out of 255
ROUNDS = 10
SEEDS, RATES_FROM = FRESH_SEEDS, ("digits",)
RUNS = runs_of(MODELS, ("hardened cnn", "linear"), DIGIT_STEPS)


@cache
def transfer_attack(source: str, tests: int, epsilon: float) -> Array:
    """Adversarial examples made against a stored model, to try on other models."""
    x, labels = held_out_digits(tests)
    targets = np.eye(10, dtype=x.dtype)[labels]
    # The bundled `em` is wider than the one that is compared, so its source is a file of its own.
    narrow_em = bundled_folder() / "experiment_attacks_em.npz"
    trained = load_checkpoint(narrow_em) if source == "em" else load_bundled(source)
    return attack(trained, x, targets, epsilon=epsilon, rounds=ROUNDS)


def measure(
    trained: Any, *, tests: int, epsilons: Sequence[int], sources: Sequence[str] = MODELS
) -> dict[str, list[float]]:
    """For each kind of attack, the accuracy at ε = 0 and at each of the others."""
    x, labels = held_out_digits(tests)
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), x.shape)
    clean, curves = accuracy_of(trained, x, labels), dict[str, list[float]]()
    for epsilon in (k / 255 for k in epsilons):
        attack_with = partial(
            attack, trained, x, np.eye(10, dtype=x.dtype)[labels], epsilon=epsilon
        )
        images = {"noise": np.clip(x + epsilon * signs, 0, 1)}
        if not isinstance(trained, Linear):
            images["FGSM, training loss"] = attack_with(loss="training")
        images |= {"FGSM": attack_with(), "iterated": attack_with(rounds=ROUNDS)}
        images |= {f"from {source}": transfer_attack(source, tests, epsilon) for source in sources}
        for kind, attacked in images.items():
            curves.setdefault(kind, [clean]).append(accuracy_of(trained, attacked, labels))
    # An attack transfers best to a model of the same kind as its source. To be fair to all, we
    # report each model's accuracy under the source that harms it most.
    return curves | {"transferred": min((curves[f"from {s}"] for s in sources), key=sum)}


def run(*, model: str, steps: int, seed: int) -> dict[str, Any]:
    trained, curve = trained_on_digits(model, steps, seed)
    curves = measure(trained, tests=500, epsilons=EPSILONS)
    means = {
        f"mean under {kind}": float(np.mean(accuracies[1:])) for kind, accuracies in curves.items()
    }
    return {**curves, **means, "validation": curve}
