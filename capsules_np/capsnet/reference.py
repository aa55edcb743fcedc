"""CapsNet as plain loops: slow, and sharing no code with the fast passes."""

import math
from itertools import product

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.layers.reference import (
    conv2d,
    dense,
    relu,
    sigmoid,
    softmax,
)


def length(v: Array) -> Array:
    lengths = np.zeros(v.shape[:-1])
    for capsule in np.ndindex(lengths.shape):
        lengths[capsule] = math.sqrt(sum(entry**2 for entry in v[capsule]))
    return lengths


def squash(s: Array) -> Array:
    v = np.zeros(s.shape)
    for capsule in np.ndindex(s.shape[:-1]):
        norm = length(s[capsule])
        if norm > 0:
            v[capsule] = norm**2 / (1 + norm**2) * s[capsule] / norm
    return v


def votes(u: Array, W: Array) -> Array:
    u_hat = np.zeros((len(u), *W.shape[:3]))
    for n, i, j in np.ndindex(u_hat.shape[:3]):
        u_hat[n, i, j] = W[i, j] @ u[n, i]
    return u_hat


def dynamic_routing(u_hat: Array, *, iterations: int = 3, prior: Array | None = None) -> Array:
    images, children, parents, dim = u_hat.shape
    v = np.zeros((images, parents, dim))
    for n in range(images):
        b = np.zeros((children, parents)) if prior is None else np.array(prior, float)
        for _ in range(iterations):
            c = [softmax(b[i]) for i in range(children)]
            for j in range(parents):
                s_j = np.sum([c[i][j] * u_hat[n, i, j] for i in range(children)], axis=0)
                v[n, j] = squash(s_j)
            for i, j in product(range(children), range(parents)):
                b[i, j] += u_hat[n, i, j] @ v[n, j]
    return v


def margin_loss(lengths: Array, targets: Array) -> float:
    total = 0.0
    for n, j in np.ndindex(lengths.shape):
        if targets[n, j]:
            total += max(0, 0.9 - float(lengths[n, j])) ** 2
        else:
            total += 0.5 * max(0, float(lengths[n, j]) - 0.1) ** 2
    return total / len(lengths)


def mask(v: Array, keep: Array) -> Array:
    images, parents, dim = v.shape
    masked = np.zeros((images, parents * dim))
    for n, j in product(range(images), range(parents)):
        if keep[n, j]:
            masked[n, j * dim : (j + 1) * dim] = v[n, j]
    return masked


def reconstruction_loss(x_hat: Array, x: Array) -> float:
    return sum((x_hat[pixel] - x[pixel]) ** 2 for pixel in np.ndindex(x.shape)) / len(x)


def capsnet(params: Params, x: Array, *, stride: int, iterations: int) -> Array:
    """The class capsules v."""
    h = relu(conv2d(x, params["conv.w"], params["conv.b"]))
    grid = conv2d(h, params["primary.w"], params["primary.b"], stride=stride)
    images, rows, columns, channels = grid.shape
    k = params["votes.W"].shape[3]
    positions = list(product(range(rows), range(columns), range(0, channels, k)))
    s = np.array([[grid[n, r, c, m : m + k] for r, c, m in positions] for n in range(images)])
    return dynamic_routing(votes(squash(s), params["votes.W"]), iterations=iterations)


def decoder(params: Params, v: Array, keep: Array) -> Array:
    h = relu(dense(mask(v, keep), params["decoder1.w"], params["decoder1.b"]))
    h = relu(dense(h, params["decoder2.w"], params["decoder2.b"]))
    return sigmoid(dense(h, params["decoder3.w"], params["decoder3.b"]))
