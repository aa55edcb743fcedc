"""Each function that `compare` knows, written so that any known mistake can be switched on."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from capsules_np._arrays import Array
from capsules_np.checks.mistakes import MOST_ROUNDS

On = Collection[str]  # the keys of the mistakes to make

SQUASH_AXES = {"squash axis": -2, "squash batch": 0, "squash all": None, "squash entries": ()}
SOFTMAX_AXES = {"children": 1, "softmax batch": 0, "softmax all": None, "ones": ()}
FIXED_ROUNDS = {"never": 1} | {f"rounds {r}": r for r in range(2, MOST_ROUNDS + 1)}


def _softmax(b: Array, axis: Any) -> Array:
    e = np.exp(b - b.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def _chosen(on: On, options: dict[str, Any], right: Any) -> Any:
    return next((options[key] for key in on if key in options), right)


def squash(on: On, s: Array) -> Array:
    squared = (s * s).sum(_chosen(on, SQUASH_AXES, -1), keepdims=True)
    if "squash squares" in on:
        return s / (1 + np.sqrt(squared))
    top = squared if "squash direction" in on else np.sqrt(squared)
    return s * (top / ((0.5 if "squash half" in on else 1) + squared))


def votes(on: On, u: Array, W: Array) -> Array:
    if "shared W" in on:
        W = np.broadcast_to(W[0], W.shape)
    if "transposed W" in on:
        W = W.reshape(*W.shape[:2], W.shape[3], W.shape[2]).swapaxes(2, 3)
    return np.einsum("ijdk,nik->nijd", W, u)


def rounds_run(on: On, iterations: int = 3) -> int:
    """How many rounds it runs, when it is asked for `iterations`."""
    return int(_chosen(on, FIXED_ROUNDS, iterations + ("extra" in on) - ("short" in on)))


def routing_by_round(on: On, u_hat: Array, rounds: int = MOST_ROUNDS) -> Array:
    """v after each round: (rounds, n, j, d)."""
    b, axis, outputs = np.zeros(u_hat.shape[:3]), _chosen(on, SOFTMAX_AXES, 2), []
    for _ in range(rounds):
        s = np.einsum("nij,nijd->njd", _softmax(b, axis), u_hat)
        outputs.append(squash(on, s))
        a = np.einsum("nijd,njd->nij", u_hat, s if "unsquashed" in on else outputs[-1])
        if "batch sum" in on or "batch mean" in on:
            a[:] = a.sum(axis=0) / (len(a) if "batch mean" in on else 1)
        b = a if "replaced" in on else b + a
    return np.array(outputs)


def layer_by_round(on: On, u: Array, W: Array, rounds: int = MOST_ROUNDS) -> Array:
    return routing_by_round(on, votes(on, u, W), rounds)


def dynamic_routing(on: On, u_hat: Array, iterations: int = 3) -> Array:
    return routing_by_round(on, u_hat, rounds_run(on, iterations))[-1]


def capsule_layer(on: On, u: Array, W: Array, iterations: int = 3) -> Array:
    return dynamic_routing(on, votes(on, u, W), iterations)


def _reduced(on: On, terms: Array) -> Array:
    per_example = terms.mean(axis=1) if "class mean" in on else terms.sum(axis=1)
    total = per_example.sum() if "example sum" in on else per_example.mean()
    return total / 2 if "halved" in on else total


def margin_loss(on: On, lengths: Array, T: Array) -> Array:
    lengths = _softmax(lengths, 1) if "softmax" in on else lengths
    power, weight = 1 if "hinges" in on else 2, 1 if "no half" in on else 0.5
    present, absent = np.maximum(0, 0.9 - lengths), np.maximum(0, lengths - 0.1)
    return _reduced(on, T * present**power + weight * (1 - T) * absent**power)


def spread_loss(on: On, a: Array, T: Array, margin: float = 0.9) -> Array:
    shortfall = np.maximum(0, margin - ((T * a).sum(axis=1, keepdims=True) - a))
    counted = 1 - T * ("true class" not in on)
    return _reduced(on, counted * shortfall ** (1 if "hinges" in on else 2))


def em_routing(
    on: On, V: Array, a: Array, beta_u: Array, beta_a: Array, lambdas: Sequence[float] = (1, 2, 3)
) -> tuple[Array, Array]:
    R = np.full(V.shape[:3], 1 / V.shape[2])
    for lam in lambdas[::-1] if "falling" in on else lambdas:
        r = R * a[:, :, None]
        if "renormalised" in on:
            r = r / (r.sum(axis=2, keepdims=True) + 1e-300)
        S = r.sum(axis=1)
        w = (r / (S[:, None] + 1e-300))[..., None]
        mu = (w * V).sum(axis=1)
        squared = (V - mu[:, None]) ** 2
        var = (w * squared).sum(axis=1) + 1e-4
        cost = (beta_u[:, None] + np.log(var) / (1 if "log variance" in on else 2)).sum(axis=2) * S
        log_a = -np.logaddexp(0, -lam * (beta_a - cost))
        front = np.log(var) / (4 if "root" in on else 2)
        log_p = -(front[:, None] + squared / (2 * var[:, None])).sum(axis=3)
        R = _softmax(
            log_p + log_a[:, None] * ("no activation" not in on), 1 if "children" in on else 2
        )
    return mu, np.exp(log_a)


def squash_gradient(dv: Array, s: Array) -> Array:
    """The backward pass with the mistake "sum of s"."""
    n = np.linalg.norm(s, axis=-1, keepdims=True)
    across, along = n / (1 + n**2), 2 * n / (1 + n**2) ** 2
    return across * dv + (along - across) * s.sum(axis=-1, keepdims=True) * dv * s / n**2
