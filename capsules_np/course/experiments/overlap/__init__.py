"""Do capsules separate two digits that are written on top of each other?"""

from functools import cache
from typing import Any

import numpy as np

from capsules_np._arrays import Array
from capsules_np.course.experiments.common import RIVALS, Linear, digits, short_run
from capsules_np.course.experiments.overlap.losses import TwoDigitLoss, TwoPoseLoss, decode_both
from capsules_np.course.experiments.overlap.pairs import SHIFT, named, overlaid, pairs
from capsules_np.course.experiments.runs import (
    BATCH,
    CHANGES,
    FRESH_SEEDS,
    Learned,
    best_rate,
    followed,
    runs_of,
)
from capsules_np.datasets.split import Split
from capsules_np.papers.catalogue import build_model
from capsules_np.training.checkpoint import Checkpoint
from capsules_np.training.run import Run

STEPS = 4000
SEEDS, RATES_FROM = FRESH_SEEDS, ("pairs",)
RUNS = runs_of(RIVALS, ("better-fed cnn", "linear", "geometric", "turned cnn"), STEPS)
LOSSES: dict[str, Any] = {"small": TwoDigitLoss, "geometric": TwoPoseLoss}


def start(rival: str, *, steps: int, seed: int, rate: float) -> Run:
    """Every rival sees the same pairs, made afresh from the training digits for each step."""
    name, changes = rival.split()[-1], dict(CHANGES.get(rival, {}))
    degrees, side = changes.pop("rotation", 0), 28 + 2 * SHIFT
    model = build_model(name, (side, side, 1), 10, **changes)

    def batch_at(step: int) -> tuple[Array, Array]:
        rng = np.random.default_rng([seed, step])
        apart, labels = pairs(digits()[0], BATCH, rng, degrees=degrees)
        targets = np.eye(10, dtype=np.float32)[labels]
        return (apart, targets) if name in LOSSES else (overlaid(apart), targets.sum(axis=1))

    run = short_run(
        name, digits()[0], steps=steps, seed=seed, rate=rate, model=model, batch_at=batch_at
    )
    if name in LOSSES:
        run.objective = LOSSES[name](model)
    return run


def validation_score(trained: Any, n: int = 1000) -> float:
    apart, labels = pairs(digits()[1], n, np.random.default_rng(0))
    return float(named(trained.predict(overlaid(apart)), labels).mean())


@cache
def on_pairs(rival: str, steps: int, seed: int) -> Learned:
    if rival == "better-fed cnn":  # the positive control: twice the pairs is twice the steps
        return on_pairs("cnn", 2 * steps, seed)
    if rival == "linear":  # each picture comes twice, once with each of its labels
        apart, labels = pairs(digits()[0], 20_000, np.random.default_rng(seed))
        twice = Split(np.repeat(overlaid(apart), 2, axis=0), labels.ravel(), (0, 1))
        return Linear.fitted_to(twice), []
    run = start(rival, steps=steps, seed=seed, rate=best_rate(rival, "pairs"))
    return followed(run, validation_score)


def separated(trained: Checkpoint, x: Array) -> tuple[Array, Array]:
    """The two longest capsules' classes (n, 2), and their drawings (n, 2, height, width)."""
    model: Any = trained.model
    v, _ = model.forward(trained.params, x)
    best = np.argsort(-np.linalg.norm(v, axis=2))[:, :2]
    x_hat, _ = decode_both(trained.params, v, np.eye(10)[best])
    return best, x_hat.reshape(len(x), 2, *x.shape[1:3])


def held_out_pairs(n: int = 5000, *, degrees: float = 0) -> tuple[Array, Array]:
    """The first n of the same 5,000 pairs of test digits."""
    apart, labels = pairs(digits()[2], 5000, np.random.default_rng(0), degrees=degrees)
    return apart[:n], labels[:n]


def measure(trained: Any, tests: int = 5000) -> dict[str, float]:
    """The share of digits named: in all pairs, in the fifth that share most ink, and if turned."""
    apart, labels = held_out_pairs(tests)
    found = named(trained.predict(overlaid(apart)), labels)
    shared = apart.min(axis=3).sum(axis=(1, 2)) / apart.max(axis=3).sum(axis=(1, 2))
    turned, labels = held_out_pairs(tests, degrees=180)
    return {
        "accuracy": float(found.mean()),
        "both right": float(found.all(axis=1).mean()),
        "most overlapped": float(found[shared >= np.quantile(shared, 0.8)].mean()),
        "any angle": float(named(trained.predict(overlaid(turned)), labels).mean()),
    }


def run(*, model: str, steps: int, seed: int) -> dict[str, Any]:
    trained, curve = on_pairs(model, steps, seed)
    results: dict[str, Any] = {**measure(trained), "validation": curve}
    if (model, steps, seed) == ("small", 2 * STEPS, SEEDS[0]):  # a picture for the lesson
        best, drawings = separated(trained, overlaid(held_out_pairs(8)[0]))
        results["read as"] = best.ravel().tolist()
        results["drawings"] = "".join(map(str, np.rint(9 * drawings).astype(int).ravel()))
    return results
