import importlib.util
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from capsules_np.checks.gradients import TOLERANCE
from capsules_np.cli import main
from capsules_np.datasets import load_dataset
from capsules_np.plots import reports


def pytest_addoption(parser):
    parser.addoption("--digits", type=int, default=100, help="digits to redraw for `predict`")


@pytest.fixture
def tabulate(record_property):
    """Adds a backward pass, and its error for each input, to the table that ends the run."""
    return lambda name, errors: record_property("gradients", (name, dict(errors)))


def pytest_terminal_summary(terminalreporter):
    tests = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    if rows := dict(row for t in tests for key, row in t.user_properties if key == "gradients"):
        terminalreporter.section("each backward pass against finite differences")
        terminalreporter.line(f"{'backward pass':<38}{'gradients':>9}  worst relative error")
        for name in sorted(rows, key=lambda name: (name.startswith("a whole"), name)):
            worst = max(rows[name].values())
            verdict = "ok" if worst <= TOLERANCE else "FAILED"
            terminalreporter.line(f"{name:<38}{len(rows[name]):>9}  {worst:.1e}  {verdict}")
        terminalreporter.line(f"The limit is {TOLERANCE:g}. To run only these: pytest -m gradients")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """On arrays as small as the tests', more threads only wait for each other."""
    with threadpool_limits(1, user_api="blas"):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def mnist():
    return load_dataset()


@pytest.fixture
def toy_arrays(rng):
    """Three classes of 18 x 20 noise, each with a bright bar of its own."""
    y = np.arange(90) % 3
    x = rng.integers(60, size=(90, 18, 20), dtype=np.uint8)
    for image, label in zip(x, y, strict=True):
        image[6 * label : 6 * label + 4] = 255
    return {"x_train": x[:72], "y_train": y[:72], "x_test": x[72:], "y_test": y[72:]}


@pytest.fixture
def toy(toy_arrays, tmp_path):
    np.savez(tmp_path / "toy.npz", **toy_arrays)
    return tmp_path / "toy.npz"


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch, request):
    """Runs a command in an empty folder, and returns (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    if not request.node.get_closest_marker("report"):  # drawing takes longer than a tiny run
        monkeypatch.setattr(reports, "report_figure", lambda *args, title: Figure((1, 1)))

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def refused(cli):
    """Runs a command that must be refused, and returns its one line of explanation."""

    def run(*words):
        status, out, err = cli(*words)
        assert (status, out, err.count("\n")) == (2, "", 1), err
        return err

    return run


@pytest.fixture
def run_sample(cli):
    """Runs a block of the manual's Python or shell. Returns whether it did its work."""
    shutil.copytree(Path(__file__).parents[1] / "docs", "docs")

    def run(language, sample):
        if language == "python":
            frameworks = re.findall("^import (torch|keras)$", sample, re.MULTILINE)
            if not all(map(importlib.util.find_spec, frameworks)):  # which are optional
                return True
            exec(sample, names := {})
            return len(names) > 1
        for command in re.split(r"\n(?=capsules-np )", sample):
            program, *words = shlex.split(command)
            if program == "python":
                exec(words[1], {})
            elif "fashion" not in command:  # which has to be fetched
                status, _, err = cli(*words)
                assert status == 0, (command, err)
        return True

    return run
