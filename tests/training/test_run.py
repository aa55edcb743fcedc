import numpy as np
import pytest

from capsules_np.capsnet.cases import tiny_capsnet
from capsules_np.datasets import Dataset, Split
from capsules_np.training import load_checkpoint
from capsules_np.training import run as runs
from capsules_np.training.start import start_run as start


@pytest.fixture
def start_run(tmp_path):
    """Each image is filled with its own number: 0 to 119 for training, and from 120 for test."""
    images = np.broadcast_to(np.arange(150)[:, None, None, None], (150, 7, 9, 2))
    everything = Split(images, np.arange(150) % 3, (0, 255))
    data = Dataset(everything.take(slice(120)), everything.take(slice(120, None)), ("a", "b", "c"))

    def started(**changes):
        given = {"batch_size": 16, "epochs": 3} | changes
        return start(tiny_capsnet(), data, given, path=tmp_path / "model.npz")

    return started


def test_validation_is_a_twelfth_of_the_training_set(start_run):
    run = start_run()
    train, validation = (split.images[:, 0, 0, 0].tolist() for split in (run.train, run.validation))
    assert len(validation) == 10
    assert sorted(train + validation) == list(range(120))


@pytest.mark.parametrize(
    ("changes", "sizes"),
    [({"limit": 24}, (22, 2)), ({"limit": 999}, (110, 10)), ({"validation": False}, (120, 0))],
)
def test_split_sizes(changes, sizes, start_run):
    run = start_run(**changes)
    assert (len(run.train), len(run.validation)) == sizes


@pytest.mark.parametrize(("seconds", "saved"), [(999, [0] * 6 + [7, 7]), (-1, list(range(1, 9)))])
def test_it_saves_after_each_epoch_and_when_time_has_passed(seconds, saved, start_run, monkeypatch):
    monkeypatch.setattr(runs, "SAVE_EVERY", seconds)
    run = start_run()
    run.save()
    on_disk = [load_checkpoint(run.path).learner.step for _ in run.steps(map)]
    assert on_disk[:8] == saved


@pytest.mark.parametrize("change", [{"weight_decay": 0.5}, {"beta2": 0.5}, {"elastic": 0.5}])
def test_each_setting_reaches_the_steps(change, start_run):
    plain, changed = (start_run(**given).finish().params for given in ({}, change))
    assert not np.allclose(plain["conv.w"], changed["conv.w"])
