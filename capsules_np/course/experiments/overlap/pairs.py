"""Two digits written on top of each other, and how well a model names both."""

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.augment import random_rotation, random_shift
from capsules_np.datasets.split import Split

SHIFT = 4  # each digit moves by up to this much, in a frame that much larger all round


def pairs(
    source: Split, n: int, rng: np.random.Generator, *, degrees: float = 0
) -> tuple[Array, Array]:
    """Two digits of different classes, apart (n, 36, 36, 2), and their labels (n, 2).

    Each digit is turned on its own, by up to `degrees`.
    """
    rows = rng.integers(len(source), size=(n, 2))
    while (alike := source.labels[rows[:, 0]] == source.labels[rows[:, 1]]).any():
        rows[alike, 1] = rng.integers(len(source), size=alike.sum())
    x = random_rotation(source.pixels(rows.T.ravel()), rng, degrees=degrees, scale=0)
    framed = np.pad(x, ((0, 0), (SHIFT, SHIFT), (SHIFT, SHIFT), (0, 0)))
    first, second = np.split(random_shift(framed, rng, pixels=SHIFT), 2)
    return np.concatenate([first, second], axis=3), source.labels[rows]


def overlaid(apart: Array) -> Array:
    return np.minimum(apart.sum(axis=3, keepdims=True), 1)


def named(scores: Array, labels: Array) -> Array:
    """Whether each true digit is among the two best classes: (n, 2)."""
    return (labels[:, :, None] == np.argsort(scores)[:, None, -2:]).any(axis=2)
