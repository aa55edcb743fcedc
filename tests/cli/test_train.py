import json
import shlex
import subprocess
import sys
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from capsules_np import loop
from capsules_np.datasets import Dataset
from capsules_np.papers.catalogue import CATALOGUE
from capsules_np.papers.geometric.faces.scenes import TRAINING
from capsules_np.papers.geometric.faces.scenes import scenes as face_scenes
from capsules_np.papers.glom.worms import worm_scenes
from capsules_np.papers.scae.scenes import constellation_scenes
from capsules_np.plots import reports
from capsules_np.training import load_checkpoint, memory
from capsules_np.training.run import Run

QUICK_MODELS = [name for name in CATALOGUE if name != "paper"]
SCENES = {
    "constellation": constellation_scenes,
    "glom": worm_scenes,
    "faces": partial(face_scenes, TRAINING),
}


def same_run(first, second):
    return all(
        (Path(first) / file).read_bytes() == (Path(second) / file).read_bytes()
        for file in ("model.npz", "metrics.json")
    )


@pytest.mark.report
@pytest.mark.slow
def test_a_short_run_learns_mnist(cli):
    status, out, err = cli("train", "--limit", 12000, "--epochs", 1)
    metrics = json.loads(Path("runs/small-1/metrics.json").read_text())
    assert status == 0 and "validation accuracy" in err and "images/s" in err
    assert metrics["test_accuracy"] >= 0.95
    assert (metrics["train_size"], metrics["test_size"]) == (11000, 10000)
    assert Path("runs/small-1/report.png").read_bytes().startswith(b"\x89PNG")
    assert out.endswith(f"capsules-np evaluate --checkpoint {Path('runs/small-1/model.npz')}\n")


@pytest.mark.parametrize("seed", [7, 0])
@pytest.mark.parametrize(
    ("flags", "least"), [("--limit 500", 0.9), ("--limit 1200 --epochs 1", 0.85)]
)
@pytest.mark.slow
def test_a_very_short_run_learns_too(flags, least, seed, cli):
    assert cli("train", "--seed", seed, *flags.split())[0] == 0
    assert json.loads(Path("runs/small-1/metrics.json").read_text())["test_accuracy"] >= least


@pytest.mark.skipif(sys.platform == "win32", reason="splits the command as a POSIX shell does")
@pytest.mark.slow
def test_the_printed_command_gives_the_same_accuracy(cli, toy):
    _, out, _ = cli("train", "--data", toy, "--out", "my run")
    _, scored, err = cli(*shlex.split(out.splitlines()[-1])[1:], "--json")
    expected = json.loads(Path("my run/metrics.json").read_text())["test_accuracy"]
    assert json.loads(scored) == {"accuracy": expected, "size": 18}
    assert "my run" in err


@pytest.mark.parametrize(("batch_size", "limit", "steps"), [(1, 1, 1), (7, 72, 10), (999, 72, 1)])
def test_any_batch_size(batch_size, limit, steps, cli, toy):
    flags = "--epochs", 1, "--batch-size", batch_size, "--limit", limit
    assert cli("train", "--data", toy, *flags)[0] == 0
    assert load_checkpoint("runs/small-1/model.npz").learner.step == steps


def test_threads_change_nothing_and_the_seed_does(cli, toy):
    for flags in (("--threads", 1), ("--threads", 3), ("--seed", 1)):
        cli("train", "--data", toy, "--epochs", 2, "--batch-size", 66, *flags)
    assert same_run("runs/small-1", "runs/small-2")
    first, third = (load_checkpoint(f"runs/small-{n}/model.npz").params for n in (1, 3))
    assert not np.array_equal(first["conv.w"], third["conv.w"])


@pytest.mark.report
@pytest.mark.parametrize("name", QUICK_MODELS)
@pytest.mark.slow
def test_every_model_resumes_bit_for_bit_and_draws_its_report(name, cli, toy, monkeypatch):
    flags = ["train", "--model", name, "--epochs", 2, "--batch-size", 40, "--limit", 72]
    if name in SCENES:
        scenes = SCENES[name](72, np.random.default_rng(0))
        few = Dataset(scenes, scenes, ("a", "b", "c"))
        monkeypatch.setattr(CATALOGUE[name].task, "generate", lambda: few)
    else:
        flags += ["--data", toy]
    with monkeypatch.context() as patch:
        patch.setattr(reports, "report_figure", lambda *args, title: Figure((1, 1)))
        cli(*flags, "--out", "whole")
        steps = Run.steps
        patch.setattr(Run, "steps", lambda *args: islice(steps(*args), 1))
        cli(*flags, "--out", "stopped")
    assert load_checkpoint("stopped/model.npz").learner.step == 1
    assert cli("train", "--resume", "--out", "stopped")[0] == 0
    assert Path("whole/model.npz").read_bytes() == Path("stopped/model.npz").read_bytes()
    assert Image.open("stopped/report.png").size == (1300, 840)


