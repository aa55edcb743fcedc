"""`compare`: is this implementation right, and if not, which mistake does it make?"""

import inspect
from dataclasses import replace
from functools import partial, wraps
from typing import Any

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.checks.diagnosis import (
    Function,
    Report,
    assumed_keywords,
    explanation,
    report_known,
    report_unknown,
)
from capsules_np.checks.mistakes import squash_gradient
from capsules_np.checks.operations import OPERATIONS, ROUNDS, Operation, edge_cases
from capsules_np.checks.trial import Trial, attempt, parts_of, takes


def compare(name: str, forward: Function, backward: Function | None = None) -> Report:
    """Compare your own function with ours, on inputs chosen to reveal mistakes.

    `name` is "squash", "votes", "dynamic_routing", "em_routing", "margin_loss" or "spread_loss":
    `forward` takes the arrays that our `NAME_forward` does, and returns the result with no cache.
    Or it is "capsule_layer", for votes and dynamic routing in one: `forward(u, W)` returns v.
    `backward(upstream, *inputs)` returns the inputs' gradients. Each is also tried with other
    values of `iterations`, `lambdas` or `margin`, if it has that keyword.
    """
    if name not in OPERATIONS:
        raise ValueError(f"cannot compare {name!r}; choose from {', '.join(OPERATIONS)}")
    operation = OPERATIONS[name]
    if _ignores_keyword(operation, forward):
        forward, backward = _without_keywords(forward), backward and _without_keywords(backward)
    report = _judge_forward(name, operation, forward)
    # A loss that fails for no known reason may expect class numbers, so we try those too.
    if "targets" in operation.axes and not (report.ok or report.mistakes):
        by_label = _judge_forward(name, operation, _given_labels(forward))
        if by_label.ok or by_label.mistakes:
            report, backward = by_label, backward and _given_labels(backward)
        elif report.error and not by_label.error:
            note = "\nIt was given each row of targets as a class number."
            return replace(by_label, details=by_label.details + note)
    return _judge_backward(name, operation, backward) if report.ok and backward else report


def _ignores_keyword(operation: Operation, function: Function) -> bool:
    """Whether the function accepts our keyword through `**kwargs`, but does not use it.

    Its signature cannot tell us, so we look at whether the keyword changes its result.
    """
    for key, values in operation.settings.items():
        if takes(function, key) and key not in inspect.signature(function).parameters:
            inputs = operation.inputs(operation.sizes, np.random.default_rng(0))
            plain, *others = (
                _forward_trial(operation, function, inputs, settings)
                for settings in ({}, *({key: value} for value in values))
            )
            return bool(plain.got) and all(t.equals(plain.got) for t in others)
    return False


def _without_keywords(function: Function) -> Function:
    return lambda *arrays: function(*arrays)


def _given_labels(function: Function) -> Function:
    """Adapt a loss that takes each image's class number, where ours takes a one-hot row."""

    @wraps(function)
    def adapted(*arrays: Array, **settings: Any) -> Any:
        return function(*arrays[:-1], arrays[-1].argmax(axis=1), **settings)

    return adapted


def _forward_trial(
    operation: Operation, forward: Function, inputs: Params, settings: dict[str, Any]
) -> Trial:
    expected, _ = operation.forward(*inputs.values(), **settings)
    return attempt(forward, inputs, settings, expected, operation.tolerance)


