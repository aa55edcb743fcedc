import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from capsules_np.datasets import load_dataset
from capsules_np.training import load_checkpoint


@pytest.mark.parametrize("model", ["small", "cnn"])
@pytest.mark.slow
def test_a_table_of_tiny_images_on_a_scale_of_its_own(model, cli, mnist):
    x = mnist.train.images[:600, 2:26, 2:26].reshape(600, 8, 3, 8, 3).mean(axis=(2, 4)) // 16
    y = mnist.train.labels[:600] + 5
    np.savetxt("tiny.csv", np.c_[x.reshape(600, 64), y], delimiter=",")
    status, out, err = cli(
        "train", "--model", model, "--data", "tiny.csv", "--batch-size", 16, "--shift", 0
    )
    assert status == 0 and "a fifth of each class" in err
    trained = load_checkpoint(f"runs/{model}-1/model.npz")
    assert trained.data.classes == tuple(map(str, range(5, 15))) and trained.data.pixel_range == (
        0,
        15,
    )

    again = shlex.split(out.splitlines()[-1])[1:4]
    whole = json.loads(cli(*again, "--data", "tiny.csv", "--json")[1])
    assert whole["size"] == len(load_dataset("tiny.csv").test) and whole["accuracy"] > 0.7
    for scale in (1 / 15, 1, 17):
        held = load_dataset("tiny.csv").test
        images, labels = scale * held.images, held.labels + 5
        np.savez("scaled.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
        _, out, err = cli(*again, "--data", "scaled.npz", "--json")
        assert json.loads(out) == whole and ("rescaled" in err) == (scale != 1)


@pytest.mark.slow
def test_a_run_resumes_with_the_flags_that_read_its_data(cli, toy_arrays):
    np.savetxt(
        "bars.tsv",
        np.c_[toy_arrays["y_train"], toy_arrays["x_train"].reshape(72, -1)],
        delimiter="\t",
    )
    status, out, _ = cli(
        "train", "--data", "bars.tsv", "--image-size", "18x20", "--label-column", "first"
    )
    assert status == 0 and cli("train", "--resume")[1] == out
    assert cli(*shlex.split(out.splitlines()[-1])[1:])[0] == 0


@pytest.mark.slow
def test_dark_ink_on_white_trains_by_default(cli, mnist):
    np.savez("white.npz", x=255 - mnist.train.images[:1500, ::2, ::2], y=mnist.train.labels[:1500])
    assert cli("train", "--data", "white.npz")[0] == 0
    metrics = json.loads(Path("runs/small-1/metrics.json").read_text())
    assert metrics["config"]["background"] == 1 and metrics["settings"]["epochs"] == 8
    assert metrics["test_accuracy"] > 0.8
