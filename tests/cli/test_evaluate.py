import json

import numpy as np
import pytest

from capsules_np.datasets.bundled import bundled_folder

TARGETS = {
    "small": 0.992,
    "em": 0.993,
    "attention": 0.996,
    "geometric": 0.96,
    "faces": 0.95,
    "cnn": 0.99,
    "constellation": 0.97,
    "scae": 0.9,
    "transforming": 0.9,
    "glom": 0.92,
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n == "small" else pytest.mark.slow) for n in TARGETS]
)
def test_the_bundled_weights_keep_their_score(name, cli):
    status, out, err = cli("evaluate", "--model", name, "--json")
    result, recorded = json.loads(out), json.loads((bundled_folder() / f"{name}.json").read_text())
    assert status == 0 and f"bundled {name} weights" in err
    assert result.pop("size") == recorded["test_size"]
    ((key, score),) = result.items()
    # Another CPU rounds otherwise. That can tip a near tie, and k-means carries such a change on.
    slack = 0.01 if "baseline_accuracy" in recorded else 2.5e-4
    assert score >= TARGETS[name] and score == pytest.approx(recorded[f"test_{key}"], abs=slack)


def test_data_with_only_some_classes_and_another_scale(cli, mnist):
    digits = mnist.test.take(np.flatnonzero(mnist.test.labels >= 7)[:100])
    x, y = digits.pixels(), digits.labels
    np.savez("some.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    _, out, err = cli("evaluate", "--data", "some.npz", "--json")
    assert json.loads(out)["accuracy"] > 0.95 and "rescaled" in err


def test_bad_input(refused, toy):
    assert "train --model paper" in refused("evaluate", "--model", "paper")
    assert "gone.npz: cannot be read" in refused("evaluate", "--checkpoint", "gone.npz")
    assert "not a checkpoint" in refused("evaluate", "--checkpoint", toy)
    assert "(18, 20, 1), but the model takes (28, 28, 1)" in refused("evaluate", "--data", toy)
    x, y = np.zeros((2, 28, 28)), ["cat", "dog"]
    np.savez("pets.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    assert "class 'cat'" in refused("evaluate", "--data", "pets.npz")
