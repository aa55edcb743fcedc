"""Matrix capsules as plain loops: slow, and sharing no code with the fast passes."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.layers.reference import (
    conv2d,
    relu,
    sigmoid,
)

# A value for each (child, parent) that is connected. A child or a parent can be named by any key,
# so the same loops route both a dense layer and a convolutional one.
Links = dict[tuple[Any, Any], Any]


def pose_votes(M: Array, W: Array) -> Array:
    V = np.zeros((len(M), *W.shape))
    for n, i, j in np.ndindex(V.shape[:3]):
        V[n, i, j] = M[n, i] @ W[i, j]
    return V


def spread_loss(a: Array, targets: Array, *, margin: float = 0.9) -> float:
    total = 0.0
    for n, i in np.ndindex(a.shape):
        t = targets[n].argmax()
        if i != t:
            total += max(0, margin - float(a[n, t] - a[n, i])) ** 2
    return total / len(a)


def _fit_parent(
    V: Array, r: Array, beta_u: float, beta_a: float, lam: float, var_floor: float, scale: float
) -> tuple[Array, Array, float]:
    """The M-step for one parent, from its votes V (i, h) and their weights r (i,)."""
    S = sum(r)
    mu, var, cost = np.zeros(V.shape[1]), np.full(V.shape[1], var_floor), 0.0
    for h in range(V.shape[1]):
        if S > 0:
            mu[h] = sum(r[i] * V[i, h] for i in range(len(r))) / S
            var[h] += sum(r[i] * (V[i, h] - mu[h]) ** 2 for i in range(len(r))) / S
        cost += (beta_u + math.log(math.sqrt(var[h]))) * S
    return mu, var, lam * (beta_a - scale * cost)


def _assign_child(votes: Sequence[Array], parents: Sequence[tuple[Array, Array, float]]) -> Array:
    """The E-step for one child, from its vote for each parent and that parent's (μ, σ², z)."""
    log_ap = np.zeros(len(parents))
    for j, (mu, var, z) in enumerate(parents):
        log_ap[j] = -np.logaddexp(0, -z)
        for h in range(len(mu)):
            log_ap[j] -= math.log(2 * math.pi * var[h]) / 2
            log_ap[j] -= (votes[j][h] - mu[h]) ** 2 / (2 * var[h])
    ap = np.exp(log_ap - log_ap.max())
    return ap / ap.sum()


def _route(
    V: Links,
    a: Array,
    betas: Callable[[Any], tuple[float, float]],
    lambdas: Sequence[float],
    var_floor: float,
    scale: float,
) -> dict[Any, tuple[Array, float]]:
    """EM routing for one image: each parent's (μ, activation)."""
    parents_of: dict[Any, list[Any]] = {}
    children_of: dict[Any, list[Any]] = {}
    for i, j in V:
        parents_of.setdefault(i, []).append(j)
        children_of.setdefault(j, []).append(i)

    R = {(i, j): 1 / len(parents_of[i]) for i, j in V}
    fitted = {}
    for lam in lambdas:
        for j, children in children_of.items():
            votes = np.array([V[i, j] for i in children])
            r = np.array([R[i, j] * a[i] for i in children])
            fitted[j] = _fit_parent(votes, r, *betas(j), lam, var_floor, scale)
        for i, parents in parents_of.items():
            assignments = _assign_child([V[i, j] for j in parents], [fitted[j] for j in parents])
            R.update({(i, j): R_ij for j, R_ij in zip(parents, assignments, strict=True)})
    return {j: (mu, math.exp(-np.logaddexp(0, -z))) for j, (mu, _, z) in fitted.items()}


def m_step(
    V: Array,
    a: Array,
    R: Array,
    beta_u: Array,
    beta_a: Array,
    *,
    lam: float = 1.0,
    var_floor: float = 1e-4,
    cost_scale: float = 1.0,
) -> tuple[Array, Array, Array]:
    mu, var, z = np.zeros(V[:, 0].shape), np.zeros(V[:, 0].shape), np.zeros(R[:, 0].shape)
    for n, j in np.ndindex(z.shape):
        betas = float(beta_u[j]), float(beta_a[j])
        mu[n, j], var[n, j], z[n, j] = _fit_parent(
            V[n, :, j], R[n, :, j] * a[n], *betas, lam, var_floor, cost_scale
        )
    return mu, var, z


def e_step(V: Array, mu: Array, var: Array, z: Array) -> Array:
    R = np.zeros(V.shape[:3])
    for n, i in np.ndindex(V.shape[:2]):
        R[n, i] = _assign_child(list(V[n, i]), list(zip(mu[n], var[n], z[n], strict=True)))
    return R


