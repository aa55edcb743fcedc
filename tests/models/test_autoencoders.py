from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from capsules_np._arrays import rng_at
from capsules_np.checks.cases import tiny_models, tiny_problem
from capsules_np.layers import reference as layers_loops
from capsules_np.models import build_model
from capsules_np.papers.catalogue import CATALOGUE
from capsules_np.papers.scae import reference as scae_loops
from capsules_np.papers.scae.constellation import point_features
from capsules_np.papers.scae.matching_loss import all_or_none_matching
from capsules_np.papers.scae.scenes import constellation_scenes
from capsules_np.training import fit, load_bundled
from capsules_np.training.batches import batches


@pytest.mark.parametrize("all_or_none", [True, False])
def test_the_constellation_loss_equals_the_plain_loops(all_or_none, rng):
    model = replace(tiny_models()["constellation"], all_or_none=all_or_none)
    params, state, x, targets = tiny_problem(model, rng)
    V, z = np.zeros((2, 5, 2)), np.zeros((2, 5))
    for n, scene in enumerate(x):
        capsules = scae_loops.set_transformer(
            params, point_features(x)[n, scene[:, 2] > 0], blocks=1, heads=2
        )
        for m, (a, b, right, up, logit) in enumerate(capsules[[0, 0, 0, 1, 1]]):
            vote = complex(a, b) * complex(*params["shapes"][m]) + complex(right, up)
            V[n, m], z[n, m] = (vote.real, vote.imag), logit
    owner = model.owner if all_or_none else None
    expected = scae_loops.matching_loss(
        V, z, x[:, :, :2], x[:, :, 2], scale=model.unit, owner=owner
    )
    assert model.loss_forward(params, state, x, targets)[0].loss == pytest.approx(expected)


@pytest.mark.parametrize(("points", "capsules"), [(8, {0, 1}), (3, {2}), (2, {2}), (0, set())])
def test_a_whole_matching_turns_on_no_more_votes_than_it_must(points, capsules, rng):
    owner, present = np.repeat([0, 1, 2], [4, 4, 3]), np.arange(11)[None] < points
    cost = rng.random((1, 11, 11)) + 5 * (owner == (1 if points == 8 else 2))  # the dearest capsule
    vote_of = all_or_none_matching(cost, present, owner)
    assert sorted(vote_of[0]) == list(range(11)) and set(owner[vote_of[present]]) == capsules


def test_a_squares_corner_is_described_by_its_sides_and_its_diagonal():
    scene = np.array([[[0, 0, 1], [0, 1, 1], [9, 9, 0], [1, 0, 1], [1, 1, 1]]], float)
    distances, equal = np.split(point_features(scene)[0, 0, 2:], [5])
    assert_allclose(distances + 0.7, [1, 1, np.sqrt(2), 2, 2])
    assert_allclose(equal, [1, 0, 0, 0], atol=1e-5)


def test_several_looks_keep_the_votes_that_fit_best(rng):
    model = replace(tiny_models()["constellation"], looks=2)
    params, _, x, _ = tiny_problem(model, rng)
    _, V = model.explain(params, x)
    for n in range(2):
        scene, costs, votes = x[n : n + 1], [], []
        for sign in (1, -1):
            (V_n, z), _ = model.forward(params, scene * [sign, sign, 1])
            votes.append(sign * V_n)
            costs.append(
                scae_loops.matching_loss(
                    sign * V_n,
                    z,
                    scene[..., :2],
                    scene[..., 2],
                    scale=model.unit,
                    owner=model.owner,
                )
            )
        assert_allclose(V[n], votes[np.argmin(costs)][0], atol=1e-9)


def test_points_with_no_flag_of_presence_are_refused(rng):
    model = tiny_models()["constellation"]
    params, state, x, _ = tiny_problem(model, rng)
    with pytest.raises(ValueError, match="x must have shape"):
        model.predict(params, state, x[:, :, :2])


def parts_by_loops(params, x, noise=0):
    raw = layers_loops.perceptron(params, "encoder", x.reshape(2, -1)).reshape(2, 3, 7)
    M, d = scae_loops.affine_pose(raw[..., :6]), layers_loops.sigmoid(raw[..., 6] + noise)
    return M, d, layers_loops.warp(layers_loops.sigmoid(10 * params["templates"]), M, size=(4, 5))


def objects_by_loops(params, M, d, noise=0):
    parts = np.dstack([2 * (M - np.eye(2, 3)).reshape(2, 3, 6), d]).reshape(2, -1)
    raw = layers_loops.perceptron(params, "objects", parts).reshape(2, 2, 7)
    V = scae_loops.object_votes(scae_loops.affine_pose(0.3 * raw[..., :6]), params["objects.OP"])
    return V, layers_loops.sigmoid(raw[..., 6] + noise)


