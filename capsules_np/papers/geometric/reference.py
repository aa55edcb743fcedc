"""The geometric network as plain loops: slow, and sharing no code with the fast passes."""

import math
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.layers.reference import bilinear, perceptron


def _rotation(q: complex) -> Array:
    return np.array([[q.real, -q.imag], [q.imag, q.real]])


def gradient(ink: Array, row: int, column: int) -> complex:
    total = sum(math.exp(-(k**2) / 2) for k in range(-3, 4)) ** 2
    slope = 0j
    for (r, c), value in np.ndenumerate(ink):
        down, right = r - row, c - column
        if max(abs(down), abs(right)) <= 3:
            slope += value * complex(right, down) * math.exp(-(down**2 + right**2) / 2) / total
    return slope


def patch(ink: Array, z: complex, q: complex, size: int, spacing: float, spread: float) -> Array:
    values = []
    for down, right in np.ndindex(size, size):
        steps = np.array([right, down]) - (size - 1) / 2
        offset = spacing * steps * (1 + spread * (2 * steps / (size - 1)) ** 2)
        column, row = np.array([z.real, z.imag]) + _rotation(q) @ offset
        values.append(bilinear(ink[None], np.array([[row]]), np.array([[column]]))[0, 0])
    return np.array(values)


def _matrix(z: complex, q: complex) -> Array:
    return np.vstack([np.c_[_rotation(q), [z.real, z.imag]], [0, 0, 1]])


def similarity_votes(y: Array, M: Array) -> Array:
    """As a product of two poses, M W, in homogeneous coordinates."""
    V = np.zeros((*y.shape[:3], 4))
    for n, i, j in np.ndindex(y.shape[:3]):
        d, r = complex(*y[n, i, j, :2]), complex(*y[n, i, j, 2:4])
        W = _matrix(d, math.exp(y[n, i, j, 4]) * r / abs(r))
        whole = _matrix(complex(*M[n, i, :2]), complex(*M[n, i, 2:])) @ W
        V[n, i, j] = *whole[:2, 2], *whole[:2, 0]
    return V


def rigid_votes(y: Array, z: Array, q: Array) -> Array:
    same_size = np.concatenate([y, np.zeros((*y.shape[:3], 1))], axis=3)
    return similarity_votes(same_size, np.stack([z.real, z.imag, q.real, q.imag], axis=2))


def _squared(u: Array, v: Array) -> float:
    return math.dist(u, v) ** 2


def _in_sizes(u: Array, v: Array) -> float:
    return _squared(u, v) / (math.hypot(*u[2:]) * math.hypot(*v[2:]))


def pose_distance(V: Array, P: Array) -> Array:
    D = np.zeros(V.shape[:-1])
    for at in np.ndindex(D.shape):
        D[at] = _in_sizes(V[at], P[at])
    return D


def mean_pose(V: Array, weight: Array) -> Array:
    M = np.zeros((len(V), V.shape[2], 4))
    for n, j in np.ndindex(M.shape[:2]):
        M[n, j] = np.average(V[n, :, j], axis=0, weights=weight[n, :, j] + 1e-6)
    return M


def top_down(V: Array, P: Array, *, lam: float = 1.0, gain: float = 4.0) -> Array:
    t = np.ones(V.shape[:3])
    for at in np.ndindex(t.shape):
        t[at] += gain * math.exp(-lam * _in_sizes(V[at], P[at]))
    return t


def similarity_routing(
    V: Array,
    a: Array | None = None,
    t: Array | None = None,
    *,
    iterations: int = 3,
    lam: float = 3.0,
    epsilon: float = 0.02,
    distance: Callable[[Array, Array], float] = _in_sizes,
) -> Array:
    images, parts, classes, _ = V.shape
    c = np.full((images, parts, classes), 1 / classes)
    for _ in range(iterations):
        e = np.zeros(c.shape)
        for n, i, j, k in np.ndindex(images, parts, classes, parts):
            if k != i:
                K = math.exp(-lam * distance(V[n, i, j], V[n, k, j]))
                e[n, i, j] += (1 / parts if a is None else a[n, k]) * c[n, k, j] * K
        e = e if t is None else t * e
        for n, i, j in np.ndindex(c.shape):
            c[n, i, j] = e[n, i, j] / (epsilon + sum(e[n, i]))
    return c


kernel_routing = partial(similarity_routing, distance=_squared)


def presence_loss(presence: Array, targets: Array) -> float:
    return -sum(math.log(presence[n, j] + 1e-4) for n, j in np.argwhere(targets)) / len(targets)


def pose_loss(V: Array, pose: Array, a: Array, targets: Array) -> float:
    total = 0.0
    for n, j in np.argwhere(targets):
        for i in range(V.shape[1]):
            total += float(a[n, i]) * math.log(1 + 4 * _squared(V[n, i, j], pose[n]))
    return total / len(V)


def similarity_loss(V: Array, pose: Array, a: Array, targets: Array) -> float:
    total = 0.0
    for (n, j), i in product(np.argwhere(targets), range(V.shape[1])):
        ratio = math.hypot(*V[n, i, j, 2:]) / math.hypot(*pose[n, 2:])
        each = math.log(1 + 4 * _in_sizes(V[n, i, j], pose[n])) + math.log(ratio) ** 2
        total += float(a[n, i]) * each
    return total / len(V)


def part_loss(b: Array, real: Array, weight: Array) -> float:
    total = 0.0
    for at in np.ndindex(b.shape):
        presence = 1 / (1 + math.exp(-b[at]))
        total -= float(weight[at]) * math.log(presence if real[at] else 1 - presence)
    return total / len(b)


def next_level(ink: Array) -> Array:
    def covered(new: int, old: int) -> float:
        return max(0, min(old + 1, (new + 1) * 2**0.5) - max(old, new * 2**0.5)) / 2**0.5

    small = np.zeros([math.ceil(side / 2**0.5) for side in ink.shape])
    for (r, c), (row, column) in product(np.ndindex(small.shape), np.ndindex(ink.shape)):
        small[r, c] += covered(r, row) * covered(c, column) * ink[row, column]
    level = np.zeros(small.shape)
    for r, c in np.ndindex(small.shape):
        near = small[max(0, r - 2) : r + 3, max(0, c - 2) : c + 3]
        level[r, c] = small[r, c] / max(0.6, near.max())
    return level


def geometric(
    params: Params, ink: Array, *, size: int, spacing: float, spread: float, levels: int, lam: float
) -> Array:
    """The classes' presences in one image (height, width), with a part on every edge pixel."""
    poses, relations, presences = [], [], []
    for level in range(levels):
        scale = 2 ** (level / 2)
        for r, c in np.ndindex(ink.shape):
            if abs(g := gradient(ink, r, c)) > 0.15:
                y = perceptron(
                    params, "voter", patch(ink, complex(c, r), g / abs(g), size, spacing, spread)
                )
                *each, sigma, b = y.tolist() if levels > 1 else [*y, 0, math.inf]
                x_and_y, q = scale * (np.array([c, r]) + 0.5) - 0.5, scale * g / abs(g)
                poses.append([*x_and_y / 6, q.real, q.imag])
                relations.append([[*four, sigma] for four in np.reshape(each, (-1, 4))])
                presences.append(1 / (1 + math.exp(-b)))
        ink = next_level(ink)
    V, a = similarity_votes(np.array([relations]), np.array([poses])), np.array(presences)
    return a / a.sum() @ similarity_routing(V, a[None] / a.sum(), lam=lam)[0]
