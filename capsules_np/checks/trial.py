"""One call of the user's function, and how its result compares with the right one."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from capsules_np._arrays import Array, Params

# Differences are measured relative to the largest entry. The second tolerance leaves room for an
# epsilon of up to 1e-5 in a squash.
TOLERANCE, EPSILON_TOLERANCE, FLOAT32_TOLERANCE = 2e-5, 1.5e-4, 5e-4


def parts_of(result: Any) -> tuple[Array, ...]:
    """A result as a tuple of arrays, whether it was one array or several."""
    return (
        tuple(map(np.asarray, result))
        if isinstance(result, tuple | list)
        else (np.asarray(result),)
    )


def takes(function: Callable[..., Any], keyword: str) -> bool:
    """Whether the function accepts this keyword, by name or through `**kwargs`."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


@dataclass(frozen=True)
class Trial:
    """What the function was given, what it should have returned, and what it did return."""

    inputs: Params
    settings: dict[str, Any]
    expected: tuple[Array, ...]
    tolerance: float
    got: tuple[Array, ...] = ()
    failure: str | None = None  # an exception, a wrong shape, or a changed argument
    error: Exception | None = None

    @property
    def right(self) -> bool:
        return self.equals(self.expected)

    @property
    def finite(self) -> bool:
        return all(np.isfinite(part).all() for part in self.got)

    def distance(self, result: Any) -> float:
        """The largest difference from `result`, relative to its largest entry."""
        if self.failure or not self.finite:
            return np.inf
        return max(
            float(np.abs(got - part).max() / max(np.abs(part).max(), 0.1))
            for got, part in zip(self.got, parts_of(result), strict=True)
        )

    def equals(self, result: Any) -> bool:
        single_precision = any(part.dtype.itemsize < 8 for part in self.got)
        return self.distance(result) <= (FLOAT32_TOLERANCE if single_precision else self.tolerance)

    def __str__(self) -> str:
        def show(name: str, *arrays: Array) -> str:
            texts = (
                np.array2string(a, precision=5, separator=", ", suppress_small=True) for a in arrays
            )
            return f"  {name} = " + ", ".join(" ".join(text.split()) for text in texts)

        lines = [show(name, array) for name, array in self.inputs.items()]
        lines += [f"  {name} = {value}" for name, value in self.settings.items()]
        outcome = f"  but {self.failure}" if self.failure else show("yours", *self.got)
        return "\n".join([*lines, show("right", *self.expected), outcome])


def attempt(
    function: Callable[..., Any],
    inputs: Params,
    settings: dict[str, Any],
    expected: Any,
    tolerance: float,
) -> Trial:
    """Call the function on copies of the inputs. Any failure is recorded, and not raised."""
    trial = Trial(inputs, settings, parts_of(expected), tolerance)
    copies = [array.copy() for array in inputs.values()]
    try:
        with np.errstate(all="ignore"):
            got = tuple(part.copy() for part in parts_of(function(*copies, **settings)))
    except Exception as error:
        return replace(trial, failure=f"it raised {type(error).__name__}: {error}", error=error)
    if failure := _wrong_form(got, trial.expected):
        return replace(trial, failure=failure)
    if not all(map(np.array_equal, copies, inputs.values())):
        return replace(trial, failure="it changed its arguments")
    pairs = zip(got, trial.expected, strict=True)
    return replace(trial, got=tuple(part.reshape(right.shape) for part, right in pairs))


def _wrong_form(got: tuple[Array, ...], expected: tuple[Array, ...]) -> str | None:
    """What is wrong with the result's types or shapes, if anything is."""
    if any(part.dtype.kind not in "fiu" for part in got):
        return "it did not return arrays of numbers (return the result alone, with no cache)"
    # Axes of size 1 are left over from broadcasting, and change no number.
    shapes, wanted = ([part.squeeze().shape for part in parts] for parts in (got, expected))
    if shapes == wanted:
        return None
    returned, needed = (" and ".join(str(p.shape) for p in parts) for parts in (got, expected))
    reordered = list(map(sorted, shapes)) == list(map(sorted, wanted))
    remedy = " (transpose it to our order of axes)" if reordered else ""
    return f"it returned shape {returned}, where {needed} is right{remedy}"
