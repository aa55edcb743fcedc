"""`compare`: is this implementation right, and if not, which mistake does it make?"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from itertools import product
from typing import Any

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.checks.diagnosis import Keys, explanation
from capsules_np.checks.mistakes import MISTAKES
from capsules_np.checks.planted import squash_gradient
from capsules_np.checks.subjects import ROUNDS, SUBJECTS, Sizes, Subject, edge_cases
from capsules_np.checks.trial import Trial, attempt, parts_of, takes

Function = Callable[..., Any]
SLIGHT = 0.01  # a difference that an epsilon could make, as a share of the largest entry


@dataclass(frozen=True)
class Report:
    """Print it to read it."""

    name: str
    ok: bool
    mistakes: tuple[str, ...] = ()  # the known ones that it makes
    details: str = ""
    error: Exception | None = field(default=None, compare=False)  # what the function raised

    def __str__(self) -> str:
        return f"{self.name}: {'right' if self.ok else 'WRONG'}. {self.details}"


def compare(name: str, forward: Function, backward: Function | None = None) -> Report:
    """Hold your own function to ours, on inputs chosen to reveal mistakes.

    `name` is "squash", "votes", "dynamic_routing", "em_routing", "margin_loss" or "spread_loss":
    `forward` takes the arrays that our `NAME_forward` does, and returns the result with no cache.
    Or it is "capsule_layer", for votes and dynamic routing in one: `forward(u, W)` returns v.
    `backward(upstream, *inputs)` returns the inputs' gradients. Each is also tried with other
    values of `iterations`, `lambdas` or `margin`, if it has that keyword.
    """
    if name not in SUBJECTS:
        raise ValueError(f"cannot compare {name!r}; choose from {', '.join(SUBJECTS)}")
    subject = SUBJECTS[name]
    if _ignores_keyword(subject, forward):
        forward, backward = _without_keywords(forward), backward and _without_keywords(backward)
    report = _judge_forward(name, subject, forward)
    if "targets" in subject.axes and not (report.ok or report.mistakes):
        by_label = _judge_forward(name, subject, _given_labels(forward))
        if by_label.ok or by_label.mistakes:
            report, backward = by_label, backward and _given_labels(backward)
        elif report.error and not by_label.error:
            note = "\nIt was given each row of targets as a class number."
            return replace(by_label, details=by_label.details + note)
    return _judge_backward(name, subject, backward) if report.ok and backward else report


def _ignores_keyword(subject: Subject, function: Function) -> bool:
    """A `**kwargs` may hand our keyword on, or just swallow it. Only the results can tell."""
    for key, values in subject.settings.items():
        if takes(function, key) and key not in inspect.signature(function).parameters:
            inputs = subject.inputs(subject.sizes, np.random.default_rng(0))
            plain, *others = (
                _forward_trial(subject, function, inputs, settings)
                for settings in ({}, *({key: value} for value in values))
            )
            return bool(plain.got) and all(t.equals(plain.got) for t in others)
    return False


def _without_keywords(function: Function) -> Function:
    return lambda *arrays: function(*arrays)


def _given_labels(function: Function) -> Function:
    """For a loss that takes each image's class number, where ours takes a one-hot row."""

    @wraps(function)
    def adapted(*arrays: Array, **settings: Any) -> Any:
        return function(*arrays[:-1], arrays[-1].argmax(axis=1), **settings)

    return adapted


def _problems(
    subject: Subject, function: Function, sizes: Sizes
) -> Iterator[tuple[Params, dict[str, Any]]]:
    rng = np.random.default_rng(0)
    tried = [{k: v} for k, values in subject.settings.items() if takes(function, k) for v in values]
    for settings in tried or [{}, {}]:
        yield subject.inputs(sizes, rng), settings


def _forward_trial(
    subject: Subject, forward: Function, inputs: Params, settings: dict[str, Any]
) -> Trial:
    expected, _ = subject.forward(*inputs.values(), **settings)
    return attempt(forward, inputs, settings, expected, subject.tolerance)


def _judge_forward(name: str, subject: Subject, forward: Function) -> Report:
    run = partial(_forward_trial, subject, forward)
    trials = [run(*problem) for problem in _problems(subject, forward, subject.sizes)]
    first, last = trials[0], trials[-1]
    if last.failure:
        shapes = ", ".join(f"{key} {array.shape}" for key, array in last.inputs.items())
        return Report(name, False, details=f"Given {shapes}, {last.failure}.", error=last.error)
    if first.got and first.finite and not run(first.inputs, first.settings).equals(first.got):
        return _unsteady(name, subject, first)

    found = explanation(subject, trials)
    if found is None:
        return _unknown(name, subject, forward, run, trials)
    edges = [run(inputs, last.settings) for inputs in edge_cases(last.inputs)]
    # Squash is only at risk on zeros, the first edge. A variance can vanish on any of them.
    if subject.edge and not all(t.finite for t in (edges[:1] if subject.edge == "zero" else edges)):
        found += (subject.edge,)
    if set(found) & set(ROUNDS) and not first.settings:
        report = _named(name, tuple("one round" if key == "never" else key for key in found))
        if name == "dynamic_routing":  # programs compare with the shorter words for "never"
            report = replace(report, mistakes=_named(name, found).mistakes)
        return replace(report, details=report.details + _assumed(subject, forward))
    if found:
        return _named(name, found)
    # At its edges, EM's result depends on which guard was chosen, so being finite is enough.
    if wrong := [t for t in edges if t.failure or not (t.right or name == "em_routing")]:
        return _unknown(name, subject, forward, run, wrong)

    details = f"It agrees on all {len(trials) + len(edges)} inputs."
    if name == "margin_loss":
        several = last.inputs | {"targets": 1 - last.inputs["targets"]}
        if not run(several, {}).right:
            details += (
                " It handles one label for each image, so it will not do for overlapping digits."
            )
    return Report(name, True, details=details)