def test_the_stacked_loss_equals_the_plain_loops(rng):
    model = tiny_models()["scae"]
    params, state, x, targets = tiny_problem(model, rng)
    noise = rng_at(0.3).uniform(-1, 1, (2, 5))
    M, d, T = parts_by_loops(params, x, noise[:, :3])
    V, a = objects_by_loops(params, M, d, noise[:, 3:])
    M, V = ((pose * [0.4, 0.4, 1]).reshape(*pose.shape[:-2], 6) for pose in (M, V))
    expected = (
        scae_loops.pixel_mixture(T[:1], d[:1], x[:1, ..., 0])
        + scae_loops.object_mixture(M, d, V, a, 0.05 + np.exp(params["objects.spread"]))
        + model.sparsity_weight * scae_loops.prior_loss(a, rho=0.2)
    )
    outcome, _ = model.loss_forward(params, state, x, targets, progress=0.3)
    assert outcome.loss == pytest.approx(expected)
    _, quiet = objects_by_loops(params, *parts_by_loops(params, x)[:2])
    assert_allclose(model.predict(params, state, x) ** 2, quiet)


def test_the_objects_wait_for_their_share_of_the_run(rng):
    model = replace(tiny_models()["scae"], objects_from=0.4)
    problem = tiny_problem(model, rng)
    for progress, waiting in ((0.39, True), (0.4, False)):
        outcome, cache = model.loss_forward(*problem, progress=progress)
        grads = model.loss_backward(1.0, cache)
        assert (outcome.loss == outcome.metrics["pixel_loss"]) == waiting
        assert all(g.any() != (waiting and name.startswith("objects")) for name, g in grads.items())


@pytest.mark.parametrize("name", ["constellation", "scae", "transforming", "glom", "faces"])
def test_a_classs_defaults_are_those_of_the_bundled_model(name):
    model = load_bundled(name).model
    sizes = [model.image_shape] if hasattr(model, "image_shape") else []
    assert type(model)(*sizes) == model == build_model(name, (28, 28, 1), 10)


def test_a_size_of_the_competing_network_does_not_silently_give_that_network():
    with pytest.raises(ValueError, match="heads does not apply to the scae model"):
        build_model("scae", (28, 28, 1), 10, heads=4)
    assert build_model("competing-scae", (28, 28, 1), 10, heads=4).heads == 4


@pytest.mark.parametrize("name", ["scae", "transforming"])
def test_dark_ink_on_light_paper_is_learned_as_light_ink_is(name, mnist):
    x, y = mnist.train.images[:96], mnist.train.labels[:96]
    light, dark = (fit(name, ink, y, 2, 16, progress=False) for ink in (x, 255 - x))
    assert dark.model.background == 1
    assert dark.curves["loss"][-1] == pytest.approx(light.curves["loss"][-1], rel=0.1)


COMPETING = replace(tiny_models()["competing-scae"], noise=0)


def test_the_loss_of_competing_objects_equals_the_plain_loops(rng):
    model = COMPETING
    params, state, x, targets = tiny_problem(model, rng)
    M, d, T = parts_by_loops(params, x)
    parts = [np.c_[M[n].reshape(3, 6), d[n], np.eye(3)] for n in range(2)]
    objects = np.array([scae_loops.set_transformer(params, p, blocks=1, heads=2) for p in parts])
    V = scae_loops.object_votes(scae_loops.affine_pose(objects[..., :6]), params["objects.OP"])
    z = objects[..., 6:] + 10 * params["objects.has"]
    a = np.exp(z).sum(axis=2) / np.exp(z).sum(axis=(1, 2))[:, None]
    expected = (
        scae_loops.pixel_mixture(T, d, x[..., 0])
        + scae_loops.part_mixture(
            M.reshape(2, 3, 6), d, V.reshape(2, 2, 3, 6), z, sigma=model.pose_sigma
        )
        + model.sparsity_weight * scae_loops.sparsity_loss(a)
    )
    assert model.loss_forward(params, state, x, targets)[0].loss == pytest.approx(expected)
    assert_allclose(model.predict(params, state, x), a)


def test_scenes_hold_whole_squares_and_triangles(rng):
    scenes = constellation_scenes(50, rng)
    assert np.array_equal(scenes.images[:, :, 2] == 1, scenes.labels >= 0)
    for scene, labels in zip(scenes.images, scenes.labels, strict=True):
        assert labels.max() >= 0
        for k in set(labels.tolist()) - {-1}:
            corners = scene[labels == k, :2] - scene[labels == k, :2].mean(axis=0)
            assert len(corners) == (4, 4, 3)[k]
            assert_allclose(np.hypot(*corners.T), np.hypot(*corners[0]), rtol=1e-4)


def test_no_label_reaches_the_constellation_model(rng):
    x, targets = batches(
        constellation_scenes(70, rng),
        3,
        CATALOGUE["constellation"].recipe,
        CATALOGUE["constellation"].task,
    )(0)
    assert x.shape == (64, 11, 3) and targets.size == 0