def em_routing(
    V: Array,
    a: Array,
    beta_u: Array,
    beta_a: Array,
    *,
    lambdas: Sequence[float] = (1, 2, 3),
    var_floor: float = 1e-4,
    cost_scale: float = 1.0,
) -> tuple[Array, Array]:
    mu, a_out = np.zeros(V[:, 0].shape), np.zeros(V[:, 0, :, 0].shape)
    for n in range(len(V)):
        links: Links = {(i, j): V[n, i, j] for i, j in np.ndindex(V.shape[1:3])}
        found = _route(
            links, a[n], lambda j: (beta_u[j], beta_a[j]), lambdas, var_floor, cost_scale
        )
        for j in found:
            mu[n, j], a_out[n, j] = found[j]
    return mu, a_out


def primary_matrix_capsules(x: Array, w: Array, b: Array) -> tuple[Array, Array]:
    a = np.zeros((*x.shape[:3], len(b) // 17))
    M = np.zeros((*a.shape, 4, 4))
    for n, r, c, kind in np.ndindex(a.shape):
        y = [x[n, r, c] @ w[:, 17 * kind + m] + b[17 * kind + m] for m in range(17)]
        M[n, r, c, kind], a[n, r, c, kind] = np.reshape(y[:16], (4, 4)), y[16]
    return M, sigmoid(a)


def conv_capsules(
    M: Array,
    a: Array,
    W: Array,
    beta_u: Array,
    beta_a: Array,
    *,
    stride: int = 1,
    lambdas: Sequence[float] = (1, 2, 3),
    var_floor: float = 1e-4,
    normalise_cost: bool = False,
) -> tuple[Array, Array]:
    kh, kw, B, C = W.shape[:4]
    oh, ow = (M.shape[1] - kh) // stride + 1, (M.shape[2] - kw) // stride + 1
    M_out, a_out = np.zeros((len(M), oh, ow, C, 4, 4)), np.zeros((len(M), oh, ow, C))
    scale = a_out.size / a.size if normalise_cost else 1
    for n in range(len(M)):
        links: Links = {}
        for r, c, j, p, q, i in np.ndindex(oh, ow, C, kh, kw, B):
            child = (r * stride + p, c * stride + q, i)
            links[child, (r, c, j)] = (M[n][child] @ W[p, q, i, j]).ravel()
        found = _route(
            links, a[n], lambda j: (beta_u[j[2]], beta_a[j[2]]), lambdas, var_floor, scale
        )
        for parent, (mu, activation) in found.items():
            M_out[n][parent], a_out[n][parent] = mu.reshape(4, 4), activation
    return M_out, a_out


def class_capsules(
    M: Array,
    a: Array,
    W: Array,
    beta_u: Array,
    beta_a: Array,
    *,
    normalise_cost: bool = False,
    **settings: Any,
) -> tuple[Array, Array]:
    images, rows, columns, D = a.shape
    children, classes = list(np.ndindex(rows, columns, D)), W.shape[1]
    V = np.zeros((images, len(children), classes, 16))
    for n, (i, (r, c, kind)), j in product(range(images), enumerate(children), range(classes)):
        vote = M[n, r, c, kind] @ W[kind, j]
        vote[0, 3] += (r + 0.5) / rows
        vote[1, 3] += (c + 0.5) / columns
        V[n, i, j] = vote.ravel()
    scale = classes / len(children) if normalise_cost else 1
    mu, a_out = em_routing(V, a.reshape(images, -1), beta_u, beta_a, cost_scale=scale, **settings)
    return mu.reshape(images, classes, 4, 4), a_out


def em_capsnet(
    params: Params,
    x: Array,
    *,
    lambdas: Sequence[float],
    class_lambdas: Sequence[float],
    **rest: Any,
) -> tuple[Array, Array]:
    """The class poses and activations."""

    def routed(layer: str) -> tuple[Array, Array, Array]:
        return params[f"{layer}.W"], params[f"{layer}.beta_u"], params[f"{layer}.beta_a"]

    h = relu(conv2d(x, params["conv.w"], params["conv.b"], stride=2))
    M, a = primary_matrix_capsules(h, params["primary.w"], params["primary.b"])
    M, a = conv_capsules(M, a, *routed("caps1"), stride=2, lambdas=lambdas, **rest)
    M, a = conv_capsules(M, a, *routed("caps2"), lambdas=lambdas, **rest)
    return class_capsules(M, a, *routed("class"), lambdas=class_lambdas, **rest)
