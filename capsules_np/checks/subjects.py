"""The functions that `compare` covers: the right answer, revealing inputs, and likely mistakes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from capsules_np import ops, routing
from capsules_np._arrays import Array, Params
from capsules_np.checks import planted
from capsules_np.checks.trial import EPSILON_TOLERANCE, TOLERANCE

Sizes = Mapping[str, int]
SIZES = {"n": 2, "i": 11, "j": 3, "d": 4, "k": 5}  # all different, so a wrong axis shows


@dataclass(frozen=True)
class Subject:
    forward: Callable[..., tuple[Any, Any]]
    backward: Callable[[Any, Any], Any]
    mistaken: Callable[..., Any]
    # Keys of MISTAKES that `mistaken` can make. Those in one group exclude each other.
    candidates: tuple[tuple[str, ...], ...]
    axes: dict[str, str]  # of each argument
    settings: dict[str, Any] = field(default_factory=dict)  # other values for its keyword
    edge: str | None = None  # the mistake that a NaN on an input of zeros means
    by_round: Callable[..., Array] | None = None  # `mistaken`, after each round of routing
    sizes: Sizes = field(default_factory=SIZES.copy)
    tolerance: float = TOLERANCE

    def inputs(self, sizes: Sizes, rng: np.random.Generator) -> Params:
        """Of order 1, since short votes hide most mistakes. Two decimals are easy to retype."""
        return {
            name: _draw(name, tuple(sizes[axis] for axis in axes), rng).round(2)
            for name, axes in self.axes.items()
        }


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
    return tuple((key,) for key in keys)


SQUASH = tuple(planted.SQUASH_AXES), ("squash squares", "squash direction", "squash half")
VOTES = _independent("shared W", "transposed W")
ROUNDS = ("extra", "short", *planted.FIXED_ROUNDS)
ROUTING = (
    tuple(planted.SOFTMAX_AXES),
    ("batch sum", "batch mean"),
    *_independent("replaced", "unsquashed"),
    ROUNDS,
    *SQUASH,
)
ITERATIONS = {"iterations": (3, 1, 2, 5)}  # the first trial should be one that routes
REDUCTIONS = ("hinges", "class mean", "example sum")
LOSS_SIZES = {"n": 7, "j": 10}  # some code has ten classes built in; and n = 2 would hide a half
SUBJECTS = {
    "squash": Subject(
        ops.squash_forward,
        ops.squash_backward,
        planted.squash,
        SQUASH,
        {"s": "njd"},
        edge="zero",
        tolerance=EPSILON_TOLERANCE,
    ),
    "votes": Subject(
        ops.votes_forward, ops.votes_backward, planted.votes, VOTES, {"u": "nik", "W": "ijdk"}
    ),
    "dynamic_routing": Subject(
        routing.dynamic_routing_forward,
        routing.dynamic_routing_backward,
        planted.dynamic_routing,
        ROUTING,
        {"u_hat": "nijd"},
        ITERATIONS,
        edge="zero",
        by_round=planted.routing_by_round,
        tolerance=EPSILON_TOLERANCE,
    ),
    "capsule_layer": Subject(
        _layer_forward,
        _layer_backward,
        planted.capsule_layer,
        (*VOTES, *ROUTING),
        {"u": "nik", "W": "ijdk"},
        ITERATIONS,
        edge="zero",
        by_round=planted.layer_by_round,
        tolerance=EPSILON_TOLERANCE,
    ),
    "em_routing": Subject(
        routing.em_routing_forward,
        routing.em_routing_backward,
        planted.em_routing,
        _independent(
            "children", "renormalised", "log variance", "root", "no activation", "falling"
        ),
        {"V": "nijd", "a": "ni", "beta_u": "j", "beta_a": "j"},
        {"lambdas": ((0.5,), (0.2, 0.4), (0.1, 0.2, 0.3))},
        edge="variance",
    ),
    "margin_loss": Subject(
        ops.margin_loss_forward,
        ops.margin_loss_backward,
        planted.margin_loss,
        _independent(*REDUCTIONS, "softmax", "no half", "halved"),
        {"lengths": "nj", "targets": "nj"},
        sizes=LOSS_SIZES,
    ),
    "spread_loss": Subject(
        ops.spread_loss_forward,
        ops.spread_loss_backward,
        planted.spread_loss,
        _independent(*REDUCTIONS, "true class"),
        {"a": "nj", "targets": "nj"},
        {"margin": (0.9, 0.3)},
        sizes=LOSS_SIZES,
    ),
}
