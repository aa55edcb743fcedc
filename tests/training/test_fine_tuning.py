"""A run that starts from trained weights."""

import numpy as np
import pytest

from capsules_np.training import fit, load_bundled, load_checkpoint

FROZEN = {"epochs": 1, "learning_rate": 1e-12, "batch_size": 12, "progress": False}


@pytest.mark.parametrize(
    ("name", "last"),
    [
        ("small", {"votes.W", "decoder1.w"}),
        ("attention", {"votes.W", "routing.prior", "decoder1.w"}),
        ("em", {"class.W", "class.beta_u", "class.beta_a"}),
    ],
)
@pytest.mark.parametrize("classes", ["ab", "abcdefghij", "0123456789"])
def test_only_other_classes_get_a_fresh_last_layer(name, last, classes, mnist):
    trained, labels = load_bundled(name), np.resize(list(classes), 12)
    tuned = fit(trained, mnist.train.images[:12], labels, validation=False, **FROZEN)
    fresh = {
        key
        for key, p in tuned.params.items()
        if p.shape != trained.params[key].shape or not np.allclose(p, trained.params[key])
    }
    assert fresh == (set() if classes.isdigit() else last)
    assert (tuned.name, tuned.classes, tuned.learner.step) == (name, tuple(classes), 1)


def test_dark_ink_is_shown_to_the_weights_as_the_ink_that_they_know(mnist):
    x, y = 255 - mnist.train.images[:60], mnist.train.labels[:60]
    tuned = fit(load_bundled(), x, y, **FROZEN)
    assert np.mean(tuned.curves["accuracy"]) > 0.9
    assert np.mean(tuned.predict(x).argmax(axis=1) == y) > 0.9


def test_train_starts_from_a_checkpoint_and_leaves_it_alone(cli, mnist, tmp_path):
    load_bundled("cnn").save("start.npz")
    before = (tmp_path / "start.npz").read_bytes()
    np.savez("data.npz", x=mnist.train.images[:150], y=mnist.train.labels[:150] % 2)
    assert cli("train", "--checkpoint", "start.npz", "--data", "data.npz", "--epochs", 2)[0] == 0
    tuned = load_checkpoint("runs/cnn-1/model.npz")
    assert tuned.classes == ("0", "1") and (tmp_path / "start.npz").read_bytes() == before
    first = next(iter(tuned.params))
    both = (each.params[first].ravel() for each in (tuned, load_bundled("cnn")))
    assert np.corrcoef(*both)[0, 1] > 0.9


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--resume"], "just one"),
        (["--model", "em"], "not allowed"),
        (["--iterations", 2], "fixed by the trained weights"),
        (["--data", "data.npz"], "--image-size 28x28x1"),
    ],
)
def test_what_does_not_fit_the_weights_is_refused(flags, cause, refused, mnist):
    load_bundled().save("start.npz")
    np.savez("data.npz", x=mnist.train.images[:40, 2:], y=mnist.train.labels[:40] % 2)
    assert cause in refused("train", "--checkpoint", "start.npz", *flags)
