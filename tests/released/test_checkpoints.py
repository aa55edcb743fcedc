"""Checkpoints of format 1 open whole, predict as they did, and resume to the same end.

Each release's folder was written by that release, with its `record.py`, and is never redone. It has
tiny runs that were stopped after 3 steps of 8.
"""

import json
import shutil
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from capsules_np import models
from capsules_np.training import load_checkpoint
from capsules_np.training.migration import from_format_1

HERE = Path(__file__).parent
OUTPUTS = {release: np.load(HERE / release / "outputs.npz") for release in ("c1bab84", "16cbc5b")}
STOPPED = [
    (release, key.split("/")[1])
    for release, outputs in OUTPUTS.items()
    for key in outputs
    if key.endswith("/end")
]
SLOW = ("constellation", "glom")  # which generate all of their scenes again


def meta_of(path):
    with np.load(path) as file:
        return json.loads(str(file["meta"]))


@pytest.mark.parametrize(("release", "name"), STOPPED)
def test_it_predicts_as_it_did_and_again_once_saved_in_format_2(release, name, tmp_path):
    x, scores = (OUTPUTS[release][f"stopped/{name}/{key}"] for key in ("x", "scores"))
    old = load_checkpoint(HERE / release / f"{name}.npz")
    old.save(tmp_path / "new.npz")
    new = load_checkpoint(tmp_path / "new.npz")
    assert_allclose(old.predict(x), scores, atol=1e-5)
    assert np.array_equal(new.predict(x), old.predict(x))
    assert (new.name, new.model, new.settings) == (old.name, old.model, old.settings)

    with np.load(HERE / release / f"{name}.npz") as before, np.load(tmp_path / "new.npz") as after:
        assert (before["format_version"], after["format_version"]) == (1, 2)
        for key in set(before) - {"meta", "format_version"}:
            assert np.array_equal(before[key], after[key]), key


@pytest.mark.parametrize(("release", "name"), STOPPED)
def test_the_migration_leaves_no_field_to_a_classs_default(release, name):
    meta = from_format_1(meta_of(HERE / release / f"{name}.npz"))
    trained = load_checkpoint(HERE / release / f"{name}.npz")
    parts = {"config": trained.model, "settings": trained.settings, "data": trained.data}
    for key, part in parts.items():
        assert set(meta[key]) == {field.name for field in fields(part)} - {"fingerprints"}


@pytest.mark.parametrize(
    ("release", "name"),
    [pytest.param(*run, marks=[pytest.mark.slow] * (run[1] in SLOW)) for run in STOPPED],
)
def test_it_resumes_to_the_end_that_it_would_have_had(release, name, cli, tmp_path):
    shutil.copy(HERE / release / f"{name}.npz", "model.npz")
    data = HERE / release / (meta_of("model.npz")["data"]["path"] or f"{name}-data.npz")
    status, _, err = cli("train", "--resume", "--out", ".", *["--data", data] * data.exists())
    assert status == 0 and "after step 3 of 8" in err, err

    ended, then = load_checkpoint("model.npz"), OUTPUTS[release]
    assert_allclose(ended.curves["loss"], then[f"stopped/{name}/losses"], rtol=1e-4)
    # Adam magnifies rounding where a gradient is nearly 0, so a few entries may differ by machine.
    weights = np.concatenate([p.ravel() for p in ended.params.values()])
    assert np.quantile(np.abs(weights - then[f"stopped/{name}/end"]), 0.9) < 1e-5


@pytest.mark.parametrize(
    ("file", "model_class"),
    [
        ("c1bab84/scae", models.CompetingCapsuleAutoencoder),
        ("16cbc5b/competing-scae", models.CompetingCapsuleAutoencoder),
        ("16cbc5b/scae", models.StackedCapsuleAutoencoder),
    ],
)
def test_an_scae_opens_as_the_network_that_it_is(file, model_class):
    assert type(load_checkpoint(HERE / f"{file}.npz").model) is model_class


@dataclass(frozen=True)
class OwnAutoencoder(models.StackedCapsuleAutoencoder):
    note: str = "mine"


@pytest.mark.parametrize(("name", "model_class"), [("fitted", None), ("own-class", OwnAutoencoder)])
def test_what_fit_saved_predicts_as_it_did(name, model_class):
    trained = load_checkpoint(HERE / "16cbc5b" / f"{name}.npz", model_class=model_class)
    x, scores = (OUTPUTS["16cbc5b"][f"{name}/{key}"] for key in ("x", "scores"))
    assert_allclose(trained.predict(x), scores, atol=1e-5)


def test_an_own_class_on_the_competing_network_is_told_its_new_base(tmp_path):
    arrays, path = dict(np.load(HERE / "16cbc5b" / "competing-scae.npz")), tmp_path / "own.npz"
    meta = json.loads(str(arrays["meta"])) | {"model": "class Mine"}
    np.savez(path, **arrays | {"meta": json.dumps(meta)})
    with pytest.raises(ValueError, match="make Mine a subclass of CompetingCapsuleAutoencoder"):
        load_checkpoint(path, model_class=type("Mine", (models.StackedCapsuleAutoencoder,), {}))
    mended = type("Mine", (models.CompetingCapsuleAutoencoder,), {})
    assert type(load_checkpoint(path, model_class=mended).model) is mended


@pytest.mark.parametrize("kind", ["emnist", "planes", "size"])
def test_a_run_on_data_that_is_now_read_otherwise_keeps_its_own_reading(kind, cli, toy_arrays):
    """c1bab84 neither transposed EMNIST, nor knew colour planes, nor resized arrays."""
    x, y = toy_arrays["x_train"][:, :, :18], toy_arrays["y_train"]
    file, then = "data.npz", []
    if kind == "emnist":
        file, then = "emnist-digits-train.csv", ["--no-transpose"]
        np.savetxt(
            file, np.c_[y, x.reshape(72, -1)], "%d", ",", header="label" + ",p" * 324, comments=""
        )
    elif kind == "planes":
        then = ["--row-shape", "18x18x3"]
        np.savez(file, x=np.stack([x, x // 2, 255 - x], axis=1).reshape(72, -1), y=y)
    else:
        np.savez(file, x=x, y=y)
    flags = "--epochs", 1, "--batch-size", 18, "--out", "run"
    assert cli("train", "--data", file, *then, *flags)[0] == 0
    evaluate = "evaluate", "--checkpoint", "run/model.npz", "--data", file, "--json"
    score = cli(*evaluate)[1]

    stored, meta = dict(np.load("run/model.npz")), meta_of("run/model.npz")
    meta["data"] = {key: meta["data"][key] for key in ("checksum", "classes", "pixel_range")}
    meta["data"]["path"] = str(Path(file).resolve())
    meta["data"]["reading"] = {"image_size": [12, 12]} if kind == "size" else {}
    np.savez("run/model.npz", **stored | {"meta": json.dumps(meta), "format_version": 1})
    assert cli(*evaluate)[1] == score
    assert cli("train", "--resume", "--out", "run")[0] == 0
