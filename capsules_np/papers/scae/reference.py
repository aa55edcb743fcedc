"""The capsule autoencoders as plain loops: slow, and sharing no code with the fast passes."""

import math
from itertools import permutations

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.layers.reference import (
    attention,
    layer_norm,
    perceptron,
)


def _gaussian(x: Array | float, mean: Array | float, sigma: float) -> float:
    each = np.exp(-((x - mean) ** 2) / (2 * sigma**2)) / math.sqrt(2 * math.pi * sigma**2)
    return float(np.prod(each))


def affine_pose(z: Array) -> Array:
    M = np.zeros((*z.shape[:-1], 2, 3))
    for index in np.ndindex(z.shape[:-1]):
        x, y, theta, p, q, k = z[index]
        cos, sin = math.cos(theta), math.sin(theta)
        p, q, k = math.tanh(p) / 2, math.tanh(q) / 2, math.tanh(k) / 2
        stretch = np.array([[math.exp(p), k, 0], [0, math.exp(q), 0], [0, 0, 1]])
        M[index] = np.array([[cos, -sin, x], [sin, cos, y]]) @ stretch
    return M


def pixel_mixture(T: Array, d: Array, x: Array, *, sigma: float = 0.25) -> float:
    total = 0.0
    for n, row, column in np.ndindex(x.shape):
        means, weights = [0, *T[n, :, row, column]], [0.05, *(d[n] * T[n, :, row, column])]
        densities = [_gaussian(x[n, row, column], mean, sigma) for mean in means]
        total -= math.log(np.average(densities, weights=weights))
    return total / len(x)


def object_votes(OV: Array, OP: Array) -> Array:
    V = np.zeros((len(OV), *OP.shape))
    last_row = [0] * (OP.shape[3] - 1) + [1]
    for n, k, m in np.ndindex(V.shape[:3]):
        V[n, k, m] = OV[n, k] @ np.vstack([OP[k, m], last_row])
    return V


def part_mixture(x: Array, d: Array, V: Array, z: Array, *, sigma: float = 1.0) -> float:
    total = 0.0
    for n, m in np.ndindex(d.shape):
        pi = np.exp(z[n]) / np.exp(z[n]).sum()
        p = sum(pi[k, m] * _gaussian(x[n, m], V[n, k, m], sigma) for k in range(len(pi)))
        total -= float(d[n, m]) * math.log(p)
    return total / len(x)


def object_mixture(x: Array, d: Array, V: Array, a: Array, sigma: Array) -> float:
    total = 0.0
    for n, m in np.ndindex(d.shape):
        p = sum(a[n, k] * _gaussian(x[n, m], V[n, k, m], sigma[k, m]) for k in range(len(sigma)))
        total -= float(d[n, m]) * math.log(1e-4 + p)
    return total / len(x)


def prior_loss(a: Array, *, rho: float) -> float:
    between = [(sum(column) / len(column) - rho) ** 2 for column in a.T]
    within = [(sum(row) - rho * len(row)) ** 2 for row in a]
    return float(500 * np.mean(between) + 0.3 * np.mean(within))


def sparsity_loss(a: Array) -> float:
    def entropy(q: Array) -> float:
        return -sum(share * math.log(share) for share in q)

    q = np.array([row / sum(row) for row in a])
    return sum(map(entropy, q)) / len(q) - entropy(q.mean(axis=0))


def matching_loss(
    V: Array, z: Array, x: Array, present: Array, *, scale: float = 0.1, owner: Array | None = None
) -> float:
    def cost(n: int, point: int, vote: int) -> float:
        a = 1 / (1 + math.exp(-z[n, vote]))
        if not present[n, point]:
            return -math.log(1 - a)
        return math.dist(V[n, vote], x[n, point]) / scale - math.log(a)

    def idle(n: int, order: tuple[int, ...]) -> int:
        """How many votes get no point, though another of their capsule's does."""
        if owner is None:
            return 0
        on = {owner[vote] for point, vote in enumerate(order) if present[n, point]}
        return sum(owner[vote] in on for point, vote in enumerate(order) if not present[n, point])

    def best(n: int) -> float:
        return min(
            (idle(n, order), sum(cost(n, point, vote) for point, vote in enumerate(order)))
            for order in permutations(range(z.shape[1]))
        )[1]

    return sum(map(best, range(len(V)))) / len(V)


def set_transformer(params: Params, parts: Array, *, blocks: int, heads: int) -> Array:
    """One set, of only the parts that are present: (parts, inputs) -> (objects, out)."""

    def block(name: str, X: Array, Y: Array) -> Array:
        p = {key.removeprefix(f"{name}."): value for key, value in params.items()}
        heard = attention(X[None] @ p["Wq"], Y[None] @ p["Wk"], Y[None] @ p["Wv"], heads=heads)[0]
        H = layer_norm(X + heard @ p["Wo"], p["norm1.gain"], p["norm1.bias"])
        return layer_norm(H + perceptron(p, "mlp", H), p["norm2.gain"], p["norm2.bias"])

    H = perceptron(params, "embed", parts)
    for t in range(blocks):
        H = block(f"block{t + 1}", H, H)
    return perceptron(params, "head", block("pool", params["queries"], H))
