"""Scenes of rotated digits whose truth is known."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.split import Split
from capsules_np.layers.warp import warp_forward

SEPARATE, TOUCHING = (24, 100), (13, 18)  # pixels from a digit's centre to the nearest other's


@dataclass(frozen=True)
class Truth:
    layers: Array  # each digit alone on the canvas, (digits, side, side)
    labels: Array
    place: Array  # of each one's centre of mass, complex
    degrees: Array  # anticlockwise
    size: float

    @property
    def ink(self) -> Array:
        return self.layers.max(axis=0)


def placed(
    images: Array, labels: Array, at: Array, degrees: Array, side: int, size: float = 1.0
) -> Truth:
    """Images (digits, height, width), rotated and enlarged about their middles, which go `at`."""
    q = size * np.exp(-1j * np.radians(degrees))
    columns = np.stack([q, 1j * q, (at - (side - 1) * (0.5 + 0.5j)) / (side / 2)], axis=1)
    M = np.stack([columns.real, columns.imag], axis=1).astype(np.float32)
    layers = warp_forward(images, M[None], size=(side, side))[0][0]
    row, column = np.indices((side, side))
    centre = (layers * (column + 1j * row)).sum(axis=(1, 2)) / layers.sum(axis=(1, 2))
    return Truth(layers, labels, centre, np.asarray(degrees), size)


def random_scene(
    digits: Split, side: int, rng: np.random.Generator, gaps: tuple[float, float] = SEPARATE
) -> Truth:
    """All of these digits, at any angles and places."""
    at = np.empty(0, complex)
    for _ in range(1000 * len(digits)):
        place = rng.uniform(14, side - 15, 2) @ [1, 1j]
        if not len(at) or gaps[0] <= abs(at - place).min() <= gaps[1]:
            at = np.append(at, place)
        if len(at) == len(digits):
            degrees = rng.uniform(-180, 180, len(digits))
            return placed(digits.pixels()[..., 0], digits.labels, at, degrees, side)
    raise ValueError(f"{len(digits)} digits do not fit in {side} x {side}; give a larger side")


def scenes_of(
    digits: Split, each: int, side: int, gaps: tuple[float, float] = SEPARATE, seed: int = 0
) -> Iterator[Truth]:
    """The digits in order, `each` to a scene."""
    rng = np.random.default_rng(seed)
    for start in range(0, len(digits) - each + 1, each):
        yield random_scene(digits.take(slice(start, start + each)), side, rng, gaps)


def rows_of(
    digits: Split, each: int, gaps: tuple[float, float], seed: int = 0, degrees: float = 180
) -> Iterator[Truth]:
    """Numbers of `each` digits, first to last. A whole row is rotated, by up to `degrees`."""
    rng, side = np.random.default_rng(seed), round((each - 1) * gaps[1]) + 36
    for start in range(0, len(digits) - each + 1, each):
        row, angle = digits.take(slice(start, start + each)), rng.uniform(-degrees, degrees)
        along = np.cumsum(rng.uniform(*gaps, each))
        along -= (along[0] + along[-1]) / 2
        at = side * (0.5 + 0.5j) + along * np.exp(-1j * np.radians(angle))
        yield placed(row.pixels()[..., 0], row.labels, at, np.full(each, angle), side)


def at_any_size(digits: Split, sizes: tuple[float, float], seed: int = 0) -> Iterator[Truth]:
    """Each digit alone, at any angle, and at a size whose logarithm is uniform."""
    rng, side = np.random.default_rng(seed), round(28 * sizes[1]) + 8
    for k in range(len(digits)):
        one, at = digits.take(slice(k, k + 1)), side / 2 + rng.uniform(-4, 4, (1, 2))
        size, degrees = np.exp(rng.uniform(*np.log(sizes))), rng.uniform(-180, 180, 1)
        yield placed(one.pixels()[..., 0], one.labels, at @ [1, 1j], degrees, side, size)
