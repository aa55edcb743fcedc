from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from capsules_np.capsnet import reference as capsnet_loops
from capsules_np.capsnet.prediction import routed_without_votes
from capsules_np.checks import check_gradients, numerical_gradient
from capsules_np.layers import reference as layers_loops
from capsules_np.routing import dynamic_routing_backward, dynamic_routing_forward


@pytest.fixture(params=range(3))
def u_hat(request):
    return np.random.default_rng(request.param).standard_normal((2, 5, 3, 4))


def test_the_worked_case():
    u_hat = np.array([[[[1, 0], [0, 1]], [[1, 0], [0, -1]], [[0, 1], [0, 1]]]], float)
    _, cache = dynamic_routing_forward(u_hat)
    couplings = [[0.5, 0.5, 0.5], [0.573685, 0.667501, 0.512111], [0.654452, 0.824092, 0.510236]]
    lengths = [[0.555556, 0.2], [0.643214, 0.252828], [0.709845, 0.303045]]
    assert_allclose([c[0, :, 0] for c in cache.c], couplings, atol=1e-6)
    assert_allclose([np.linalg.norm(v[0], axis=-1) for v in cache.v], lengths, atol=1e-6)


def test_couplings_sum_to_one_over_parents(u_hat):
    for c in dynamic_routing_forward(u_hat)[1].c:
        assert_allclose(c.sum(axis=2), np.ones((2, 5)))


def test_the_cache_holds_every_iteration(u_hat):
    v, cache = dynamic_routing_forward(u_hat, iterations=4)
    assert [len(x) for x in (cache.b, cache.c, cache.s, cache.v)] == [4] * 4
    assert not cache.b[0].any() and np.array_equal(cache.v[-1], v)
    for b, c, s in zip(cache.b, cache.c, cache.s, strict=True):
        assert_allclose(c, layers_loops.softmax(b))
        assert_allclose(s, np.einsum("nij,nijd->njd", c, u_hat))


def test_logits_accumulate(u_hat):
    assert_allclose(dynamic_routing_forward(u_hat)[0], capsnet_loops.dynamic_routing(u_hat))


def test_rotating_the_votes_rotates_the_output(u_hat, rng):
    rotation, _ = np.linalg.qr(rng.standard_normal((4, 4)))
    v, cache = dynamic_routing_forward(u_hat)
    turned, turned_cache = dynamic_routing_forward(u_hat @ rotation)
    assert_allclose(turned, v @ rotation, atol=1e-12)
    assert_allclose(turned_cache.c[-1], cache.c[-1])


def test_an_example_ignores_the_rest_of_its_batch(u_hat):
    assert_allclose(dynamic_routing_forward(u_hat[1:])[0], dynamic_routing_forward(u_hat)[0][1:])


def test_nothing_is_kept_between_calls(u_hat):
    first, _ = dynamic_routing_forward(u_hat)
    dynamic_routing_forward(u_hat[::-1])
    assert np.array_equal(dynamic_routing_forward(u_hat)[0], first)


def test_a_prior_breaks_a_tie():
    u_hat = np.array([[np.eye(2), np.eye(2)]])
    assert_allclose(dynamic_routing_forward(u_hat, iterations=10)[1].c[-1], 0.5)
    _, cache = dynamic_routing_forward(u_hat, iterations=10, prior=np.array([[0.1, 0], [0.1, 0]]))
    assert_allclose([cache.c[t][0, 0, 0] for t in (0, 2, 9)], [0.524979, 0.555964, 0.950957], 1e-5)


def test_the_gradient_passes_through_the_couplings(u_hat, rng):
    def error(constant):
        forward = partial(dynamic_routing_forward, constant_couplings=constant)
        return check_gradients(forward, dynamic_routing_backward, {"u": u_hat}, rng=rng)["u"]

    assert error(False) < 1e-6
    assert error(True) > 0.1


def test_constant_couplings_differentiate_the_last_sum_alone(u_hat, rng):
    v, cache = dynamic_routing_forward(u_hat, constant_couplings=True)
    dv = rng.standard_normal(v.shape)

    def loss(votes):
        return np.sum(dv * capsnet_loops.squash(np.einsum("nij,nijd->njd", cache.c[-1], votes)))

    assert np.array_equal(v, dynamic_routing_forward(u_hat)[0])
    assert_allclose(dynamic_routing_backward(dv, cache), numerical_gradient(loss, u_hat), atol=1e-8)


@pytest.mark.parametrize("settings", [{"iterations": 0}, {"prior": np.zeros(3)}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        dynamic_routing_forward(np.ones((2, 5, 3, 4)), **settings)


@pytest.mark.parametrize("iterations", [1, 2, 4])
def test_routing_without_votes_equals_the_plain_loops(iterations, rng):
    u, W = rng.standard_normal((2, 7, 5)), rng.standard_normal((7, 3, 4, 5))
    expected = capsnet_loops.dynamic_routing(capsnet_loops.votes(u, W), iterations=iterations)
    assert_allclose(routed_without_votes(u, W, iterations=iterations), expected)
