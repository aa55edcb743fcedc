"""The check cases of every folder, and the table of their gradients' errors.

A folder's `cases.py` has `operation_cases(rng)` if it has operations, `TINY` models by name if it
has models, and `problem(model, rng)` if those are not classifiers of images.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np._cases import Case, Problem, classifier_problem
from capsules_np.capsnet import cases as capsnet
from capsules_np.checks.gradients import TOLERANCE, check_gradients
from capsules_np.layers import cases as layers
from capsules_np.papers.attention import cases as attention
from capsules_np.papers.catalogue import nearest_name
from capsules_np.papers.cnn import cases as cnn
from capsules_np.papers.em import cases as em
from capsules_np.papers.geometric import cases as geometric
from capsules_np.papers.geometric.faces import cases as faces
from capsules_np.papers.glom import cases as glom
from capsules_np.papers.scae import cases as scae
from capsules_np.papers.transforming import cases as transforming
from capsules_np.protocol import Model

FOLDERS: tuple[Any, ...] = (
    layers,
    capsnet,
    em,
    attention,
    geometric,
    faces,
    cnn,
    scae,
    transforming,
    glom,
)


def operation_cases(rng: np.random.Generator) -> dict[str, Case]:
    makers = [f.operation_cases for f in FOLDERS if hasattr(f, "operation_cases")]
    return {name: case for make in makers for name, case in make(rng).items()}


def tiny_models() -> dict[str, Model]:
    """One of each kind, small enough to differentiate numerically entry by entry."""
    return {name: model for f in FOLDERS for name, model in getattr(f, "TINY", {}).items()}


def tiny_problem(model: Any, rng: np.random.Generator) -> Problem:
    """(params, state, x, targets) in float64, for a batch of two."""
    name = nearest_name(model)
    folder = next((f for f in FOLDERS if name in getattr(f, "TINY", {})), None)
    return getattr(folder, "problem", classifier_problem)(model, rng)


def model_errors(
    model: Model,
    rng: np.random.Generator,
    problem: tuple[Params, Params, Array, Array] | None = None,
) -> dict[str, float]:
    """The relative error of the training loss's gradient, for every parameter."""
    params, state, x, targets = problem or tiny_problem(model, rng)

    def forward(*arrays: Array) -> tuple[float, Any]:
        changed = dict(zip(params, arrays, strict=True))
        outcome, cache = model.loss_forward(changed, state, x, targets)
        return outcome.loss, cache

    def backward(dloss: float, cache: Any) -> tuple[Array, ...]:
        grads = model.loss_backward(float(dloss), cache)
        return tuple(grads[name] for name in params)

    errors = check_gradients(forward, backward, params, rng=rng, step=1e-5)
    if max(errors.values()) <= TOLERANCE:
        return errors
    # Rounding can swamp a slope that is far smaller than the loss, and a longer step cures that.
    # A wrong gradient fails at both steps.
    again = check_gradients(forward, backward, params, rng=rng, step=3e-5)
    return {name: min(error, again[name]) for name, error in errors.items()}


def gradient_table(seed: int = 0) -> Iterator[tuple[str, str, float]]:
    """Rows of (operation, input, relative error)."""
    rng = np.random.default_rng(seed)
    for operation, case in operation_cases(rng).items():
        for name, error in check_gradients(
            case.forward, case.backward, case.inputs, rng=rng
        ).items():
            yield operation, name, error
    for model in tiny_models().values():
        for name, error in model_errors(model, rng).items():
            yield f"a whole {type(model).__name__}", name, error
