"""Training for a fair comparison: every model gets the same batches and the same tuning.

The records in data/ name each model by a label. Its last word is a model in the catalogue, and the
word before that, if there is one, says how the model was trained.

    turned cnn          data augmentation, by rotations through any angle
    unrouted small      an ablation: one routing iteration, so the couplings stay uniform
    decoderless small   an ablation: no reconstruction loss
    linear              the simplest baseline: ridge regression on the pixels

The other labels are for positive controls. Each makes a change whose effect is known, so an
experiment that does not detect the effect is not sensitive enough to give a verdict.

    stretched cnn       data augmentation, by rotations of up to 60° and scalings of up to 40%
    hardened cnn        adversarial training
    better-fed cnn      twice the training data
    underfed small      a quarter of the training data
    lax cnn             taught to accept faces whose parts are in the wrong positions
    warned cnn          taught to reject faces whose parts have the wrong sizes or angles
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from capsules_np.course.experiments.common import RIGID, Linear, accuracy_of, digits, short_run
from capsules_np.course.experiments.fgsm import AdversarialTraining
from capsules_np.course.experiments.records import recorded
from capsules_np.datasets.split import Split
from capsules_np.papers.catalogue import CATALOGUE
from capsules_np.training.run import Run

# One step of an experiment is this many images. The batch size of `em` is 32, so it makes two
# updates for each step.
BATCH = 64
CURVE_POINTS = 10  # points on a validation curve
DIGIT_STEPS = 1200  # Twice this is nearly the three epochs of a default run.
RIGID_RATE = 3e-3  # the usual learning rate of `geometric` at one scale
# These seeds were not used to choose a learning rate, or to train the bundled weights.
FRESH_SEEDS = (5, 6, 7, 8, 9)

# These models have their own search for a learning rate. A positive control uses the rate of the
# model that it is made from.
TUNED = ("small", "cnn", "em", "geometric", "turned cnn", "unrouted small", "decoderless small")
CHANGES: dict[str, dict[str, Any]] = {
    "geometric": RIGID | {"strays": 0.0},  # so that it sees the same images as the others
    # The counterpart of `geometric`, which is invariant to rotation by construction.
    "turned cnn": {"rotation": 180},
    "stretched cnn": {"rotation": 60, "scale": 0.4},
    "unrouted small": {"iterations": 1},
    "decoderless small": {"reconstruction_weight": 0},
}

TrainedWithCurve = tuple[Any, list[float]]  # something that can `predict`, and its validation curve


def runs_of(models: tuple[str, ...], controls: tuple[str, ...], steps: int) -> list[dict[str, Any]]:
    """The settings of each run. A model runs for `steps` and for twice as many; a control once."""
    lengths = {steps: models + controls, 2 * steps: models}
    return [{"model": m, "steps": length} for length, names in lengths.items() for m in names]


def rates_to_try(model_label: str) -> list[float]:
    name = model_label.split()[-1]
    usual = RIGID_RATE if name == "geometric" else CATALOGUE[name].recipe.learning_rate
    return [usual * factor for factor in (0.25, 0.5, 1, 2)]


def best_rate(model_label: str, data: str) -> float:
    """The best learning rate that the `rates` experiment found on `data`. The lower wins a tie."""
    if model_label == "linear":  # It is fitted in closed form, so it has no learning rate.
        return 0
    name = model_label if model_label in TUNED else model_label.split()[-1]
    # The records have four decimals, so a smaller difference counts as a tie.
    return max(
        rates_to_try(name),
        key=lambda rate: round(recorded("rates", data, model=name, rate=rate).mean(), 4),
    )


def start(model_label: str, train: Split, *, steps: int, seed: int, rate: float) -> Run:
    """A run of the labelled model that has not yet taken a step."""
    name = model_label.split()[-1]
    changes: dict[str, Any] = {"rotation": 0, "scale": 0} | CHANGES.get(model_label, {})
    steps *= BATCH // CATALOGUE[name].recipe.batch_size
    run = short_run(name, train, steps=steps, seed=seed, rate=rate, **changes)
    if model_label == "hardened cnn":
        run.objective = AdversarialTraining(run.latest.model)
    return run


def finish_with_curve(run: Run, score: Callable[[Any], float]) -> TrainedWithCurve:
    """Finish the run, and score the model at each tenth of it."""
    due = {run.total_steps * k // CURVE_POINTS for k in range(1, CURVE_POINTS + 1)}
    curve = [score(run.latest) for step, _ in enumerate(run.steps(map), start=1) if step in due]
    return run.latest, curve


def train_with_curve(
    model_label: str, train: Split, validation: Split, *, steps: int, seed: int, rate: float
) -> TrainedWithCurve:
    """Train the labelled model, and record its accuracy on `validation` as it trains."""
    if model_label == "linear":
        return Linear.fitted_to(train), []
    run = start(model_label, train, steps=steps, seed=seed, rate=rate)
    return finish_with_curve(
        run, lambda latest: accuracy_of(latest, validation.pixels(), validation.labels)
    )


@cache
def trained_on_digits(model_label: str, steps: int, seed: int) -> TrainedWithCurve:
    """Train on MNIST. The result is cached, as `views`, `attacks` and `ablation` share it."""
    train, validation, _ = digits()
    if model_label == "underfed small":
        train = train.take(slice(len(train) // 4))
    validation, rate = validation.take(slice(2000)), best_rate(model_label, "digits")
    return train_with_curve(model_label, train, validation, steps=steps, seed=seed, rate=rate)
