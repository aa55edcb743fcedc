import multiprocessing
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from capsules_np.cli import train
from capsules_np.models import build_model
from capsules_np.papers.catalogue import CATALOGUE
from capsules_np.training import defaults, load_checkpoint, processes
from capsules_np.training.defaults import settings_for
from capsules_np.training.processes import InProcesses
from capsules_np.training.shards import Sharded
from capsules_np.training.threads import workers


@pytest.fixture
def every_run_is_long(monkeypatch):
    for module in (processes, defaults):
        monkeypatch.setattr(module, "LONG_RUN", 1)


def same_weights(*folders):
    first, second = (load_checkpoint(f"{folder}/model.npz").params for folder in folders)
    return all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("name", ["small", "em", "attention"])
@pytest.mark.slow
def test_processes_give_the_threads_bits_at_every_step(name, mnist, rng):
    model = build_model(name, mnist.image_shape, 10)
    x, targets = mnist.train.pixels(slice(7)), np.eye(10, dtype="f")[mnist.train.labels[:7]]
    with workers(2) as parallel, closing(InProcesses(model, model.init(rng)[0], 2)) as helpers:
        for progress in (0.0, 0.7):
            inputs = *model.init(rng), x, targets
            (outcome, grads), (expected, expected_grads) = (
                Sharded(side, 3, parallel).loss_forward(*inputs, progress=progress)
                for side in (helpers, model)
            )
            np.testing.assert_equal(vars(outcome), vars(expected))
            np.testing.assert_equal(grads, expected_grads)
        assert 1 <= len(helpers.children) <= 2
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("name", ["small", "paper", "em", "cnn"])
def test_a_default_batch_has_a_shard_for_each_of_eight_cores(name, mnist):
    entry = CATALOGUE[name]
    settings = settings_for(entry, mnist, {}, 8)
    assert settings.batch_size == entry.recipe.batch_size == 8 * settings.shard_size
    assert settings_for(entry, mnist, {}, 2).shard_size == entry.recipe.shard_size


def test_some_shards_keep_their_size_on_any_machine(mnist):
    small, scae = CATALOGUE["small"], CATALOGUE["scae"]
    assert settings_for(scae, mnist, {}, 8).shard_size == scae.recipe.shard_size
    assert settings_for(small, mnist, {"limit": 500}, 8).shard_size == small.recipe.shard_size
    assert settings_for(small, mnist, {"shard_size": 20}, 8).shard_size == 20


@pytest.mark.slow
def test_a_run_that_loses_a_process_resumes_bit_for_bit_on_other_cores(
    every_run_is_long, cli, toy, monkeypatch
):
    flags = "train", "--data", toy, "--epochs", 2, "--batch-size", 40
    monkeypatch.setattr(train, "default_threads", lambda: 8)
    cli(*flags, "--threads", 1, "--out", "whole")
    assert load_checkpoint("whole/model.npz").settings.shard_size == 5
    backward, calls = InProcesses.loss_backward, []

    def killed_in_the_second_epoch(self, dloss, child):
        calls.append(None)
        if len(calls) == 20:
            child.process.kill()
            child.process.join()
        return backward(self, dloss, child)

    monkeypatch.setattr(InProcesses, "loss_backward", killed_in_the_second_epoch)
    status, _, err = cli(*flags, "--threads", 3, "--out", "broken")
    assert status == 1 and "a helper process ended" in err and "--resume --out broken" in err
    assert load_checkpoint("broken/model.npz").learner.step == 2

    monkeypatch.setattr(train, "default_threads", lambda: 2)
    assert cli("train", "--resume", "--threads", 2, "--out", "broken")[0] == 0
    assert same_weights("whole", "broken")


@pytest.mark.slow
def test_helpers_neither_rerun_a_script_nor_outlive_it(toy, tmp_path):
    (tmp_path / "script.py").write_text("print('run')\nfrom capsules_np.cli import main\nmain()")
    command = [sys.executable, "-u", "script.py", "train", "--data", toy, "--epochs", "500"]
    command += ["--batch-size", "40", "--shard-size", "5"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "latin-1"}
    with subprocess.Popen([*command, "--threads", "3"], cwd=tmp_path, **pipes) as process:
        next(line for line in process.stderr if "Epoch 2" in line)
        process.kill()
        out, err = process.communicate(timeout=60)  # the helpers hold the pipes until they end
    assert out == "run\n" and "Traceback" not in err
