"""Training for a verdict: the same batches and tuning for every rival, and a validation curve.

A rival is a model's name, perhaps after a word for how it is trained, as in "turned cnn".
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from capsules_np.course.experiments.common import Linear, accuracy_of, digits, short_run
from capsules_np.course.experiments.fgsm import Hardened
from capsules_np.course.experiments.records import recorded
from capsules_np.datasets.split import Split
from capsules_np.papers.catalogue import CATALOGUE
from capsules_np.training.run import Run

BATCH = 64  # a step here is this many images, so `em`, whose batch is 32, takes two
CHECKS = 10  # points on a validation curve
DIGIT_STEPS = 1200  # twice this is nearly the three epochs of a default run
FRESH_SEEDS = (5, 6, 7, 8, 9)  # none chose a learning rate, or made the bundled weights

# Any other rival is a positive control, and borrows the rate of its plain model.
TUNED = ("small", "cnn", "em", "geometric", "turned cnn", "unrouted small", "decoderless small")
CHANGES: dict[str, dict[str, Any]] = {
    "geometric": {"strays": 0.0},  # so that it sees the same images as the rest
    "turned cnn": {"rotation": 180},  # as indifferent to angle as `geometric` is built to be
    "stretched cnn": {"rotation": 60, "scale": 0.4},
    "unrouted small": {"iterations": 1},
    "decoderless small": {"reconstruction_weight": 0},
}

Learned = tuple[Any, list[float]]  # something that can `predict`, and its validation curve


def runs_of(rivals: tuple[str, ...], controls: tuple[str, ...], steps: int) -> list[dict[str, Any]]:
    """Each rival for `steps`, and for twice as many. A control needs only the first."""
    lengths = {steps: rivals + controls, 2 * steps: rivals}
    return [{"model": m, "steps": length} for length, names in lengths.items() for m in names]


def rates_to_try(rival: str) -> list[float]:
    usual = CATALOGUE[rival.split()[-1]].recipe.learning_rate
    return [usual * factor for factor in (0.25, 0.5, 1, 2)]


def best_rate(rival: str, data: str) -> float:
    """The best that the `rates` experiment found on that `data`. Ties go lower."""
    if rival == "linear":  # which is solved for, and takes no steps
        return 0
    name = rival if rival in TUNED else rival.split()[-1]
    return max(  # the records have four decimals
        rates_to_try(name),
        key=lambda rate: round(recorded("rates", data, model=name, rate=rate).mean(), 4),
    )


def start(rival: str, train: Split, *, steps: int, seed: int, rate: float) -> Run:
    name = rival.split()[-1]
    changes: dict[str, Any] = {"rotation": 0, "scale": 0} | CHANGES.get(rival, {})
    steps *= BATCH // CATALOGUE[name].recipe.batch_size
    run = short_run(name, train, steps=steps, seed=seed, rate=rate, **changes)
    if rival == "hardened cnn":
        run.objective = Hardened(run.latest.model)
    return run


def followed(run: Run, score: Callable[[Any], float]) -> Learned:
    """Finish the run, and score the model at each tenth of it."""
    due = {run.total_steps * k // CHECKS for k in range(1, CHECKS + 1)}
    curve = [score(run.latest) for step, _ in enumerate(run.steps(map), start=1) if step in due]
    return run.latest, curve


def learn(rival: str, train: Split, held: Split, *, steps: int, seed: int, rate: float) -> Learned:
    """Train, with a validation curve on the `held` images."""
    if rival == "linear":
        return Linear.fitted_to(train), []
    run = start(rival, train, steps=steps, seed=seed, rate=rate)
    return followed(run, lambda latest: accuracy_of(latest, held.pixels(), held.labels))


@cache
def on_digits(rival: str, steps: int, seed: int) -> Learned:
    """Trained on MNIST. New views, attacks and the ablation all measure these same models."""
    train, validation, _ = digits()
    if rival == "underfed small":
        train = train.take(slice(len(train) // 4))
    held, rate = validation.take(slice(2000)), best_rate(rival, "digits")
    return learn(rival, train, held, steps=steps, seed=seed, rate=rate)
