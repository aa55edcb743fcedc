"""What the release at c1bab84 computed. Its data is never redone.

`c1bab84/` was written by that release: its flags, and the inputs and outputs of its operations
and bundled models.
`c1bab84/bundled/` has its weights for the models that have since been trained better.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from capsules_np import ops, routing
from capsules_np.cli.arguments import build_parser
from capsules_np.training import load_bundled, load_checkpoint, scheduled_rate

FOLDER = Path(__file__).with_name("c1bab84")
RELEASE = json.loads((FOLDER / "interface.json").read_text())
with np.load(FOLDER / "outputs.npz") as file:
    OUTPUTS = dict(file)


def arrays(prefix):
    return {k.removeprefix(prefix): a for k, a in OUTPUTS.items() if k.startswith(prefix)}


def parts(value):
    return value if isinstance(value, tuple) else (value,)


def test_every_command_keeps_its_flags():
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    for command, flags in RELEASE["flags"].items():
        for flag, released in flags.items():
            action = commands.choices[command]._option_string_actions[flag]
            assert action.nargs == released["values"] and not action.required, flag
            assert set(released["choices"]) <= set(action.choices or ()), flag


@pytest.mark.parametrize("case", RELEASE["operations"])
def test_an_operation_gives_the_same_outputs_and_gradients(case):
    name, released = case.split(",")[0], RELEASE["operations"][case]
    module = ops if hasattr(ops, f"{name}_forward") else routing
    x, y, dy, dx = (tuple(arrays(f"{case}/{key}/").values()) for key in ("x", "y", "dy", "dx"))
    fixed = released["settings"] | arrays(f"{case}/fixed/")
    ours, cache = getattr(module, f"{name}_forward")(*x, **fixed)
    gradients = getattr(module, f"{name}_backward")(dy if len(dy) > 1 else dy[0], cache)
    for now, then in zip((*parts(ours), *parts(gradients)), (*y, *dx), strict=True):
        assert_allclose(now, then, rtol=1e-9, atol=1e-11)


def test_the_schedule_gives_the_same_rates():
    for rates in RELEASE["rates"]:
        assert [scheduled_rate(t, len(rates), 1.0) for t in range(len(rates))] == rates


@pytest.mark.parametrize("name", RELEASE["models"])
def test_a_bundled_model_gives_the_same_outputs(name):
    then = arrays(f"bundled/{name}/")
    replaced = FOLDER / "bundled" / f"{name}.npz"
    trained = load_checkpoint(replaced) if replaced.exists() else load_bundled(name)
    assert_allclose(trained.predict(then["x"]), then["scores"], atol=1e-3)
    assert isinstance(trained.model, type(load_bundled(name).model))
    assert load_bundled(name).predict(then["x"]).ndim == then["scores"].ndim
