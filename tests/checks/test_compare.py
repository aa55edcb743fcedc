"""Each wrong function here is written as a learner would, with no use of `checks.mistakes`."""

from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from capsules_np.capsnet import reference
from capsules_np.checks import compare
from capsules_np.checks.mistakes import MISTAKES
from capsules_np.checks.operations import OPERATIONS
from capsules_np.papers.em import reference as reference_em


def squash(s, axis=-1, epsilon=1e-8):
    squared = (s**2).sum(axis, keepdims=True)
    return squared / (1 + squared) * s / np.sqrt(squared + epsilon)


def routing(
    u_hat, iterations=3, *, over=2, shared=False, keep=1, b=0, more=0, squashed=None, **of_squash
):
    b = b + np.zeros(u_hat.shape[:3], u_hat.dtype)
    for _ in range(iterations + more):
        c = np.exp(b) / np.exp(b).sum(over, keepdims=True)
        v = (squashed or partial(squash, **of_squash))((c[..., None] * u_hat).sum(1))
        agreement = (u_hat * v[:, None]).sum(-1)
        b = keep * b + (agreement.mean(0, keepdims=True) if shared else agreement)
    return v


def layer(u, W, iterations=3, **slips):
    return routing((W @ u[:, :, None, :, None])[..., 0], iterations, **slips)


def ours(name):
    operation = OPERATIONS[name]

    def backward(upstream, *inputs, **settings):
        return operation.backward(upstream, operation.forward(*inputs, **settings)[1])

    return lambda *inputs, **settings: operation.forward(*inputs, **settings)[0], backward


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_right_code_passes(name, dtype):
    forward, backward = ours(name)
    report = compare(
        name, lambda *xs, **kw: forward(*(x.astype(dtype) for x in xs), **kw), backward
    )
    assert report.ok and "right" in str(report), report
    assert not report.mistakes


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_plain_loops_pass(name):
    loops = vars(reference_em) | vars(reference)
    loops["capsule_layer"] = lambda u, W: reference.dynamic_routing(reference.votes(u, W))
    assert compare(name, loops[name]).ok


SQUASHES = {  # from s, its squared length q, and an epsilon
    "under the root": lambda s, q, e: q / (1 + q) * s / np.sqrt(q + e),
    "beside the root": lambda s, q, e: q / (1 + q) * s / (np.sqrt(q) + e),
    "in the squared length": lambda s, q, e: s * np.sqrt(q + e) / (1 + q + e),
    "in the whole denominator": lambda s, q, e: q * s / ((1 + q) * np.sqrt(q) + e),
    "in both denominators": lambda s, q, e: q / (1 + q + e) * s / np.sqrt(q + e),
    "as a least length": lambda s, q, e: q / (1 + q) * s / np.maximum(np.sqrt(q), e),
}


@pytest.mark.parametrize("place", SQUASHES)
@pytest.mark.parametrize("epsilon", [1e-12, 1e-9, 1e-7, 1e-6, 1e-5])
def test_a_small_epsilon_passes_wherever_it_stands(epsilon, place):
    def guarded(s):
        return SQUASHES[place](s, (s**2).sum(-1, keepdims=True), epsilon)

    assert compare("squash", guarded).ok
    assert compare("dynamic_routing", partial(routing, squashed=guarded)).ok
    assert compare("capsule_layer", partial(layer, squashed=guarded)).ok
    assert compare("capsule_layer", lambda u, W: layer(u, W, squashed=guarded)).ok


@pytest.mark.slow
def test_a_large_epsilon_is_suspected():
    report = compare("capsule_layer", partial(layer, epsilon=1e-3))
    assert not report.ok and not report.mistakes and "An epsilon above" in str(report)


SLIPS = {
    "the softmax runs over children": {"over": 1},
    "squash runs over the wrong axis": {"axis": 1},
    "agreement is shared across the batch: it is averaged": {"shared": True},
    "the logits are replaced, not accumulated": {"keep": 0},
    "it is NaN at the zero vector": {"epsilon": 0},
}


def settings_for(slips):
    return {key: value for slip in slips for key, value in SLIPS[slip].items()}


@pytest.mark.parametrize("slips", [c for k in range(1, 6) for c in combinations(SLIPS, k)])
def test_any_number_of_routing_mistakes_are_named(slips):
    for name, function in {"dynamic_routing": routing, "capsule_layer": layer}.items():
        report = compare(name, partial(function, **settings_for(slips)))
        assert not report.ok and sorted(report.mistakes) == sorted(slips), report
        assert all(slip in str(report) for slip in slips) and "notebooks/0" in str(report)


