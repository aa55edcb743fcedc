"""Record a finished run in data/: its metrics, and its weights without the optimiser's state.

python benchmarks/record.py runs/small-1 [OTHER...]

Other runs of the same model, with another seed say, are recorded by command and scores alone.
For a run that began with `--checkpoint`, give the earlier run's folder as `--after`.
"""

import argparse
import json
from dataclasses import MISSING, asdict, fields
from pathlib import Path

import numpy as np

from capsules_np.course.experiments.hard_cases import HARD_CASES
from capsules_np.papers.catalogue import CATALOGUE
from capsules_np.training.checkpoint import Checkpoint, load_checkpoint
from capsules_np.training.config import config_of
from capsules_np.training.start import data_for

DATA = Path(__file__).resolve().parents[1] / "data"


def command(run: Checkpoint) -> str:
    """The `train` command that repeats the run."""
    defaults = {field.name: field.default for field in fields(run.model)}
    defaults |= run.entry.sizes | asdict(CATALOGUE[run.name].recipe)
    words = ["capsules-np train --model", run.name]
    for key, value in (asdict(run.settings) | config_of(run.model)).items():
        if key != "warm_up" and defaults[key] is not MISSING and value != defaults[key]:
            flag = key.replace("_", "-")
            words += (
                [f"--no-{flag}"] if value is False else [f"--{flag}", *map(str, np.ravel(value))]
            )
    return " ".join(words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--after", type=Path, help="the run whose weights the first began with")
    args, runs = parser.parse_args(), []
    for folder in args.folders:
        if not (folder / "metrics.json").exists():
            parser.error(f"{folder} holds no finished run")
        run = load_checkpoint(folder / "model.npz")
        if run.data.path:
            parser.error(f"{folder} was not trained on the model's default data")
        record = {"command": command(run)} | json.loads((folder / "metrics.json").read_text())
        if run.name in HARD_CASES:
            test = data_for(run.name, None).test
            found = HARD_CASES[run.name](run, test)
            record["hard_cases"] = {name: round(value, 4) for name, value in found.items()}
        runs.append((run, record))

    (run, record), *others = runs
    if args.after:
        earlier = load_checkpoint(args.after / "model.npz")
        start = f"--checkpoint runs/{run.name}-1/model.npz"
        record["then"] = record["command"].replace(f"--model {run.name}", start)
        record["command"] = command(earlier)
        record["validation_accuracy_before"] = earlier.validation_accuracy
    for name, values in run.curves.items():
        epochs = np.reshape(values, (run.settings.epochs, -1)).mean(axis=1)
        record[f"training_{name}"] = epochs.round(5).tolist()
    kept = ("command", "test_accuracy", "test_r_squared", "hard_cases")
    record["other_runs"] = [
        {key: other[key] for key in kept if key in other} for _, other in others
    ]
    (DATA / f"{run.name}.json").write_text(json.dumps(record, indent=2) + "\n")
    if run.entry.bundled:
        run.without_optimiser().save(DATA / f"{run.name}.npz")


if __name__ == "__main__":
    main()
