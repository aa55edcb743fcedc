"""The search for a learning rate. It is the same for every model, and uses validation data."""

from capsules_np.course.experiments import overlap, picasso
from capsules_np.course.experiments.common import COMPARED_MODELS, accuracy_of, digits
from capsules_np.course.experiments.few_examples import PER_CLASS, subset
from capsules_np.course.experiments.runs import TUNED, rates_to_try, start

SEEDS = (0, 1, 2)
MODELS = (*COMPARED_MODELS, "geometric", "turned cnn")
SEARCHED = {**dict.fromkeys(("faces", *PER_CLASS), MODELS), "digits": TUNED, "pairs": MODELS}
RUNS = [
    {"model": model, "data": data, "rate": rate, "steps": 400}
    for data, models in SEARCHED.items()
    for model in models
    for rate in rates_to_try(model)
]


def run(*, model: str, data: str, rate: float, steps: int, seed: int) -> dict[str, float]:
    if data == "pairs":
        trained = overlap.start(model, steps=steps, seed=seed, rate=rate).finish()
        return {data: overlap.validation_score(trained, 2000)}
    train, validation = picasso.data_for(model, seed) if data == "faces" else digits()[:2]
    if data in PER_CLASS:  # The best rate for all of MNIST may not be the best for a few examples.
        train = subset(train, PER_CLASS[data], seed)
    trained = start(model, train, steps=steps, seed=seed, rate=rate).finish()
    return {data: accuracy_of(trained, validation.pixels(), validation.labels)}
