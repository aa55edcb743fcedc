"""The operations that `compare` covers: their right answers, test inputs and known mistakes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from capsules_np import ops, routing
from capsules_np._arrays import Array, Params
from capsules_np.checks import mistakes
from capsules_np.checks.trial import EPSILON_TOLERANCE, TOLERANCE, takes

Sizes = Mapping[str, int]
# The sizes all differ, so that a sum over the wrong axis gives a different result.
SIZES = {"n": 2, "i": 11, "j": 3, "d": 4, "k": 5}


@dataclass(frozen=True)
class Operation:
    """Our own forward and backward pass, and what is needed to test another version of them."""

    forward: Callable[..., tuple[Any, Any]]
    backward: Callable[[Any, Any], Any]
    with_mistakes: Callable[..., Any]  # the forward pass, making the mistakes that it is given
    # The keys of the mistakes that `with_mistakes` can make, in groups. A function can make at most
    # one mistake from each group.
    candidates: tuple[tuple[str, ...], ...]
    axes: dict[str, str]  # the axes of each argument, as letters
    settings: dict[str, Any] = field(default_factory=dict)  # the values to try for its keyword
    nan_mistake: str | None = None  # the mistake to report if an edge case gives NaN
    by_round: Callable[..., Array] | None = None  # `with_mistakes`, after each round of routing
    sizes: Sizes = field(default_factory=SIZES.copy)
    tolerance: float = TOLERANCE

    def inputs(self, sizes: Sizes, rng: np.random.Generator) -> Params:
        """Random inputs of order 1, since short votes hide most mistakes.

        They are rounded to two decimals, so that a user can type them in from a report.
        """
        return {
            name: _draw(name, tuple(sizes[axis] for axis in axes), rng).round(2)
            for name, axes in self.axes.items()
        }

    def problems(
        self, function: Callable[..., Any], sizes: Sizes
    ) -> Iterator[tuple[Params, dict[str, Any]]]:
        """Inputs and keywords to call `function` with: one problem for each value of its keyword.

        If it does not take the keyword, there are two problems with no keywords.
        """
        rng = np.random.default_rng(0)
        keywords = [
            {key: value}
            for key, values in self.settings.items()
            if takes(function, key)
            for value in values
        ]
        for settings in keywords or [{}, {}]:
            yield self.inputs(sizes, rng), settings


def edge_cases(inputs: Params) -> Iterator[Params]:
    """All zeros, very short and long vectors, another batch size, and for EM no active child."""
    first, x = next(iter(inputs.items()))
    yield from (inputs | {first: scale * x} for scale in (0, 0.01, 5))
    yield {
        key: array if key in ("W", "beta_u", "beta_a") else array[:1]
        for key, array in inputs.items()
    }
    if first == "V":
        yield inputs | {"a": 0 * inputs["a"]}


def _draw(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    if name == "targets":
        return np.eye(shape[1])[rng.integers(shape[1], size=shape[0])]
    if name in ("a", "lengths"):
        return rng.uniform(0.02, 0.98, shape)
    if name.startswith("beta"):
        return rng.uniform(0.1, 0.4, shape)  # so that the activations do not saturate
    return (0.4 if name == "W" else 0.8) * rng.standard_normal(shape)


def _layer_forward(
    u: Array, W: Array, *, iterations: int = 3, constant_couplings: bool = False
) -> tuple[Array, Any]:
    u_hat, votes = ops.votes_forward(u, W)
    v, routed = routing.dynamic_routing_forward(
        u_hat, iterations=iterations, constant_couplings=constant_couplings
    )
    return v, (votes, routed)


def _layer_backward(dv: Array, cache: Any) -> tuple[Array, Array]:
    votes, routed = cache
    return ops.votes_backward(routing.dynamic_routing_backward(dv, routed), votes)


def _independent(*keys: str) -> tuple[tuple[str, ...], ...]:
    """A group for each mistake, since any of them can be made together."""
    return tuple((key,) for key in keys)


SQUASH = tuple(mistakes.SQUASH_AXES), ("squash squares", "squash direction", "squash half")
VOTES = _independent("shared W", "transposed W")
ROUNDS = ("extra", "short", *mistakes.FIXED_ROUNDS)
ROUTING = (
    tuple(mistakes.SOFTMAX_AXES),
    ("batch sum", "batch mean"),
    *_independent("replaced", "unsquashed"),
    ROUNDS,
    *SQUASH,
)
# 3 comes first, as a single iteration would hide most mistakes.
ITERATIONS = {"iterations": (3, 1, 2, 5)}
REDUCTIONS = ("hinges", "class mean", "example sum")
# Some code assumes ten classes. With n = 2, a sum over examples and a halved loss would cancel.
LOSS_SIZES = {"n": 7, "j": 10}
OPERATIONS = {
    "squash": Operation(
        ops.squash_forward,
        ops.squash_backward,
        mistakes.squash,
        SQUASH,
        {"s": "njd"},
        nan_mistake="zero",
        tolerance=EPSILON_TOLERANCE,
    ),
    "votes": Operation(
        ops.votes_forward, ops.votes_backward, mistakes.votes, VOTES, {"u": "nik", "W": "ijdk"}
    ),
    "dynamic_routing": Operation(
        routing.dynamic_routing_forward,
        routing.dynamic_routing_backward,
        mistakes.dynamic_routing,
        ROUTING,
        {"u_hat": "nijd"},
        ITERATIONS,
        nan_mistake="zero",
        by_round=mistakes.routing_by_round,
        tolerance=EPSILON_TOLERANCE,
    ),
    "capsule_layer": Operation(
        _layer_forward,
        _layer_backward,
        mistakes.capsule_layer,
        (*VOTES, *ROUTING),
        {"u": "nik", "W": "ijdk"},
        ITERATIONS,
        nan_mistake="zero",
        by_round=mistakes.layer_by_round,
        tolerance=EPSILON_TOLERANCE,
    ),
    "em_routing": Operation(
        routing.em_routing_forward,
        routing.em_routing_backward,
        mistakes.em_routing,
        _independent(
            "children", "renormalised", "log variance", "root", "no activation", "falling"
        ),
        {"V": "nijd", "a": "ni", "beta_u": "j", "beta_a": "j"},
        {"lambdas": ((0.5,), (0.2, 0.4), (0.1, 0.2, 0.3))},
        nan_mistake="variance",
    ),
    "margin_loss": Operation(
        ops.margin_loss_forward,
        ops.margin_loss_backward,
        mistakes.margin_loss,
        _independent(*REDUCTIONS, "softmax", "no half", "halved"),
        {"lengths": "nj", "targets": "nj"},
        sizes=LOSS_SIZES,
    ),
    "spread_loss": Operation(
        ops.spread_loss_forward,
        ops.spread_loss_backward,
        mistakes.spread_loss,
        _independent(*REDUCTIONS, "true class"),
        {"a": "nj", "targets": "nj"},
        {"margin": (0.9, 0.3)},
        sizes=LOSS_SIZES,
    ),
}
