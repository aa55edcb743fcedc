"""Find the fewest known mistakes that reproduce a function's results, and write the report."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from capsules_np.checks.mistakes import MISTAKES, Keys, rounds_run
from capsules_np.checks.operations import ROUNDS, Operation
from capsules_np.checks.trial import Trial, takes

Function = Callable[..., Any]
# A quick first test uses this relative difference, which is much looser than any tolerance.
NEAR = 0.01
SLIGHT = 0.01  # A relative difference below this could be caused by an epsilon in the squash.


@dataclass(frozen=True)
class Report:
    """What `compare` found. Print it for an explanation."""

    name: str
    ok: bool
    mistakes: tuple[str, ...] = ()  # the known mistakes that the function makes
    details: str = ""
    error: Exception | None = field(default=None, compare=False)  # what the function raised

    def __str__(self) -> str:
        return f"{self.name}: {'right' if self.ok else 'WRONG'}. {self.details}"


def explanation(operation: Operation, trials: list[Trial]) -> Keys | None:
    """The fewest mistakes that explain every trial: () if all are right, and None if none do."""
    groups = [("", *group) for group in operation.candidates if group != ROUNDS]
    combinations = [tuple(filter(None, keys)) for keys in product(*groups)]
    best = None
    for keys in sorted(combinations, key=len):
        if best is not None and len(keys) >= len(best):
            break
        for full in _with_rounds(operation, keys, trials[0]):
            shorter = best is None or len(full) < len(best)
            if shorter and all(_explains(operation, full, trial) for trial in trials):
                best = full
    order = [key for group in operation.candidates for key in group]
    return best and tuple(sorted(best, key=order.index))


def _with_rounds(operation: Operation, keys: Keys, trial: Trial) -> Iterator[Keys]:
    """`keys`, extended by each number of rounds whose output is near to the trial's.

    One long run gives the output after every round, so it tests all the numbers at once.
    """
    if operation.by_round is None:
        yield keys
    elif trial.got:
        outputs = operation.by_round(keys, *trial.inputs.values())
        near = np.abs(outputs - trial.got[0]).max(axis=(1, 2, 3)) < NEAR * np.abs(outputs).max()
        if near.any():
            for count in ((), *((key,) for key in ROUNDS)):
                if near[rounds_run(count, **trial.settings) - 1]:
                    yield keys + count


def _explains(operation: Operation, keys: Keys, trial: Trial) -> bool:
    if operation.by_round and rounds_run(keys, **trial.settings) == 0:
        return True  # a loop that never runs may raise, or return anything
    return trial.equals(operation.with_mistakes(keys, *trial.inputs.values(), **trial.settings))


def report_known(name: str, keys: Keys, opening: str = "") -> Report:
    """A report that names these mistakes, each with the lesson that explains it."""
    found = [MISTAKES[key] for key in keys]
    lines = [f"  - {mistake.message} (see notebooks/{mistake.lesson}.ipynb)" for mistake in found]
    details = "\n".join([f"{opening}It behaves exactly as if:", *lines])
    return Report(name, False, tuple(mistake.message for mistake in found), details)


def report_unknown(
    name: str,
    operation: Operation,
    function: Function,
    run: Function,
    trials: list[Trial],
    opening: str = "",
) -> Report:
    """A report that shows the smallest input on which the function differs from ours.

    If no small input shows a difference, it shows the first of the `trials` that did.
    """
    axes = sorted(set("".join(operation.axes.values())))
    small = sorted(product((1, 2, 3), repeat=len(axes)), key=np.prod)
    problems = (
        problem
        for sizes in small
        for problem in operation.problems(function, dict(zip(axes, sizes, strict=True)))
    )
    first = next(trial for trial in trials if not trial.right)
    # A small input must go wrong in the same way as the first. Some functions raise an error on an
    # axis of size 1, and that is not the mistake that we want to show.
    alike = (
        t
        for t in (run(*p) for p in problems)
        if not t.right and bool(t.failure) == bool(first.failure)
    )
    details = f"{opening}This is no mistake that we know. The smallest input found to differ:\n"
    details += str(next(alike, first))
    if operation.nan_mistake == "zero" and all(t.distance(t.expected) < SLIGHT for t in trials):
        details += "\nThe difference is slight. An epsilon above 1e-5 in the squash would do that."
    return Report(name, False, details=details + assumed_keywords(operation, function))


def assumed_keywords(operation: Operation, function: Function) -> str:
    """A note on each keyword that the function lacks, with the value that we assumed for it."""
    defaults = inspect.signature(operation.forward).parameters
    return "".join(
        f"\nYour function has no `{key}` keyword, so we took it to use {defaults[key].default}."
        for key in operation.settings
        if not takes(function, key)
    )
