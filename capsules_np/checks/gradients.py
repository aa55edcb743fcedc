"""The gradient checker: central differences against a random upstream gradient."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from capsules_np._arrays import Array, check_shape

TOLERANCE = 1e-6


def relative_error(a: Array, b: Array) -> float:
    """max |a − b| / max(|a|, |b|) over all entries. It is ∞ if one is not finite."""
    check_shape("b", np.asarray(b), np.shape(a))
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return float("inf")
    scale = max(np.abs(a).max(), np.abs(b).max())
    return float(np.abs(a - b).max() / scale) if scale else 0.0


def numerical_gradient(f: Callable[[Array], float], x: Array, *, step: float = 1e-6) -> Array:
    """∂f/∂x_k ≈ (f(x + step·e_k) − f(x − step·e_k)) / (2·step) for each entry k, in float64."""
    x = np.array(x, np.float64)
    gradient = np.empty_like(x)
    for k in np.ndindex(x.shape):
        centre = x[k]
        x[k] = centre + step
        above = float(f(x))
        x[k] = centre - step
        below = float(f(x))
        x[k] = centre
        gradient[k] = (above - below) / (2 * step)
    return gradient


def check_gradients(
    forward: Callable[..., tuple[Any, Any]],
    backward: Callable[[Any, Any], Any],
    inputs: Mapping[str, Array],
    *,
    rng: np.random.Generator,
    step: float = 1e-6,
) -> dict[str, float]:
    """The relative error of each input's gradient. A right one is at most 1e-6.

    `forward(*inputs.values())` returns (y, cache), and `backward(dy, cache)` the gradients in the
    same order; bind any settings first, with `functools.partial`. They are compared with central
    differences of L = Σ y · dy. The upstream dy is random, as a dy of ones hides many mistakes.
    """
    inputs = {name: np.array(x, np.float64) for name, x in inputs.items()}
    y, cache = forward(*inputs.values())
    dy = tuple(rng.standard_normal(np.shape(part)) for part in _as_tuple(y))
    gradients = _as_tuple(backward(dy if isinstance(y, tuple) else dy[0], cache))
    if len(gradients) != len(inputs):
        raise ValueError(f"backward returned {len(gradients)} gradients for {len(inputs)} inputs")

    def error(name: str, gradient: Array) -> float:
        def loss(x: Array) -> float:
            y, _ = forward(*{**inputs, name: x}.values())
            return sum(np.sum(part * d) for part, d in zip(_as_tuple(y), dy, strict=True))

        check_shape(f"the gradient of {name}", np.asarray(gradient), inputs[name].shape)
        return relative_error(gradient, numerical_gradient(loss, inputs[name], step=step))

    return {name: error(name, g) for name, g in zip(inputs, gradients, strict=True)}


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)
