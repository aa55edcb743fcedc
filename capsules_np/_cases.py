"""Helpers for each folder's `cases.py`, which the tests and `capsules-np gradcheck` read.

A case is an operation together with small inputs to check it on. The axes of those inputs differ in
size, so that a sum over the wrong axis cannot pass by luck.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from capsules_np._arrays import Array, Params

Forward = Callable[..., tuple[Any, Any]]
Backward = Callable[[Any, Any], Any]
Problem = tuple[Params, Params, Array, Array]  # params, state, x, targets


@dataclass(frozen=True)
class Case:
    forward: Forward
    backward: Backward
    reference: Callable[..., Any]  # the forward pass, as plain loops
    inputs: Params


def case_maker(
    forward: Forward, backward: Backward, loops: Callable[..., Any]
) -> Callable[..., Case]:
    """A function that makes cases for this operation.

    It takes the inputs whose gradients are to be checked, and as keywords any other arguments.
    """

    def case(inputs: Params, **fixed: Any) -> Case:
        return Case(partial(forward, **fixed), backward, partial(loops, **fixed), inputs)

    return case


def normal(rng: np.random.Generator, **shapes: tuple[int, ...]) -> Params:
    return {name: rng.standard_normal(shape) for name, shape in shapes.items()}


def uniform(rng: np.random.Generator, **shapes: tuple[int, ...]) -> Params:
    """Inputs well inside (0, 1), to stand for probabilities, activations and variances."""
    return {name: rng.uniform(0.2, 0.9, shape) for name, shape in shapes.items()}


def noisy_start(model: Any, rng: np.random.Generator, noise: float = 0.1) -> tuple[Params, Params]:
    """Initial (params, state) in float64, with noise added, as a zero bias can hide a mistake."""
    params, state = model.init(rng)
    return {name: p + noise * rng.standard_normal(p.shape) for name, p in params.items()}, state


def classifier_problem(model: Any, rng: np.random.Generator) -> Problem:
    """Two images of noise, of the first class and of the last."""
    start = noisy_start(model, rng)
    return *start, rng.random((2, *model.image_shape)), np.eye(model.classes)[[0, -1]]
