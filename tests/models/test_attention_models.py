import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from capsules_np import ops
from capsules_np.checks.cases import tiny_models, tiny_problem
from capsules_np.models import AttentionCapsNet, build_model
from capsules_np.papers.attention import reference as attention_loops
from capsules_np.papers.attention.features import BLOCKS, features_forward, predicted_features
from capsules_np.papers.scae import reference as scae_loops
from capsules_np.papers.scae.set_transformer import set_transformer_forward


def test_the_attention_net_equals_the_plain_loops(rng):
    model = tiny_models()["attention"]
    params, state, x, _ = tiny_problem(model, rng)
    state = {name: rng.uniform(0.5, 1.5, array.shape) for name, array in state.items()}
    expected = attention_loops.attention_capsnet(params, state, x)
    assert_allclose(model.forward(params, state, x)[0], expected)
    assert_allclose(model.predict(params, state, x), np.linalg.norm(expected, axis=2))


@pytest.mark.parametrize("shape", [(28, 28, 1), (14, 19, 3)])
def test_folded_normalisation_equals_batch_norm_in_training_and_prediction(shape, rng):
    model = build_model("attention", shape, 10)
    params, state = (
        {name: a + 0.05 * rng.random(a.shape) for name, a in group.items()}
        for group in model.init(rng)
    )
    h = x = rng.random((3, *shape))
    for name, (_, stride) in BLOCKS.items():
        w, b, gain, bias = (params[f"{name}.{key}"] for key in ("w", "b", "gain", "bias"))
        h = np.maximum(ops.conv2d_forward(h, w, b, stride=stride)[0], 0)
        state |= {f"{name}.mean": h.mean(axis=(0, 1, 2)), f"{name}.var": h.var(axis=(0, 1, 2))}
        h, _ = ops.batch_norm_forward(h, gain, bias)
    expected = (h * params["primary.w"]).sum(axis=(1, 2)) + params["primary.b"]
    assert_allclose(features_forward(params, None, x)[0], expected, atol=1e-7)
    assert_allclose(predicted_features(params, state, x), expected, atol=1e-7)


def test_the_running_statistics_settle_on_the_batchs(rng):
    model = tiny_models()["attention"]
    params, state, x, targets = tiny_problem(model, rng)
    for _ in range(200):
        state = model.loss_forward(params, state, x, targets)[0].state
    assert_allclose(
        model.forward(params, state, x)[0], model.forward(params, None, x)[0], atol=1e-4
    )


def test_the_attention_net_is_small():
    shapes, _ = build_model("attention", (28, 28, 1), 10).shapes()
    assert (
        sum(math.prod(shape) for name, shape in shapes.items() if "decoder" not in name) < 200_000
    )


@pytest.fixture
def encode(rng):
    params, *_ = tiny_problem(tiny_models()["constellation"], rng)

    def run(x, present):
        return set_transformer_forward(params, x, present=present, blocks=1, heads=2)[0]

    run.params = params
    return run


def test_a_set_transformer_equals_the_plain_loops_on_the_present_parts(encode, rng):
    x, present = rng.standard_normal((2, 6, 11)), np.array([[1, 0, 1, 1, 0, 1], [0, 0, 0, 0, 1, 0]])
    for y, parts, here in zip(encode(x, present), x, present, strict=True):
        assert_allclose(
            y,
            scae_loops.set_transformer(encode.params, parts[here > 0], blocks=1, heads=2),
        )


def test_order_and_absent_parts_change_nothing(encode, rng):
    x, present, order = rng.standard_normal((2, 6, 11)), np.tri(2, 6, 2), rng.permutation(6)
    y = encode(x, present)
    assert_allclose(encode(x[:, order], present[:, order]), y)
    assert_allclose(encode(np.where(present[:, :, None], x, 1e6), present), y)
    assert_allclose(encode(x[:, :4], present[:, :4]), y)
    assert not np.allclose(encode(x, np.ones((2, 6))), y)


def test_attention_with_no_key_present_is_zero_and_so_is_its_gradient(rng):
    Y, cache = ops.attention_forward(*rng.standard_normal((3, 2, 4, 6)), present=np.zeros((2, 4)))
    assert not Y.any() and not np.any(ops.attention_backward(np.ones(Y.shape), cache))


def test_exp_squash_is_the_identity_at_zero():
    v, cache = ops.exp_squash_forward(np.array([[0, 0], [1e-30, 0], [0, 1e15]], np.float32))
    assert_allclose(v, [[0, 0], [1e-30, 0], [0, 1]], rtol=1e-6)
    assert_allclose(ops.exp_squash_backward(np.ones((3, 2), np.float32), cache)[:2], 1)


def test_a_subclass_predicts_by_its_own_forward_pass(rng):
    class Halved(AttentionCapsNet):
        def forward(self, params, state, x):
            v, cache = super().forward(params, state, x)
            return v / 2, cache

    model = tiny_models()["attention"]
    inputs = *model.init(rng), rng.random((2, *model.image_shape))
    assert_allclose(2 * Halved(**vars(model)).predict(*inputs), model.predict(*inputs), rtol=1e-5)
