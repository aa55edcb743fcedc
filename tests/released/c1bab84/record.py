"""How this folder was written. It runs only with the release at c1bab84 installed.

python record.py FOLDER
"""

import argparse
import json
import sys
import tempfile
from dataclasses import fields, replace
from itertools import islice
from pathlib import Path

import numpy as np
from capsules_np.checks.tiny import tiny_models
from capsules_np.cli.data import data_for
from capsules_np.training.settings import RECIPES

from capsules_np.checks.cases import operation_cases
from capsules_np.cli import main
from capsules_np.cli.arguments import build_parser
from capsules_np.training import load_bundled, load_checkpoint, scheduled_rate
from capsules_np.training.run import Run, first_checkpoint


def flags():
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        command: {
            flag: {"values": action.nargs, "choices": list(action.choices or ())}
            for flag, action in parser._option_string_actions.items()
        }
        for command, parser in commands.choices.items()
    }


def parts(value):
    return value if isinstance(value, tuple) else (value,)


def operations(arrays):
    rng, index = np.random.default_rng(0), {}
    for name, case in operation_cases(rng).items():
        y, cache = case.forward(*case.inputs.values())
        dy = tuple(rng.standard_normal(np.shape(part)) for part in parts(y))
        dx = case.backward(dy if isinstance(y, tuple) else dy[0], cache)
        groups = {"x": tuple(case.inputs.values()), "y": parts(y), "dy": dy, "dx": parts(dx)}
        for group, values in groups.items():
            arrays |= {f"{name}/{group}/{k}": value for k, value in enumerate(values)}
        fixed = dict(case.forward.keywords)
        for key in [key for key in fixed if np.ndim(fixed[key]) and key != "lambdas"]:
            arrays[f"{name}/fixed/{key}"] = np.array(fixed.pop(key))
        index[name] = {"settings": fixed, "cache": [field.name for field in fields(cache)]}
    return index


def stopped_runs(folder, arrays):
    """A tiny model of each kind, stopped after 3 steps of 8, and where each ends when resumed."""
    for name, model in tiny_models().items():
        path = None
        if hasattr(model, "image_shape"):
            rng, path = np.random.default_rng(0), folder / f"{name}-data.npz"
            x = rng.integers(256, size=(45, *model.image_shape), dtype=np.uint8)
            np.savez_compressed(path, x=x, y=np.arange(45) % 3)
        elif name == "constellation":
            model = replace(model, corners=(4, 4, 3), looks=2)
        data = data_for(name, path)
        settings = replace(RECIPES[name], epochs=2, batch_size=10, limit=36, shard_size=4)
        run = Run(first_checkpoint(name, model, settings, data), data, folder / f"{name}.npz")
        list(islice(run.steps(map), 3))
        run.save()
        x = arrays[f"stopped/{name}/x"] = data.test.pixels(slice(3))
        arrays[f"stopped/{name}/scores"] = run.latest.predict(x)
        with tempfile.TemporaryDirectory() as out:
            Path(out, "model.npz").write_bytes(run.path.read_bytes())
            main(["train", "--resume", "--out", out, *(["--data", str(path)] if path else [])])
            ended = load_checkpoint(Path(out, "model.npz"))
        arrays[f"stopped/{name}/end"] = np.concatenate([p.ravel() for p in ended.params.values()])
        arrays[f"stopped/{name}/losses"] = np.array(ended.curves["loss"])


def bundled(arrays):
    for name in tiny_models():
        x = arrays[f"bundled/{name}/x"] = data_for(name, None).test.pixels(slice(4))
        arrays[f"bundled/{name}/scores"] = load_bundled(name).predict(x)


if __name__ == "__main__":
    folder, arrays = Path(sys.argv[1]), {}
    record = {
        "flags": flags(),
        "operations": operations(arrays),
        "models": list(tiny_models()),
        "rates": [[scheduled_rate(t, steps, 1.0) for t in range(steps)] for steps in (1, 7, 60)],
    }
    stopped_runs(folder, arrays)
    bundled(arrays)
    (folder / "interface.json").write_text(json.dumps(record) + "\n")
    np.savez_compressed(folder / "outputs.npz", **arrays)
