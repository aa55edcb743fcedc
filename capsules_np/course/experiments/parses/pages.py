"""Test pages for `parse`: the affine stand-in, and pages that hold no digit."""

from collections.abc import Callable

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.augment import random_shift, rotations, transform
from capsules_np.papers.geometric.parts import SMOOTH, filtered
from capsules_np.papers.geometric.pens import line
from capsules_np.papers.geometric.strays import arcs
from capsules_np.papers.geometric.training_scenes import shuffled

SIDE = 56


def affine_stand_in(x: Array, rng: np.random.Generator) -> Array:
    """Digits (n, 28, 28, 1) on 40 x 40, changed about as affNIST's are. It is not affNIST."""
    A = np.eye(2) * rng.uniform(0.8, 1.2, (len(x), 2, 1))
    A[:, 0, 1] = rng.uniform(-0.2, 0.2, len(x)) * A[:, 1, 1]
    wide = np.pad(x, ((0, 0), (6, 6), (6, 6), (0, 0)))
    changed = transform(wide, rotations(rng.uniform(-20, 20, len(x))) @ A)
    return random_shift(changed, rng, pixels=6)


def no_digit(rng: np.random.Generator) -> dict[str, Callable[[Array], Array]]:
    """For each kind of page, a function that makes one from a digit (28, 28)."""
    square, paper = (SIDE, SIDE), np.zeros((1, SIDE, SIDE), np.float32)
    middle = np.array([SIDE * (0.5 + 0.5j)])

    def straight_strokes(_: Array) -> Array:
        start = middle + rng.uniform(-12, 12, (3, 2)) @ [1, 1j]
        half = rng.uniform(4, 10, 3) * np.exp(2j * np.pi * rng.random(3))
        return np.asarray(line(start - half, start + half, square).max(axis=0))

    return {
        "blank": lambda _: np.full(square, rng.random()),
        "grey noise": lambda _: rng.random(square),
        "black and white noise": lambda _: rng.random(square) < 0.5,
        "blurred noise": lambda _: filtered(rng.random((1, 62, 62)), SMOOTH, SMOOTH)[0, 3:-3, 3:-3],
        "coarse noise": lambda _: np.kron(rng.random((28, 28)), np.ones((2, 2))),
        "speckle": lambda _: rng.random(square) < 0.1,
        "shuffled tiles": lambda digit: np.pad(shuffled(digit, rng), 14),
        "three arcs": lambda _: arcs(paper, middle, 1, rng, distances=(0, 16), clear=0)[0],
        "three straight strokes": straight_strokes,
    }