def _judge_forward(name: str, operation: Operation, forward: Function) -> Report:
    run = partial(_forward_trial, operation, forward)
    trials = [run(*problem) for problem in operation.problems(forward, operation.sizes)]
    first, last = trials[0], trials[-1]
    if last.failure:
        shapes = ", ".join(f"{key} {array.shape}" for key, array in last.inputs.items())
        return Report(name, False, details=f"Given {shapes}, {last.failure}.", error=last.error)
    if first.got and first.finite and not run(first.inputs, first.settings).equals(first.got):
        return _report_unrepeatable(name, operation, first)

    found = explanation(operation, trials)
    if found is None:
        return report_unknown(name, operation, forward, run, trials)
    edges = [run(inputs, last.settings) for inputs in edge_cases(last.inputs)]
    # Squash can give NaN only on zeros, which are the first edge case. In EM routing, any of the
    # edge cases can make a variance 0.
    if operation.nan_mistake and not all(
        t.finite for t in (edges[:1] if operation.nan_mistake == "zero" else edges)
    ):
        found += (operation.nan_mistake,)
    # With no `iterations` keyword, one round looks the same as logits that are never updated.
    if set(found) & set(ROUNDS) and not first.settings:
        report = report_known(name, tuple("one round" if key == "never" else key for key in found))
        if name == "dynamic_routing":  # `mistakes` has the message for "never", as the manual says.
            report = replace(report, mistakes=report_known(name, found).mistakes)
        return replace(report, details=report.details + assumed_keywords(operation, forward))
    if found:
        return report_known(name, found)
    # On the edge cases, the result of EM routing depends on how the function avoids dividing by 0.
    # There are several right ways, so any finite result passes.
    if wrong := [t for t in edges if t.failure or not (t.right or name == "em_routing")]:
        return report_unknown(name, operation, forward, run, wrong)

    details = f"It agrees on all {len(trials) + len(edges)} inputs."
    if name == "margin_loss":
        several = last.inputs | {"targets": 1 - last.inputs["targets"]}
        if not run(several, {}).right:
            details += (
                " It handles one label for each image, so it will not do for overlapping digits."
            )
    return Report(name, True, details=details)


def _report_unrepeatable(name: str, operation: Operation, first: Trial) -> Report:
    """The report on a function that gave two different results for the same input.

    The usual cause is logits that are kept between calls. They spoil every call but the first, so
    only the first can show any other mistakes.
    """
    others = explanation(operation, [first]) if operation.by_round else None
    # For a whole layer there is a likelier cause: it draws a random W of its own.
    if others is not None or name == "dynamic_routing":
        return report_known(name, (*(others or ()), "kept"))
    cause = "It keeps something between calls, or draws random numbers, such as its own weights."
    return Report(name, False, details=f"The same call, made twice, gave two results. {cause}")


def _backward_trial(
    operation: Operation, backward: Function, inputs: Params, settings: dict[str, Any]
) -> Trial:
    y, cache = operation.forward(*inputs.values(), **settings)
    rng = np.random.default_rng(1)
    dy = tuple(np.array(rng.standard_normal(part.shape)).round(2) for part in parts_of(y))
    upstream: Any = dy if isinstance(y, tuple) else dy[0]

    def call(*arrays: Array, **settings: Any) -> Any:
        given = arrays[: len(dy)]
        return backward(given if isinstance(y, tuple) else given[0], *arrays[len(dy) :], **settings)

    named = {f"upstream{k if k else ''}": np.asarray(part) for k, part in enumerate(dy)}
    expected = operation.backward(upstream, cache)
    return attempt(call, named | inputs, settings, expected, operation.tolerance)


def _judge_backward(name: str, operation: Operation, backward: Function) -> Report:
    run = partial(_backward_trial, operation, backward)
    trials = [run(*problem) for problem in operation.problems(backward, operation.sizes)]
    if operation.nan_mistake == "zero":
        inputs, settings = next(operation.problems(backward, operation.sizes))
        at_zero = run(next(edge_cases(inputs)), settings)
        if all(trial.right for trial in trials) and not at_zero.finite:
            return report_known(
                name, ("zero",), "The forward pass is right, but not the backward. "
            )
    if all(trial.right for trial in trials):
        return Report(name, True, details="The forward and the backward pass both agree with ours.")
    key = "constant" if operation.by_round else {"squash": "sum of s"}.get(name)
    if key and all(t.equals(_mistaken_gradient(operation, t)) for t in trials):
        return report_known(name, (key,), "The forward pass is right. ")
    return report_unknown(
        name, operation, backward, run, trials, "The forward pass is right, but not the backward. "
    )


def _mistaken_gradient(operation: Operation, trial: Trial) -> Any:
    """The gradients that the operation's one known backward mistake would give."""
    dv, *inputs = trial.inputs.values()
    if not operation.by_round:
        return squash_gradient(dv, *inputs)
    _, cache = operation.forward(*inputs, constant_couplings=True, **trial.settings)
    return operation.backward(dv, cache)