@pytest.mark.parametrize("slips", [(), tuple(SLIPS)[:3]])
@pytest.mark.parametrize(
    ("rounds", "says"),
    [
        (1, "it runs only one iteration, or the logits are never updated"),
        (2, "it runs one iteration too few"),
        (4, "it runs one iteration too many"),
        (5, "it runs the wrong number of iterations: always 5"),
        (10, "it runs the wrong number of iterations: always 10"),
    ],
)
def test_rounds_are_counted_where_there_is_no_keyword(rounds, says, slips):
    report = compare("capsule_layer", lambda u, W: layer(u, W, rounds, **settings_for(slips)))
    visible = slips[:2] if rounds == 1 else slips  # one round never reads its agreement
    assert sorted(report.mistakes) == sorted([says, *visible]), report
    assert "no `iterations` keyword" in str(report)


@pytest.mark.parametrize(
    ("wrong", "says"),
    [
        (partial(routing, more=1), "it runs one iteration too many"),
        (partial(routing, more=-1), "it runs one iteration too few"),
        (lambda u_hat, iterations: routing(u_hat, 1), "the logits are never updated"),
        (
            lambda u_hat, iterations: routing(u_hat),
            "it runs the wrong number of iterations: always 3",
        ),
    ],
)
def test_rounds_are_counted_against_the_keyword(wrong, says):
    assert compare("dynamic_routing", wrong).mistakes == (says,)


def test_routing_that_never_updates_has_the_message_in_the_manual():
    report = compare("dynamic_routing", lambda u_hat: routing(u_hat, 1))
    assert report.mistakes == ("the logits are never updated",)
    assert "only one iteration" in str(report)


def test_a_keyword_that_is_only_swallowed_is_no_mistake():
    def swallowing(u, W, routings=3, **_):
        return layer(u, W, routings)

    assert compare("capsule_layer", swallowing).ok
    report = compare("capsule_layer", partial(swallowing, routings=2))
    assert report.mistakes == ("it runs one iteration too few",)


@pytest.mark.slow
def test_a_keyword_that_is_handed_on_is_still_varied():
    def handing_on(u, W, **settings):
        return layer(u, W, min(settings.get("iterations", 3), 3))

    assert not compare("capsule_layer", handing_on).ok


def column_layer(u, W, *, over=2, along=3, pool=None):
    """Every vector is a column, so the arrays have five axes, and v is (n, 1, j, d, 1)."""
    u_hat = (W @ u[:, :, None, :, None]).astype(np.float32)
    b = np.zeros_like(u_hat[:, :, :, :1])
    for _ in range(3):
        e = np.exp(b - b.max(over, keepdims=True))
        v = squash((e / e.sum(over, keepdims=True) * u_hat).sum(1, keepdims=True), along)
        agreement = u_hat.swapaxes(3, 4) @ v
        b = b + (pool(agreement, axis=0) if pool else agreement)
    return v


@pytest.mark.parametrize(
    ("habits", "words"),
    [
        ({}, []),
        ({"pool": np.sum}, ["summed"]),
        ({"over": 0}, ["softmax runs over the batch"]),
        ({"over": None}, ["softmax runs over the whole array"]),
        ({"over": -1}, ["every coupling is 1"]),
        ({"over": 1, "pool": np.mean, "along": -1}, ["children", "averaged", "entry by entry"]),
        ({"over": 1, "pool": np.mean, "along": 2}, ["children", "averaged", "wrong axis"]),
    ],
)
def test_a_layer_with_spare_axes_is_understood(habits, words):
    for finish in (np.asarray, np.squeeze):
        report = compare("capsule_layer", lambda u, W, f=finish: f(column_layer(u, W, **habits)))
        assert report.ok == (not words) and len(report.mistakes) == len(words), report
        assert all(word in said for word, said in zip(words, report.mistakes, strict=True))


def test_mistakes_in_the_votes_and_the_routing_are_named_together():
    def softer(s):
        squared = (s**2).sum(-1, keepdims=True)
        return s * np.sqrt(squared) / (0.5 + squared)

    report = compare("capsule_layer", lambda u, W: layer(u, W[:1], 4, keep=0, squashed=softer))
    assert report.mistakes == tuple(
        MISTAKES[key].message for key in ("shared W", "replaced", "extra", "squash half")
    )


def margin_by_label(lengths, labels):
    true = lengths[np.arange(len(labels)), labels]
    too_long = ((lengths - 0.1).clip(0) ** 2).sum(1) - (true - 0.1).clip(0) ** 2
    return ((0.9 - true).clip(0) ** 2 + too_long / 2).mean()


@pytest.mark.parametrize("loss", [margin_by_label, lambda v, T: margin_by_label(v, T.argmax(1))])
def test_a_margin_loss_for_one_label_is_accepted(loss):
    report = compare("margin_loss", loss)
    assert report.ok and not report.mistakes and "one label for each image" in str(report)
    assert "one label" not in str(compare("margin_loss", reference.margin_loss))


def test_an_unknown_mistake_in_a_loss_that_takes_labels_is_shown():
    report = compare("margin_loss", lambda v, labels: margin_by_label(0.9 * v, labels))
    assert not report.ok and not report.error and "yours = " in str(report)


