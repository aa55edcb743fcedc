import numpy as np
import pytest
from numpy.testing import assert_allclose

from capsules_np import ops
from capsules_np.checks import relative_error
from capsules_np.papers.em import reference as em_loops
from capsules_np.papers.em.fast_routing import fast_em_routing_backward, fast_em_routing_forward
from capsules_np.routing import em_routing_backward, em_routing_forward


@pytest.fixture(params=range(3))
def inputs(request):
    rng = np.random.default_rng(request.param)
    return rng.standard_normal((2, 7, 3, 4)), rng.random((2, 7)), *rng.standard_normal((2, 3))


@pytest.fixture(params=["textbook", "fast"])
def passes(request):
    if request.param == "fast":
        return fast_em_routing_forward, fast_em_routing_backward
    return em_routing_forward, em_routing_backward


def test_one_iteration_by_hand():
    V, a = np.array([1.0, 4.0]).reshape(1, 2, 1, 1), np.array([[1.0, 0.5]])
    (mu, a_out), cache = em_routing_forward(
        V, a, np.array([0.3]), np.array([0.7]), lambdas=(2,), var_floor=0
    )
    assert_allclose([mu.item(), cache.var[0].item()], [2, 2])
    assert a_out.item() == pytest.approx(1 / (1 + np.exp(-2 * (0.7 - 1.5 * (0.3 + np.log(2) / 2)))))


def test_the_defaults_equal_the_plain_loops(inputs, passes):
    outputs, _ = passes[0](*inputs)
    for ours, loops in zip(outputs, em_loops.em_routing(*inputs), strict=True):
        assert_allclose(ours, loops, rtol=1e-9, atol=1e-12)


def test_the_cache_holds_every_iteration(inputs):
    (mu, a_out), cache = em_routing_forward(*inputs, lambdas=(0.1, 0.2, 0.3, 0.4))
    assert [len(x) for x in (cache.R, cache.mu, cache.var, cache.a)] == [4] * 4
    assert np.array_equal(cache.mu[-1], mu) and np.array_equal(cache.a[-1], a_out)
    assert_allclose(cache.R[0], 1 / 3)
    assert_allclose(np.sum(cache.R, axis=3), np.ones((4, 2, 7)))


def test_an_inactive_child_changes_nothing(inputs, passes):
    (V, a, *betas), (forward, backward) = inputs, passes
    a[:, 0], V[:, 0] = 0, 50
    outputs, cache = forward(V, a, *betas)
    for ours, without in zip(outputs, forward(V[:, 1:], a[:, 1:], *betas)[0], strict=True):
        assert_allclose(ours, without, rtol=1e-9)
    assert not backward(outputs, cache)[0][:, 0].any()


def test_an_example_ignores_the_rest_of_its_batch(inputs):
    V, a, *betas = inputs
    alone, _ = em_routing_forward(V[1:], a[1:], *betas)
    for one, both in zip(alone, em_routing_forward(V, a, *betas)[0], strict=True):
        assert_allclose(one, both[1:], rtol=1e-9)


@pytest.mark.parametrize("iterations", range(1, 11))
@pytest.mark.parametrize("case", ["one child", "identical votes", "no activation", "ordinary"])
def test_float32_stays_finite(case, iterations, rng, passes):
    V = rng.standard_normal((8, 1 if case == "one child" else 7, 3, 16), np.float32)
    if case == "identical votes":
        V[:] = V[:, :1]
    a = rng.random(V.shape[:2], np.float32) * (case != "no activation")
    betas = rng.standard_normal((2, 3), np.float32)
    outputs, cache = passes[0](V, a, *betas, lambdas=range(1, iterations + 1))
    upstream = tuple(rng.standard_normal(part.shape, np.float32) for part in outputs)
    for array in (*outputs, *passes[1](upstream, cache)):
        assert array.dtype == np.float32 and np.isfinite(array).all()
    assert outputs[0].any() == (case != "no activation")


@pytest.mark.parametrize("offset", [0, 1000])
def test_the_fast_routing_loses_little_to_cancellation(offset, rng):
    """Tight votes far from 0: uncentred, their squares would hold no trace of their variance."""
    V = (offset + 0.1 * rng.standard_normal((4, 9, 3, 16))).astype(np.float32)
    inputs = V, rng.random((4, 9), np.float32), *rng.standard_normal((2, 3), np.float32)
    settings = {"lambdas": (0.01, 0.02, 0.03), "var_floor": 0.01}
    exact, cache = em_routing_forward(*(each.astype(float) for each in inputs), **settings)
    ours, fast = fast_em_routing_forward(*inputs, **settings)
    upstream = [rng.standard_normal(each.shape, np.float32) for each in ours]
    exact += em_routing_backward(upstream, cache)
    for found, expected in zip(ours + fast_em_routing_backward(upstream, fast), exact, strict=True):
        assert relative_error(found, expected) < 5e-3


def test_exact_agreement_survives_a_change_of_viewpoint(rng):
    W, whole, T = rng.standard_normal((5, 1, 4, 4)), *rng.standard_normal((2, 4, 4))
    M = (whole @ np.linalg.inv(W[:, 0]))[None]
    activations = []
    for view in (np.eye(4), T):
        V = ops.pose_votes_forward(view @ M, W)[0].reshape(1, 5, 1, 16)
        (mu, a), _ = em_routing_forward(V, np.ones((1, 5)), *np.zeros((2, 1)), lambdas=(1e-3, 2e-3))
        assert_allclose(mu.reshape(4, 4), view @ whole, atol=1e-9)
        activations.append(a.item())
    assert activations[0] == pytest.approx(activations[1]) and 0.5 < activations[0] < 0.9


@pytest.mark.parametrize("settings", [{"lambdas": ()}, {"var_floor": -1}])
def test_bad_settings_are_named(settings, inputs, passes):
    with pytest.raises(ValueError, match=next(iter(settings))):
        passes[0](*inputs, **settings)
