"""The search for the fewest known mistakes that reproduce a function's results."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from capsules_np.checks.planted import rounds_run
from capsules_np.checks.subjects import ROUNDS, Subject
from capsules_np.checks.trial import Trial

Keys = tuple[str, ...]  # of MISTAKES
NEAR = 0.01  # a cheap first test, much looser than any tolerance


def explanation(subject: Subject, trials: list[Trial]) -> Keys | None:
    """The fewest mistakes that explain every trial: () if all are right, and None if none do."""
    groups = [("", *group) for group in subject.candidates if group != ROUNDS]
    combinations = [tuple(filter(None, keys)) for keys in product(*groups)]
    best = None
    for keys in sorted(combinations, key=len):
        if best is not None and len(keys) >= len(best):
            break
        for full in _with_rounds(subject, keys, trials[0]):
            shorter = best is None or len(full) < len(best)
            if shorter and all(_explains(subject, full, trial) for trial in trials):
                best = full
    order = [key for group in subject.candidates for key in group]
    return best and tuple(sorted(best, key=order.index))


def _with_rounds(subject: Subject, keys: Keys, trial: Trial) -> Iterator[Keys]:
    """`keys`, with each count of rounds that is worth trying. One long run tests them all."""
    if subject.by_round is None:
        yield keys
    elif trial.got:
        outputs = subject.by_round(keys, *trial.inputs.values())
        near = np.abs(outputs - trial.got[0]).max(axis=(1, 2, 3)) < NEAR * np.abs(outputs).max()
        if near.any():
            for count in ((), *((key,) for key in ROUNDS)):
                if near[rounds_run(count, **trial.settings) - 1]:
                    yield keys + count


def _explains(subject: Subject, keys: Keys, trial: Trial) -> bool:
    if subject.by_round and rounds_run(keys, **trial.settings) == 0:
        return True  # a loop that never runs may raise, or return anything
    return trial.equals(subject.mistaken(keys, *trial.inputs.values(), **trial.settings))
