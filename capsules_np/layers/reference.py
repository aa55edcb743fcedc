"""The layers as plain loops: slow, and sharing no code with the fast passes."""

import math
from itertools import product

import numpy as np

from capsules_np._arrays import Array, Params


def conv2d(x: Array, w: Array, b: Array, *, stride: int = 1, padding: int = 0) -> Array:
    images, height, width, _ = x.shape
    kh, kw, _, out = w.shape
    tops = range(-padding, height + padding - kh + 1, stride)
    lefts = range(-padding, width + padding - kw + 1, stride)
    y = np.zeros((images, len(tops), len(lefts), out))
    for n, r, c, o in np.ndindex(y.shape):
        y[n, r, c, o] = b[o]
        for p, q in product(range(kh), range(kw)):
            row, column = tops[r] + p, lefts[c] + q
            if 0 <= row < height and 0 <= column < width:
                y[n, r, c, o] += x[n, row, column] @ w[p, q, :, o]
    return y


def relu(x: Array) -> Array:
    return np.reshape([value if value > 0 else 0.0 for value in x.flat], x.shape)


def sigmoid(x: Array) -> Array:
    return np.reshape([1 / (1 + math.exp(-value)) for value in x.flat], x.shape)


def dense(x: Array, w: Array, b: Array) -> Array:
    y = np.zeros((len(x), len(b)))
    for n, o in np.ndindex(y.shape):
        y[n, o] = b[o] + sum(x[n, m] * w[m, o] for m in range(len(w)))
    return y


def softmax(b: Array) -> Array:
    c = np.zeros(b.shape)
    for index in np.ndindex(b.shape):
        c[index] = math.exp(b[index]) / sum(math.exp(b_k) for b_k in b[index[:-1]])
    return c


def batch_norm(
    x: Array, gain: Array, bias: Array, *, statistics: tuple[Array, Array] | None = None
) -> Array:
    y = np.zeros(x.shape)
    for c in range(len(gain)):
        mean, var = (
            (s[c] for s in statistics) if statistics else (x[..., c].mean(), x[..., c].var())
        )
        y[..., c] = gain[c] * (x[..., c] - mean) / math.sqrt(var + 1e-5) + bias[c]
    return y


def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    y = np.zeros(x.shape)
    for row in np.ndindex(x.shape[:-1]):
        y[row] = gain * (x[row] - x[row].mean()) / math.sqrt(x[row].var() + 1e-5) + bias
    return y


def attention(
    Q: Array, K: Array, V: Array, *, heads: int = 1, present: Array | None = None
) -> Array:
    Y, d = np.zeros(Q.shape), Q.shape[2] // heads
    mask = np.ones((*Q.shape[:2], K.shape[1]))
    if present is not None:
        mask *= present if present.ndim == 3 else present[:, None]
    for n, query, head in np.ndindex(*Q.shape[:2], heads):
        own = np.s_[head * d : (head + 1) * d]
        keys = [k for k in range(K.shape[1]) if mask[n, query, k]]
        weights = softmax(np.array([Q[n, query, own] @ K[n, k, own] / math.sqrt(d) for k in keys]))
        for k, weight in zip(keys, weights, strict=True):
            Y[n, query, own] += weight * V[n, k, own]
    return Y


def perceptron(params: Params, name: str, x: Array) -> Array:
    layer = 1
    while f"{name}{layer}.w" in params:
        x = (relu(x) if layer > 1 else x) @ params[f"{name}{layer}.w"] + params[f"{name}{layer}.b"]
        layer += 1
    return x


def _interpolate(image: Array, row: float, column: float) -> float:
    return sum(
        value * max(0, 1 - abs(row - a)) * max(0, 1 - abs(column - b))
        for (a, b), value in np.ndenumerate(image)
    )


def bilinear(images: Array, rows: Array, columns: Array) -> Array:
    y = np.zeros(rows.shape)
    for m, p in np.ndindex(y.shape):
        y[m, p] = _interpolate(images[m], float(rows[m, p]), float(columns[m, p]))
    return y


def warp(templates: Array, M: Array, *, size: tuple[int, int]) -> Array:
    T = np.zeros((*M.shape[:2], *size))
    for n, m, row, column in np.ndindex(T.shape):
        pixel = np.array([column - (size[1] - 1) / 2, row - (size[0] - 1) / 2])
        u, v = np.linalg.solve(M[n, m, :, :2], pixel - M[n, m, :, 2] * max(size) / 2)
        height, width = templates[m].shape
        T[n, m, row, column] = _interpolate(templates[m], v + (height - 1) / 2, u + (width - 1) / 2)
    return T
