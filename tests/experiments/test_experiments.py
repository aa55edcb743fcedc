import json
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import mannwhitneyu

from capsules_np.capsnet.cases import tiny_capsnet
from capsules_np.checks import numerical_gradient, relative_error
from capsules_np.checks.cases import tiny_models, tiny_problem
from capsules_np.checks.table import model_errors
from capsules_np.datasets import Split
from capsules_np.experiments import (
    agreement,
    attacks,
    controls,
    few_examples,
    overlap,
    picasso,
    records,
    scenes,
    views,
)
from capsules_np.experiments.baseline import Linear
from capsules_np.experiments.faces import face_images
from capsules_np.layers.reference import perceptron
from capsules_np.papers.geometric.cases import problem as geometric_problem
from capsules_np.papers.geometric.parts import find_parts


def untrained(model, params):
    return SimpleNamespace(model=model, params=params, classes="abc")


@pytest.mark.parametrize("loss", ["lead", "training"])
@pytest.mark.parametrize("name", ["small", "em", "cnn"])
def test_the_gradient_of_the_image(name, loss, rng):
    model = tiny_models()[name]
    params, _, x, targets = tiny_problem(model, rng)

    def both(x):
        return attacks.loss_and_gradient(untrained(model, params), x, targets, loss=loss)

    assert relative_error(both(x)[1], numerical_gradient(lambda x: both(x)[0], x, step=1e-5)) < 1e-6


@pytest.mark.parametrize("rounds", [1, 5])
def test_an_attack_raises_the_loss_and_keeps_within_bounds(rounds, rng):
    model = tiny_capsnet()
    params, _, x, targets = tiny_problem(model, rng)
    fitted = untrained(model, params)
    moved = attacks.attack(fitted, x, targets.argmax(axis=1), epsilon=0.02, rounds=rounds)
    assert np.abs(moved - x).max() == pytest.approx(0.02) and 0 <= moved.min() <= moved.max() <= 1
    before, after = (
        attacks.loss_and_gradient(fitted, i, targets, loss="lead")[0] for i in (x, moved)
    )
    assert after > before


def test_the_two_digit_loss_has_the_right_gradient(rng):
    net = tiny_capsnet(image_shape=(7, 9, 1))
    params, state, _, _ = tiny_problem(net, rng)
    problem = params, state, rng.random((2, 7, 9, 2)), np.eye(3)[[[0, 1], [2, 0]]]
    assert max(model_errors(overlap.TwoDigitLoss(net), rng, problem).values()) < 1e-6


def test_pairs_are_two_whole_digits_of_different_classes(mnist, rng):
    source = mnist.test.take(slice(4))
    apart, labels = overlap.pairs(source, 30, rng)
    assert apart.shape == (30, 36, 36, 2) and (labels[:, 0] != labels[:, 1]).all()
    ink = dict(zip(source.labels, source.pixels().sum(axis=(1, 2, 3)), strict=True))
    assert_allclose(apart.sum(axis=(1, 2)), np.vectorize(ink.get)(labels), rtol=1e-5)


def test_the_overlap_measures_by_hand():
    scores = np.array([[0.9, 0.8, 0.1], [0.9, 0.1, 0.8]])
    assert overlap.measure(scores, np.array([[1, 0], [0, 1]])) == {"error": 0.25, "both right": 0.5}


def test_a_subset_has_as_many_of_each_class(mnist):
    assert np.bincount(few_examples.subset(mnist.train, 7, seed=1).labels).tolist() == [7] * 10


def test_the_probe_reads_a_linear_angle_and_not_noise(rng):
    angles, labels, noise = rng.uniform(-45, 45, 600), np.arange(600) // 300, rng.random((600, 20))
    assert views.readable(noise + angles[:, None], angles, labels) > 0.99
    assert views.readable(noise, angles, labels) < 0.05


@pytest.mark.parametrize("rival", ["small", "lax cnn", "warned cnn"])
def test_half_of_the_face_data_is_faces(rival):
    train, _ = picasso.data_for(rival, seed=0, examples=48)
    assert train.images.shape == (48, 28, 28, 1) and train.labels.sum() == 24


