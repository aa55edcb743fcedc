"""The transforming auto-encoder and GLOM."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from capsules_np.capsnet import reference as capsnet_loops
from capsules_np.checks.cases import model_errors, tiny_models, tiny_problem
from capsules_np.layers import reference as layers_loops
from capsules_np.papers.glom import reference as glom_loops
from capsules_np.papers.glom.model import Glom
from capsules_np.papers.glom.worms import together, worm_scenes
from capsules_np.papers.transforming.model import PROBES, r_squared


def moved(image, right, down):
    out = np.zeros((7, 8))
    for row, column in np.ndindex(out.shape):
        if 0 <= row - down < 7 and 0 <= column - right < 8:
            out[row, column] = image[row - down, column - right, 0]
    return out.ravel()


PLAIN = {"shared": (), "presence_gain": 0.03, "copies": 1, "ink_weight": 0}


@pytest.mark.parametrize("changes", [{}, PLAIN])
def test_the_transforming_loss_equals_the_plain_loops(changes, rng):
    model = replace(tiny_models()["transforming"], **changes)
    params, state, x, moves = tiny_problem(model, rng)
    shifts, sees = model.assign_copies(2, 1.0)
    assert (sees.sum(axis=0) == 1).all() and shifts.any() == (model.copies > 1)
    x_hat, gain = np.zeros((2, 56)), model.presence_gain
    for copy, n, i in np.argwhere(sees):
        h = moved(x[n], *shifts[copy, n])
        for k in range(len(model.shared)):
            h = np.maximum(0, h @ params[f"shared{k + 1}.w"] + params[f"shared{k + 1}.b"])
        seen = layers_loops.sigmoid(h @ params["recognise.w"] + params["recognise.b"])
        *position, z = params["pose.W"][i, 0] @ seen[2 * i : 2 * i + 2] + params["pose.b"][i]
        position += (moves[n] - shifts[copy, n]) / 3
        drawn = layers_loops.sigmoid(
            params["generate.W"][i, 0] @ position + params["generate.b"][i]
        )
        x_hat[n] += drawn @ params["patches.w"][4 * i : 4 * i + 4] / (1 + np.exp(-gain * z))
    wanted = np.array([moved(x[n], *moves[n]) for n in range(2)])
    expected = capsnet_loops.reconstruction_loss(x_hat, wanted)
    expected += model.ink_weight * sum(abs(w) for w in params["patches.w"].flat)
    assert model.loss_forward(params, state, x, moves)[0].loss == pytest.approx(expected)


def test_the_transforming_gradient_with_one_copy_and_a_slow_presence(rng):
    assert max(model_errors(replace(tiny_models()["transforming"], **PLAIN), rng).values()) < 1e-6


def test_r_squared_is_1_for_the_truth_and_0_for_no_movement():
    found = np.stack([PROBES, 0 * PROBES, -PROBES], axis=1)[None]
    assert_allclose(r_squared(found), [1, 0, -3])


@pytest.mark.parametrize("attention", [True, False])
def test_glom_equals_the_plain_loops(attention, rng):
    model = replace(tiny_models()["glom"], attention=attention)
    params, state, x, targets = tiny_problem(model, rng)

    def net(name, inputs):
        return layers_loops.perceptron(params, name, inputs)

    L = np.stack([net("see", x), np.zeros((2, 7, 4))])
    history = []
    for _ in range(model.training_steps(1.0)):
        old = L.copy()
        for level, n, cell in np.ndindex(2, 2, 7):
            (part, whole), place = old[:, n, cell], x[n, cell, :2]
            terms = (
                [whole, net("up", part)]
                if level
                else [part, net("see", x[n, cell]), net("down", np.r_[whole, place])]
            )
            near = old[level, n, np.abs(x[n, :, :2] - place).sum(axis=1) <= model.reach]
            terms += [layers_loops.softmax(near @ terms[0] / 2) @ near] * attention
            L[level, n, cell] = np.mean(terms, axis=0)
        history.append(L.copy())
    scored = np.array(history[model.iterations - 1 :])
    assert len(scored) > 1
    expected = model.change_weight * glom_loops.change_loss(scored)
    for L, level in product(scored, (0, 1)):
        expected += glom_loops.island_loss(L[level], targets[:, level]) / len(scored)
    assert_allclose(model.predict(params, state, x), scored[0, 1])
    assert model.loss_forward(params, state, x, targets)[0].loss == pytest.approx(expected)


def test_gloms_gradient_without_attention(rng):
    assert max(model_errors(replace(tiny_models()["glom"], attention=False), rng).values()) < 1e-6


def test_glom_trains_on_every_length_in_its_range():
    lengths = {Glom().training_steps(step / 300) for step in range(301)}
    assert lengths == set(range(8, 25)) and Glom(longest=1).training_steps(0.3) == 8


def test_worms_are_whole_and_never_cross(rng):
    scenes = worm_scenes(30, rng)
    same = together(scenes.images, scenes.labels)
    assert (same[:, 0].sum(axis=2) == 2).all() and (same[:, 1].sum(axis=2) == 6).all()
    steps = 2 * np.abs(scenes.images[:, :, None, :2] - scenes.images[:, None, :, :2]).sum(axis=3)
    assert ((steps == 0).sum(axis=2) == 1).all() and (steps[same[:, 0]] <= 1).all()