def test_a_loss_that_takes_labels_is_checked_like_any_other():
    report = compare("margin_loss", lambda v, labels: margin_by_label(v, labels) * len(v) / 20)
    assert report.mistakes == tuple(
        MISTAKES[key].message for key in ("class mean", "example sum", "halved")
    )
    backward = ours("margin_loss")[1]
    for factor in (1, 2):
        report = compare(
            "margin_loss",
            margin_by_label,
            lambda dL, v, labels, k=factor: k * backward(dL, v, np.eye(v.shape[1])[labels]),
        )
        assert report.ok == (factor == 1)


@pytest.mark.parametrize(
    ("name", "wrong", "says"),
    [
        ("squash", lambda s: s * abs(s) / (1 + s**2), "entry by entry"),
        ("squash", lambda s: s / (1 + np.linalg.norm(s, axis=-1, keepdims=True)), "its squares"),
        ("votes", lambda u, W: np.einsum("jdk,nik->nijd", W[0], u), "share one W"),
        ("margin_loss", lambda v, T: reference.margin_loss(reference.softmax(v), T), "softmax"),
        (
            "margin_loss",
            lambda v, T: (T * (0.9 - v).clip(0) + (1 - T) * (v - 0.1).clip(0) / 2).sum(1).mean(),
            "not squared",
        ),
        ("spread_loss", lambda a, T: reference_em.spread_loss(a, T) + 0.81, "against itself"),
        (
            "em_routing",
            lambda V, a, u, b: reference_em.em_routing(V, 1.0 * (a > 0), u, b),
            "cancelled",
        ),
        ("em_routing", lambda *xs: reference_em.em_routing(*xs, lambdas=(3, 2, 1)), "λ falls"),
    ],
)
def test_other_mistakes_are_named(name, wrong, says):
    report = compare(name, wrong)
    assert len(report.mistakes) == 1 and says in report.mistakes[0], report


@pytest.mark.parametrize("slips", [(), tuple(SLIPS)[:2]])
def test_logits_kept_between_calls_are_named(slips):
    kept = {}

    def wrong(u_hat, iterations=3):
        v = routing(u_hat, iterations, b=kept.get(u_hat.shape, 0), **settings_for(slips))
        kept[u_hat.shape] = kept.get(u_hat.shape, 0) + (u_hat * v[:, None]).sum(-1)
        return v

    report = compare("dynamic_routing", wrong)
    assert report.mistakes == (*slips, "the logits are kept between calls")


@pytest.mark.slow
def test_a_layer_that_draws_its_own_weights_is_not_said_to_keep_logits():
    rng = np.random.default_rng(0)
    report = compare("capsule_layer", lambda u, W: layer(u, rng.standard_normal(W.shape)))
    assert not report.ok and not report.mistakes and "its own weights" in str(report)


@pytest.mark.parametrize("name", ["dynamic_routing", "capsule_layer"])
def test_detached_couplings_are_named(name):
    report = compare(name, ours(name)[0], partial(ours(name)[1], constant_couplings=True))
    assert report.mistakes == ("the backward pass holds the couplings constant",)


def test_an_unknown_mistake_in_the_backward_pass_is_shown():
    forward, backward = ours("dynamic_routing")
    report = compare("dynamic_routing", forward, lambda dv, u_hat: 1.01 * backward(dv, u_hat))
    assert not report.ok and "not the backward" in str(report) and "upstream = " in str(report)


def test_an_unknown_mistake_gets_the_smallest_input():
    report = compare("dynamic_routing", lambda u_hat: routing(u_hat[:, ::-1].cumsum(1)))
    assert not report.ok and not report.mistakes
    shown = next(line for line in str(report).splitlines() if "u_hat = " in line)
    assert np.shape(eval(shown.split("=")[1])) == (1, 2, 1, 1)


@pytest.mark.parametrize(
    ("wrong", "says"),
    [
        (lambda s: 1 / 0, "raised ZeroDivisionError"),
        (lambda s: squash(s)[0], "shape (3, 4), where (2, 3, 4) is right"),
        (lambda s: squash(s).swapaxes(0, 1), "transpose it"),
        (lambda s: None, "did not return arrays"),
        (lambda s: (squash(s), object()), "no cache"),
        (lambda s: np.copyto(s, squash(s)) or s, "changed its arguments"),
    ],
)
def test_trouble_is_reported_and_not_raised(wrong, says):
    report = compare("squash", wrong)
    assert not report.ok and says in str(report)


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match="choose from squash"):
        compare("squish", squash)


def test_every_lesson_that_is_named_exists():
    folder = Path(__file__).parents[2] / "notebooks"
    assert all((folder / f"{mistake.lesson}.ipynb").exists() for mistake in MISTAKES.values())