def _unsteady(name: str, subject: Subject, first: Trial) -> Report:
    """Kept logits spoil every call but the first, so only that one can show other mistakes."""
    others = explanation(subject, [first]) if subject.by_round else None
    # A whole layer has a likelier way to be unsteady: it draws a W of its own.
    if others is not None or name == "dynamic_routing":
        return _named(name, (*(others or ()), "kept"))
    cause = "It keeps something between calls, or draws random numbers, such as its own weights."
    return Report(name, False, details=f"The same call, made twice, gave two results. {cause}")


def _backward_trial(
    subject: Subject, backward: Function, inputs: Params, settings: dict[str, Any]
) -> Trial:
    y, cache = subject.forward(*inputs.values(), **settings)
    rng = np.random.default_rng(1)
    dy = tuple(np.array(rng.standard_normal(part.shape)).round(2) for part in parts_of(y))
    upstream: Any = dy if isinstance(y, tuple) else dy[0]

    def call(*arrays: Array, **settings: Any) -> Any:
        given = arrays[: len(dy)]
        return backward(given if isinstance(y, tuple) else given[0], *arrays[len(dy) :], **settings)

    named = {f"upstream{k if k else ''}": np.asarray(part) for k, part in enumerate(dy)}
    expected = subject.backward(upstream, cache)
    return attempt(call, named | inputs, settings, expected, subject.tolerance)


def _judge_backward(name: str, subject: Subject, backward: Function) -> Report:
    run = partial(_backward_trial, subject, backward)
    trials = [run(*problem) for problem in _problems(subject, backward, subject.sizes)]
    if subject.edge == "zero":
        inputs, settings = next(_problems(subject, backward, subject.sizes))
        at_zero = run(next(edge_cases(inputs)), settings)
        if all(trial.right for trial in trials) and not at_zero.finite:
            return _named(name, ("zero",), "The forward pass is right, but not the backward. ")
    if all(trial.right for trial in trials):
        return Report(name, True, details="The forward and the backward pass both agree with ours.")
    key = "constant" if subject.by_round else {"squash": "sum of s"}.get(name)
    if key and all(t.equals(_mistaken_gradient(subject, t)) for t in trials):
        return _named(name, (key,), "The forward pass is right. ")
    return _unknown(
        name, subject, backward, run, trials, "The forward pass is right, but not the backward. "
    )


def _mistaken_gradient(subject: Subject, trial: Trial) -> Any:
    dv, *inputs = trial.inputs.values()
    if not subject.by_round:
        return squash_gradient(dv, *inputs)
    _, cache = subject.forward(*inputs, constant_couplings=True, **trial.settings)
    return subject.backward(dv, cache)


def _named(name: str, keys: Keys, lead: str = "") -> Report:
    found = [MISTAKES[key] for key in keys]
    lines = [f"  - {mistake.says} (see notebooks/{mistake.lesson}.ipynb)" for mistake in found]
    details = "\n".join([f"{lead}It behaves exactly as if:", *lines])
    return Report(name, False, tuple(mistake.says for mistake in found), details)


def _unknown(
    name: str,
    subject: Subject,
    function: Function,
    run: Function,
    trials: list[Trial],
    lead: str = "",
) -> Report:
    """Search small sizes for a difference, and fall back on the trial that first showed one."""
    axes = sorted(set("".join(subject.axes.values())))
    small = sorted(product((1, 2, 3), repeat=len(axes)), key=np.prod)
    problems = (
        problem
        for sizes in small
        for problem in _problems(subject, function, dict(zip(axes, sizes, strict=True)))
    )
    first = next(trial for trial in trials if not trial.right)
    # A function that fails only on an axis of size 1 has another fault than the one we are after.
    alike = (
        t
        for t in (run(*p) for p in problems)
        if not t.right and bool(t.failure) == bool(first.failure)
    )
    details = f"{lead}This is no mistake that we know. The smallest input found to differ:\n"
    details += str(next(alike, first))
    if subject.edge == "zero" and all(t.distance(t.expected) < SLIGHT for t in trials):
        details += "\nThe difference is slight. An epsilon above 1e-5 in the squash would do that."
    return Report(name, False, details=details + _assumed(subject, function))


def _assumed(subject: Subject, function: Function) -> str:
    defaults = inspect.signature(subject.forward).parameters
    return "".join(
        f"\nYour function has no `{key}` keyword, so we took it to use {defaults[key].default}."
        for key in subject.settings
        if not takes(function, key)
    )
