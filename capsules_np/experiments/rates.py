"""The same search for each rival's learning rate, judged on validation data."""

from capsules_np.experiments import few_examples, picasso
from capsules_np.experiments.full_runs import RATES
from capsules_np.experiments.rivals import RIVALS, accuracy_of, digits, short_run

SEEDS = (0, 1, 2)
FEW = {f"{size} a class": size for size in few_examples.SIZES}
DATA = ("faces", *FEW)
RUNS = [
    {"model": model, "data": data, "rate": rate, "steps": 400}
    for data in DATA
    for model in RIVALS
    for rate in RATES
]


def run(*, model: str, data: str, rate: float, steps: int, seed: int) -> dict[str, float]:
    if data in FEW:  # the rate that suits all the digits need not suit a few
        train, held = few_examples.subset(digits()[0], FEW[data], seed), digits()[1]
    else:
        train, held = picasso.data_for(model, seed)
    trained = short_run(model, train, steps=steps, seed=seed, rate=rate).finish()
    return {data: accuracy_of(trained, held.pixels(), held.labels)}
