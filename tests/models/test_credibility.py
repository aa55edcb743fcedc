"""The credibility network, against a list of every parse tree, and learning from pictures."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from capsules_np.checks import numerical_gradient
from capsules_np.papers.credibility.network import CredibilityNetwork, em_step, fit_by_em
from capsules_np.papers.credibility.shapes import outlines, pictures

EVERY_PICTURE = np.array(list(product((0.0, 1.0), repeat=4)))


@pytest.fixture
def net(rng):
    return CredibilityNetwork(*(rng.uniform(0.1, 0.9, shape) for shape in (2, (4, 3), (4, 3))))


def by_listing_trees(net, x):
    likelihood, present, r = 0, np.zeros(3), np.zeros((4, 3))
    for wholes, tree in product(product((0, 1), repeat=2), product(range(3), repeat=4)):
        w = np.array([1, *wholes])
        chance = np.prod(
            [a if there else 1 - a for a, there in zip(net.prior, wholes, strict=True)]
        )
        for i, j in enumerate(tree):
            chance *= w[j] * net.c[i, j] / (w @ net.c[i])
            chance *= net.p[i, j] if x[i] else 1 - net.p[i, j]
        likelihood += chance
        present += chance * w
        r[range(4), tree] += chance
    return np.log(likelihood), present / likelihood, r / likelihood


def test_a_parse_equals_the_sum_over_every_tree(net):
    listed = zip(*(by_listing_trees(net, x) for x in EVERY_PICTURE), strict=True)
    found = net.posterior(EVERY_PICTURE)[1], *net.parse(EVERY_PICTURE)
    for ours, theirs in zip(found, listed, strict=True):
        assert_allclose(ours, theirs, rtol=1e-10)
    assert_allclose(np.exp(found[0]).sum(), 1)


def test_the_m_step_counts_what_the_parses_say(net, rng):
    x = rng.integers(2, size=(30, 4))
    (present, r), (better, _) = net.parse(x), em_step(net, x)
    assert_allclose(better.prior, present[:, 1:].mean(axis=0))
    assert_allclose(better.p, (r * x[:, :, None]).sum(axis=0) / r.sum(axis=0))


def test_the_credibilities_move_by_the_likelihoods_gradient(net, rng):
    x = rng.integers(2, size=(30, 4))
    slope = numerical_gradient(lambda c: replace(net, c=c).posterior(x)[1].sum(), net.c)
    picked = net.parse(x)[1].sum(axis=0)
    c = net.c * picked / (picked - net.c * slope)
    assert_allclose(em_step(net, x)[0].c, c / c.sum(axis=1, keepdims=True), rtol=1e-6)


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_no_step_lowers_the_likelihood(share, rng):
    _, curve = fit_by_em(rng.random((40, 9)) < share, wholes=3, steps=60, seed=0)
    assert np.diff(curve).min() > -1e-9 and curve[-1] > curve[0]


def test_each_shape_gets_a_whole_with_no_labels(rng):
    x = pictures(rng.random((500, 6)) < 0.3, rng)
    runs = [fit_by_em(x, wholes=6, steps=30, seed=seed) for seed in range(3)]
    net, _ = max(runs, key=lambda run: run[1][-1])
    alone = net.parse(outlines())[0][:, 1:] > 0.5
    assert (alone.sum(axis=0) == 1).all() and (alone.sum(axis=1) == 1).all()


@pytest.mark.parametrize(
    ("x", "wholes", "message"),
    [
        (np.full((2, 4), 0.5), 2, "0 or 1"),
        (np.zeros((2, 4, 4)), 2, r"shape \(n, pixels\)"),
        (np.zeros((0, 4)), 2, "no pictures"),
        (np.zeros((2, 4)), 30, "12 or fewer"),
    ],
)
def test_bad_input_is_named(x, wholes, message):
    with pytest.raises(ValueError, match=message):
        fit_by_em(x, wholes=wholes, steps=1, seed=0)
