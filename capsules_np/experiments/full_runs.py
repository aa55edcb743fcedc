"""Training for a verdict: the same batches and tuning for every rival, and a validation curve.

A rival is a model's name, perhaps after a word for how it is trained, as in "lax cnn".
"""

from typing import Any

from capsules_np.datasets.dataset import Split
from capsules_np.experiments.baseline import Linear
from capsules_np.experiments.records import recorded
from capsules_np.experiments.rivals import accuracy_of, short_run

RATES = (2e-3, 4e-3, 8e-3, 1.6e-2)  # what `rates` tries
CHECKS = 10  # points on a validation curve

Learned = tuple[Any, list[float]]  # something that can `predict`, and its validation curve


def runs_of(rivals: tuple[str, ...], controls: tuple[str, ...], steps: int) -> list[dict[str, Any]]:
    """Each rival for `steps`, and for twice as many. A control needs only the first."""
    lengths = {steps: rivals + controls, 2 * steps: rivals}
    return [{"model": m, "steps": length} for length, names in lengths.items() for m in names]


def best_rate(rival: str, data: str) -> float:
    """The best that the `rates` experiment found on that `data`. Ties go lower."""
    if rival == "linear":  # which is solved for, and takes no steps
        return 0
    name = rival.split()[-1]
    scores = {rate: recorded("rates", data, model=name, rate=rate).mean() for rate in RATES}
    return max(RATES, key=lambda rate: round(scores[rate], 4))  # the records have four decimals


def learn(rival: str, train: Split, held: Split, *, steps: int, seed: int, rate: float) -> Learned:
    """Train, and score the `held` images at each tenth of the run."""
    if rival == "linear":
        return Linear.fitted_to(train), []
    run = short_run(rival.split()[-1], train, steps=steps, seed=seed, rate=rate)
    due = {steps * k // CHECKS for k in range(1, CHECKS + 1)}
    curve = [
        accuracy_of(run.latest, held.pixels(), held.labels)
        for step, _ in enumerate(run.steps(map), start=1)
        if step in due
    ]
    return run.latest, curve
