"""Run the experiments on the claims made for capsules, and record them in data/.

python benchmarks/experiments.py [NAME...] [--again] [--threads N]

A run that is already recorded with the same settings is skipped, so it is safe to stop this.
"""

import argparse
import json
from importlib import import_module

import numpy as np

from capsules_np._files import atomic_write
from capsules_np.experiments.records import EXPERIMENTS, record_path
from capsules_np.papers.catalogue import CATALOGUE
from capsules_np.training.allocator import keep_freed_memory
from capsules_np.training.threads import Map, workers

SEEDS = (0, 1, 2)
AT_SEARCHED_RATES = ("rates", "picasso", "few_examples")  # the rest use each recipe's rate


def rounded(results: dict) -> dict:
    return {k: v if isinstance(v, str) else np.round(v, 4).tolist() for k, v in results.items()}


def run_experiment(name: str, parallel: Map, again: bool) -> None:
    experiment, path = import_module(f"capsules_np.experiments.{name}"), record_path(name)
    seeds = getattr(experiment, "SEEDS", SEEDS)
    wanted = [settings | {"seed": seed} for seed in seeds for settings in experiment.RUNS]
    heading = {"command": f"python benchmarks/experiments.py {name}", "seeds": list(seeds)}
    if name not in AT_SEARCHED_RATES:
        heading["learning_rates"] = {
            m: CATALOGUE[m].recipe.learning_rate for m in ("small", "cnn", "em")
        }

    old = json.loads(path.read_text()) if path.exists() and not again else {}
    same_recipes = old.get("learning_rates") == heading.get("learning_rates")
    runs = [run for run in old.get("runs", []) if same_recipes and run["settings"] in wanted]
    to_do = [s for s in wanted if s not in [run["settings"] for run in runs]]
    print(f"{name}: {len(runs)} runs are recorded, and {len(to_do)} to do", flush=True)
    for settings, results in zip(
        to_do, parallel(lambda s: experiment.run(**s), to_do), strict=True
    ):
        runs.append({"settings": settings, "results": rounded(results)})
        runs.sort(key=lambda run: wanted.index(run["settings"]))
        lines = ",\n".join(json.dumps(run) for run in runs)  # a line for each, to read and to diff
        with atomic_write(path) as file:
            file.write(f'{json.dumps(heading)[:-1]}, "runs": [\n{lines}\n]}}\n'.encode())
        print(f"  {len(runs)} of {len(wanted)}: {settings}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(EXPERIMENTS)}")
    parser.add_argument("--again", action="store_true", help="repeat the recorded runs too")
    parser.add_argument("--threads", type=int, help="runs to do side by side")
    args = parser.parse_args()
    if unknown := set(args.names) - set(EXPERIMENTS):
        parser.error(f"there is no {unknown.pop()!r}; choose from {', '.join(EXPERIMENTS)}")
    keep_freed_memory()
    with workers(args.threads) as parallel:
        for name in args.names or EXPERIMENTS:
            run_experiment(name, parallel, args.again)


if __name__ == "__main__":
    main()
