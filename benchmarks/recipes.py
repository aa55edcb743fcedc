"""Compare recipes for one model, on paired seeds and 10,000 held-out training digits.

python benchmarks/recipes.py em --limit 12500 --epochs 10 "" "shift=1 elastic=0.7"

Each recipe is a list of changes to the model's own. A count of mistakes is too coarse for a small
gain, so the margin loss is printed too. Both are also given for a running average of the weights.
"""

import argparse
from ast import literal_eval
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from capsules_np.datasets import load_dataset
from capsules_np.ops import margin_loss_forward
from capsules_np.papers.catalogue import CATALOGUE
from capsules_np.training.start import start_run
from capsules_np.training.threads import keep_freed_memory

HELD_OUT = 10_000
AVERAGED = 0.05  # the share of the run that the average remembers


def trial(name: str, given: dict, limit: int) -> str:
    mnist = load_dataset()
    train, held = mnist.train.take(slice(limit)), mnist.train.take(slice(-HELD_OUT, None))
    run = start_run(name, replace(mnist, train=train), given | {"validation": False})
    average, pull = run.latest.params, 1 / max(1, AVERAGED * run.total_steps)
    for _ in run.steps(map):
        average = {k: a + pull * (run.latest.params[k] - a) for k, a in average.items()}

    def scored(params: dict) -> str:
        scores = replace(run.latest, learner=replace(run.latest.learner, params=params)).scores(
            held
        )
        loss, _ = margin_loss_forward(scores, np.eye(10)[held.labels])
        return f"{np.sum(scores.argmax(axis=1) != held.labels)} wrong, loss {loss:.5f}"

    return f"{scored(run.latest.params)}; averaged, {scored(average)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", choices=["small", "em", "attention"])
    parser.add_argument("recipes", nargs="+")
    parser.add_argument("--limit", type=int, default=50_000, help="training digits, at most 50,000")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    args = parser.parse_args()
    keep_freed_memory()
    threadpool_limits(1)
    limit, rate = min(args.limit, 60_000 - HELD_OUT), CATALOGUE[args.model].recipe.learning_rate
    for recipe in args.recipes:
        changes = {k: literal_eval(v) for k, v in (word.split("=") for word in recipe.split())}
        for seed in args.seeds:
            # The digits are not all of MNIST, so the rate must be given or it would be lowered.
            given = {"epochs": args.epochs, "seed": seed, "learning_rate": rate} | changes
            print(
                f"{recipe or 'as it is'}, seed {seed}:", trial(args.model, given, limit), flush=True
            )


if __name__ == "__main__":
    main()