def test_outranking_is_the_area_under_the_roc_curve_whatever_the_threshold():
    by_ink = np.c_[np.zeros(785), np.r_[np.ones(784), -1000]]  # which rejects everything
    ink = {kind: x.sum(axis=(1, 2, 3), dtype=float) for kind, x in picasso.held_out(20).items()}
    area = mannwhitneyu(ink["face"], ink["size"]).statistic / 20**2
    assert picasso.outranked(Linear(by_ink), 20)["face outranks size"] == pytest.approx(area)


def test_the_controls_are_a_blank_and_a_lone_mouth(rng):
    blank, mouth, face = (face_images(kind, 20, rng) for kind in ("blank", "mouth", "face"))
    assert not blank.any() and not mouth[:, :12].any()
    assert mouth[:, 12:].any(axis=(1, 2)).all() and face[:, :12].any(axis=(1, 2)).all()


def test_rejecting_everything_is_no_success_at_faces():
    never = SimpleNamespace(predict=lambda x: np.tile([1, 0], (len(x), 1)))
    found = picasso.measure(never, tests=4)
    assert found["place"] == 0 and found["face or place"] == 0.5


def test_the_linear_baseline_finds_the_pixel_that_tells(rng):
    images = rng.random((400, 3, 3, 1), np.float32)
    labels = rng.integers(2, size=400)
    images[:, 1, 2, 0] = labels
    fitted = Linear.fitted_to(Split(images[:300], labels[:300], (0, 1)))
    assert (fitted.predict(images[300:]).argmax(axis=1) == labels[300:]).all()


@pytest.mark.parametrize("name", records.EXPERIMENTS)
def test_the_record_holds_every_run_that_the_code_describes(name):
    record = json.loads(records.record_path(name).read_text())
    wanted = import_module(f"capsules_np.experiments.{name}").RUNS
    assert record["command"].endswith(name) and (len(record["seeds"]) >= 3 or name == "rates")
    expected = [settings | {"seed": seed} for seed in record["seeds"] for settings in wanted]
    assert [run["settings"] for run in record["runs"]] == expected


TINY_CONTROL = {"classes": 3, "hidden": (6,), "patch_size": 3, "training_parts": 7, "lam": 0.5}


@pytest.mark.parametrize("kind", agreement.KINDS)
def test_each_control_has_the_right_gradient(kind, rng):
    model = agreement.KINDS[kind](**TINY_CONTROL)
    assert max(model_errors(model, rng, geometric_problem(model, rng)).values()) < 1e-6


@pytest.mark.parametrize("pooled", [False, True])
def test_a_control_without_votes_averages_what_it_says(pooled, rng):
    model = controls.NoVotes(**TINY_CONTROL, pooled=pooled)
    params, _, x, _ = geometric_problem(model, rng)
    ink = x[:1, ..., 0]
    patches = model.patches(ink, find_parts(ink, 5))[0]
    b = np.array([perceptron(params, "voter", patch) for patch in patches])
    e = np.exp(b.mean(axis=0, keepdims=True) if pooled else b)
    expected = (e / e.sum(axis=1, keepdims=True)).mean(axis=0)
    assert_allclose(model.forward(params, ink, find_parts(ink, 5))[0][0], expected)


@pytest.mark.parametrize(("reach", "pooled"), [(0.5, False), (99, True)])
def test_pooling_nearby_runs_from_each_part_alone_to_all_together(reach, pooled, rng):
    nearby = controls.PooledNearby(**TINY_CONTROL, reach=reach)
    params, _, x, _ = geometric_problem(nearby, rng)
    expected = controls.NoVotes(**TINY_CONTROL, pooled=pooled).predict(params, {}, x)
    assert_allclose(nearby.predict(params, {}, x), expected)


def test_a_scenes_truth_is_where_and_how_the_digit_lies():
    arrow = np.zeros((1, 28, 28), np.float32)
    arrow[0, 2:4, 13:15] = 1  # 11 pixels above the middle
    truth = scenes.placed(arrow, np.array([7]), np.array([30 + 20j]), np.array([90]), 56)
    assert_allclose(truth.place, [19 + 20j], atol=1e-3)  # anticlockwise, so now to the left
