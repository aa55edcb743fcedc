"""The MultiMNIST task: two digits written on top of each other, and how it is scored."""

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.augment import random_rotation, random_shift
from capsules_np.datasets.split import Split

SHIFT = 4  # Each digit is shifted by up to this many pixels, so the image is padded by as many.


def pairs(
    source: Split, n: int, rng: np.random.Generator, *, degrees: float = 0
) -> tuple[Array, Array]:
    """Two digits of different classes, as two channels (n, 36, 36, 2), and their labels (n, 2).

    Each digit is rotated independently, by up to `degrees`.
    """
    rows = rng.integers(len(source), size=(n, 2))
    while (same_class := source.labels[rows[:, 0]] == source.labels[rows[:, 1]]).any():
        rows[same_class, 1] = rng.integers(len(source), size=same_class.sum())
    x = random_rotation(source.pixels(rows.T.ravel()), rng, degrees=degrees, scale=0)
    padded = np.pad(x, ((0, 0), (SHIFT, SHIFT), (SHIFT, SHIFT), (0, 0)))
    first, second = np.split(random_shift(padded, rng, pixels=SHIFT), 2)
    return np.concatenate([first, second], axis=3), source.labels[rows]


def overlaid(separate: Array) -> Array:
    return np.minimum(separate.sum(axis=3, keepdims=True), 1)


def in_top_two(scores: Array, labels: Array) -> Array:
    """Whether each true digit is among the two best classes: (n, 2)."""
    return (labels[:, :, None] == np.argsort(scores)[:, None, -2:]).any(axis=2)