@pytest.mark.slow
def test_a_killed_run_resumes_bit_for_bit(cli, toy):
    flags = ["train", "--data", str(toy), "--epochs", "12", "--batch-size", "40"]
    cli(*flags, "--out", "whole")
    command = [sys.executable, "-m", "capsules_np", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="latin-1") as process:
        next(line for line in process.stderr if "Epoch 2" in line)
        process.kill()
    assert not Path("runs/small-1/metrics.json").exists()
    assert cli("train", "--resume")[0] == 0
    assert same_run("whole", "runs/small-1")


@pytest.mark.parametrize(
    ("owner", "during", "call", "step"), [(loop, "adam_step", 5, 4), (Run, "scores", 1, 3)]
)
def test_ctrl_c_saves_and_resumes_bit_for_bit(owner, during, call, step, cli, toy, monkeypatch):
    flags = "train", "--data", toy, "--epochs", 2, "--batch-size", 22
    cli(*flags, "--out", "whole")
    original, calls = getattr(owner, during), []

    def interrupted(*args, **keywords):
        calls.append(None)
        if len(calls) == call:
            raise KeyboardInterrupt
        return original(*args, **keywords)

    monkeypatch.setattr(owner, during, interrupted)
    status, _, err = cli(*flags, "--out", "stopped")
    assert status == 130 and "train --resume --out stopped" in err
    assert load_checkpoint("stopped/model.npz").learner.step == step
    assert cli(*flags, "--out", "stopped", "--resume")[0] == 0
    assert same_run("whole", "stopped")


@pytest.mark.parametrize("batch_size", [8, 999])
def test_a_diverging_run_stops_and_leaves_a_good_checkpoint(batch_size, cli, toy):
    flags = "--learning-rate", 1e30, "--batch-size", batch_size
    status, out, err = cli("train", "--data", toy, *flags)
    assert (status, out) == (1, "") and "not finite" in err
    good = load_checkpoint("runs/small-1/model.npz")
    assert np.isfinite(good.predict(np.ones((1, 18, 20, 1), np.float32))).all()


def test_an_earlier_run_is_never_overwritten_or_resumed_otherwise(cli, refused, toy, toy_arrays):
    cli("train", "--data", toy, "--epochs", 1, "--out", "first")
    before = Path("first/model.npz").read_bytes()
    assert "already holds" in refused("train", "--data", toy, "--out", "first")
    for flags in (("--epochs", 2), ("--model", "paper"), ("--iterations", 1), ("--no-validation",)):
        assert flags[0] in refused("train", "--resume", "--out", "first", *flags)
    np.savez(toy, **toy_arrays | {"y_train": toy_arrays["y_train"][::-1]})
    assert "other data" in refused("train", "--resume", "--out", "first")
    assert Path("first/model.npz").read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--epochs 0", "--epochs"),
        ("--batch-size many", "--batch-size"),
        ("--seed -1", "--seed"),
        ("--learning-rate nan", "--learning-rate"),
        ("--reconstruction-weight -1", "--reconstruction-weight"),
        ("--model huge", "--model"),
        ("--shift 40 --data toy.npz", "--shift"),
        ("--shard-size 0", "--shard-size"),
        ("--model cnn --iterations 2", "does not apply"),
        ("--model constellation --shift 1", "does not apply"),
        ("--model constellation --data toy.npz", "its own data"),
        ("--image-size 28x", "--image-size"),
        ("--scale 1", "--scale"),
        ("--model attention --widths 8 8 8 9", "--widths must end in a multiple of 8"),
        ("--resume", "no run to resume"),
        ("--data nowhere.npz", "nowhere.npz: cannot be read"),
        ("--data .", "holds several data sets"),
        ("--data half.npz", "half.npz: is not an .npz file, or is truncated"),
        ("--data tiny.npz", "at least 5 x 5"),
        ("--data toy.npz --out toy.npz/run", "cannot be written"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(flags, cause, refused, toy, toy_arrays):
    Path("half.npz").write_bytes(toy.read_bytes()[:9999])
    np.savez("tiny.npz", **{k: a[:, :4] if k[0] == "x" else a for k, a in toy_arrays.items()})
    assert cause in refused("train", *flags.split())
    assert not Path("runs").exists()


def test_a_run_too_large_for_the_machine_is_refused(refused, toy, monkeypatch):
    monkeypatch.setattr(memory, "machine_bytes", lambda: 10**8)
    message = refused("train", "--model", "paper", "--data", toy)
    assert "GB of memory" in message and "a smaller model" in message
