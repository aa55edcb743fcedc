"""Do built-in coordinate frames help, on faces and on few examples?

`geometric` is compared with two baselines: a CNN that is trained on upright images, and one that is
trained on rotated images.
"""

from typing import Any

from capsules_np.course.experiments import few_examples, picasso
from capsules_np.course.experiments.common import accuracy_of, at_any_angle, digits, held_out_digits
from capsules_np.course.experiments.runs import FRESH_SEEDS, best_rate, train_with_curve

MODELS = ("geometric", "cnn", "turned cnn")
STEPS = {"faces": 2 * picasso.STEPS} | dict.fromkeys(few_examples.PER_CLASS, 2 * few_examples.STEPS)
SEEDS, RATES_FROM = FRESH_SEEDS, tuple(STEPS)
RUNS = [{"model": m, "data": data, "steps": steps} for data, steps in STEPS.items() for m in MODELS]


def on_faces(trained: Any, tests: int = 500) -> dict[str, float]:
    """All that `picasso` measures, and the same again with each picture at any angle."""
    images = picasso.held_out(tests)
    rotated = picasso.measure(trained, {kind: at_any_angle(x) for kind, x in images.items()})
    return picasso.measure(trained, images) | {f"{k}, any angle": v for k, v in rotated.items()}


def on_digits(trained: Any, tests: int = 2000) -> dict[str, float]:
    x, labels = held_out_digits(tests)
    return {
        "accuracy": accuracy_of(trained, x, labels),
        "accuracy, any angle": accuracy_of(trained, at_any_angle(x), labels),
    }


def run(*, model: str, data: str, steps: int, seed: int) -> dict[str, Any]:
    if data == "faces":
        train, validation = picasso.data_for(model, seed)
    else:
        train = few_examples.subset(digits()[0], few_examples.PER_CLASS[data], seed)
        validation = digits()[1].take(slice(500))
    trained, curve = train_with_curve(
        model, train, validation, steps=steps, seed=seed, rate=best_rate(model, data)
    )
    return {**(on_faces if data == "faces" else on_digits)(trained), "validation": curve}
