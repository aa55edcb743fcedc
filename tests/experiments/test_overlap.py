from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import center_of_mass

from capsules_np.capsnet.cases import tiny_capsnet
from capsules_np.capsnet.decoder import decoder_forward
from capsules_np.checks.cases import model_errors, tiny_models, tiny_problem
from capsules_np.course.experiments import overlap
from capsules_np.course.experiments.common import RIGID
from capsules_np.course.experiments.overlap.losses import TwoDigitLoss, TwoPoseLoss
from capsules_np.course.experiments.overlap.multi_mnist import in_top_two, overlaid, pairs
from capsules_np.models import build_model
from capsules_np.papers.geometric.cases import problem as geometric_problem
from capsules_np.papers.geometric.model import UNIT

LABELS = [[0, 1], [2, 0]]


def two_digits(rng):
    net = tiny_capsnet(image_shape=(7, 9, 1))
    params, state, _, _ = tiny_problem(net, rng)
    return TwoDigitLoss(net), (params, state, rng.random((2, 7, 9, 2)), np.eye(3)[LABELS])


def two_poses(rng):
    net = tiny_models()["geometric"]
    params, state, blots, _ = geometric_problem(net, rng)
    separate = np.concatenate([blots, blots[:, ::-1] * blots[::-1]], axis=3)
    return TwoPoseLoss(net), (params, state, separate, np.eye(3)[LABELS])


@pytest.mark.parametrize("case", [two_digits, pytest.param(two_poses, marks=pytest.mark.slow)])
def test_the_two_digit_loss_has_the_right_gradient(case, rng):
    loss, problem = case(rng)
    assert max(model_errors(loss, rng, problem).values()) < 1e-6


def test_each_digit_is_redrawn_from_its_own_capsule(rng):
    loss, (params, state, separate, targets) = two_digits(rng)
    expected = 0
    for digits, labels in zip(separate, LABELS, strict=True):
        v, _ = loss.net.forward(params, overlaid(digits[None]))
        for j, length in enumerate(np.linalg.norm(v[0], axis=1)):
            expected += max(0.9 - length, 0) ** 2 if j in labels else max(length - 0.1, 0) ** 2 / 2
        for k, j in enumerate(labels):
            drawn, _ = decoder_forward(params, v, np.eye(3)[[j]])
            error = np.sum((drawn - digits[..., k].ravel()) ** 2)
            expected += loss.net.reconstruction_weight * error / 2
    assert loss.loss_forward(params, state, separate, targets)[0].loss == pytest.approx(
        expected / 2
    )


def test_each_class_votes_for_its_own_digits_centre(rng):
    loss, (params, state, separate, targets) = two_poses(rng)
    view = loss.net.training_view(overlaid(separate))
    votes = loss.net.vote(params, view.patches, view.parts)
    presence, _ = loss.net.route(votes.V, votes.b, view.real)
    margin = loss.net.margin
    expected = 0
    for n, k in np.ndindex(2, 2):
        j, (row, column) = LABELS[n][k], center_of_mass(separate[n, :, :, k])
        upright = [(column + margin) / UNIT, (row + margin) / UNIT, 1, 0]
        astray = np.log(1 + 4 * np.sum((votes.V[n, :, j] - upright) ** 2, axis=1))
        expected += loss.net.pose_weight * view.parts.shares[n] @ astray - np.log(
            presence[n, j] + 1e-4
        )
    assert loss.loss_forward(params, state, separate, targets)[0].loss == pytest.approx(
        expected / 2
    )


@pytest.mark.parametrize(("degrees", "tolerance"), [(0, 1e-5), (180, 0.05)])
def test_pairs_are_two_whole_digits_of_different_classes(degrees, tolerance, mnist, rng):
    source = mnist.test.take(slice(4))
    separate, labels = pairs(source, 30, rng, degrees=degrees)
    assert separate.shape == (30, 36, 36, 2) and (labels[:, 0] != labels[:, 1]).all()
    ink = dict(zip(source.labels, source.pixels().sum(axis=(1, 2, 3)), strict=True))
    assert_allclose(separate.sum(axis=(1, 2)), np.vectorize(ink.get)(labels), rtol=tolerance)


def test_a_digit_is_found_if_it_is_among_the_best_two():
    scores = np.array([[0.9, 0.8, 0.1], [0.9, 0.1, 0.8]])
    assert in_top_two(scores, np.array([[1, 0], [0, 1]])).tolist() == [[True, True], [True, False]]


def test_both_models_see_the_same_pairs():
    small, cnn = (overlap.start(name, steps=2, seed=3, rate=0.01) for name in ("small", "cnn"))
    (separate, each), (x, both) = small.batch_at(1), cnn.batch_at(1)
    assert_allclose(overlaid(separate), x)
    assert_allclose(each.sum(axis=1), both)


def test_knowing_one_digit_of_each_pair_scores_a_half():
    _, labels = overlap.held_out_pairs(20)
    one = np.eye(10)[labels[:, 0]] - np.eye(10)[labels[:, 1]]
    found = overlap.measure(SimpleNamespace(predict=lambda x: one), 20)
    assert (found["accuracy"], found["both right"], found["most overlapped"]) == (0.5, 0, 0.5)


def test_the_margin_is_the_one_that_the_compared_model_pads_by(mnist):
    net, x = build_model("geometric", (28, 28, 1), 10, **RIGID), mnist.test.pixels(slice(1))
    row, column = center_of_mass(x[0, :, :, 0])
    centre = UNIT * net.training_view(x).pose[0, :2] - net.margin
    assert centre == pytest.approx([column, row], abs=1e-3)
