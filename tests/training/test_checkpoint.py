import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from capsules_np.papers.catalogue import CATALOGUE
from capsules_np.papers.tasks import GeneratedScenes
from capsules_np.training import load_checkpoint
from capsules_np.training.start import data_for, start_run

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("name", [name for name in CATALOGUE if name != "paper"])
def test_every_parameter_moves_and_survives_a_round_trip(name, toy, tmp_path):
    data = data_for(name, None if isinstance(CATALOGUE[name].task, GeneratedScenes) else toy)
    given = {"epochs": 1, "limit": 72, "batch_size": 32}
    run = start_run(name, data, given, path=tmp_path / "model.npz")
    start = run.latest
    list(run.steps(map))
    trained, loaded = run.latest, load_checkpoint(run.path)
    for key in start.model.shapes()[0]:
        assert not np.array_equal(trained.params[key], start.params[key]), key
    np.testing.assert_equal(vars(loaded.learner), vars(trained.learner))
    assert (loaded.model, loaded.settings, loaded.data) == (start.model, start.settings, start.data)
    assert loaded.validation_accuracy == trained.validation_accuracy
    assert_allclose(loaded.curves["loss"], trained.curves["loss"], rtol=1e-6)


def test_a_version_1_checkpoint_opens_whole(tmp_path):
    old = load_checkpoint(FIXTURES / "version-1.npz")
    with np.load(FIXTURES / "version-1-data.npz") as data:
        assert_allclose(old.predict(data["x_test"] / 255), data["scores"], atol=1e-6)
    old.save(tmp_path / "again.npz")
    with np.load(FIXTURES / "version-1.npz") as before, np.load(tmp_path / "again.npz") as after:
        for key in set(before) - {"meta", "format_version"}:
            assert np.array_equal(before[key], after[key]), key


def test_a_version_1_checkpoint_resumes(cli, tmp_path):
    (tmp_path / "model.npz").write_bytes((FIXTURES / "version-1.npz").read_bytes())
    status, _, err = cli(
        "train", "--resume", "--out", ".", "--data", FIXTURES / "version-1-data.npz"
    )
    assert status == 0 and "Resuming after step 4 of 6" in err


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    checkpoint, path = load_checkpoint(FIXTURES / "version-1.npz"), tmp_path / "model.npz"
    checkpoint.save(path)
    before = path.read_bytes()

    def full_disk(file, **arrays):
        file.write(b"half")
        raise OSError

    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError):
        replace(checkpoint, curves={}).save(path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def with_config(arrays, **changes):
    meta = json.loads(str(arrays["meta"]))
    return arrays | {"meta": json.dumps(meta | {"config": meta["config"] | changes})}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda a: a | {"format_version": 3}, "version 3, newer"),
        (lambda a: {"x": np.ones(3)}, "not a checkpoint"),
        (lambda a: a | {"meta": "{"}, "damaged"),
        (lambda a: a | {"meta": np.array([{}], object)}, "pickled"),
        (lambda a: {k: x for k, x in a.items() if k != "params/votes.W"}, "votes.W"),
        (lambda a: {k: x for k, x in a.items() if k != "adam_v/conv.b"}, "conv.b"),
        (lambda a: a | {"params/conv.b": np.ones(99)}, r"shape \(99,\)"),
        (lambda a: a | {"params/conv.b": a["params/conv.b"] * np.nan}, "finite"),
        (lambda a: with_config(a, primary_stride=0), "primary_stride"),
        (lambda a: with_config(a, conv_channels=10**12), "shape"),
    ],
)
def test_a_spoilt_checkpoint_is_refused(spoil, cause, tmp_path):
    with np.load(FIXTURES / "version-1.npz") as arrays:
        np.savez(tmp_path / "spoilt.npz", **spoil(dict(arrays)))
    with pytest.raises(ValueError, match=f"spoilt.npz: .*{cause}"):
        load_checkpoint(tmp_path / "spoilt.npz")
