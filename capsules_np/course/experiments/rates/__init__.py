"""The same search for each rival's learning rate, judged on validation data."""

from capsules_np.course.experiments import few_examples, overlap, picasso
from capsules_np.course.experiments.common import RIVALS, accuracy_of, digits
from capsules_np.course.experiments.runs import TUNED, rates_to_try, start

SEEDS = (0, 1, 2)
FEW = few_examples.NAMED
FOUR = (*RIVALS, "geometric", "turned cnn")
SEARCHED = {**dict.fromkeys(("faces", *FEW), FOUR), "digits": TUNED, "pairs": FOUR}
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
    train, held = picasso.data_for(model, seed) if data == "faces" else digits()[:2]
    if data in FEW:  # the rate that suits all the digits need not suit a few
        train = few_examples.subset(train, FEW[data], seed)
    trained = start(model, train, steps=steps, seed=seed, rate=rate).finish()
    return {data: accuracy_of(trained, held.pixels(), held.labels)}
