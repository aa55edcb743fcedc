"""Scenes of turned digits whose truth is known."""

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
    middle: Array  # where the middle of each one's own image went

    @property
    def ink(self) -> Array:
        return self.layers.max(axis=0)


def placed(images: Array, labels: Array, at: Array, degrees: Array, side: int) -> Truth:
    """Images (digits, height, width), turned about their middles, which go to the places `at`."""
    turn, move = np.exp(-1j * np.radians(degrees)), (at - (side - 1) * (0.5 + 0.5j)) / (side / 2)
    columns = np.stack([turn, 1j * turn, move], axis=1)
    M = np.stack([columns.real, columns.imag], axis=1).astype(np.float32)
    layers = warp_forward(images, M[None], size=(side, side))[0][0]
    row, column = np.indices((side, side))
    centre = (layers * (column + 1j * row)).sum(axis=(1, 2)) / layers.sum(axis=(1, 2))
    return Truth(layers, labels, centre, np.asarray(degrees), at)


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


def shuffled(image: Array, rng: np.random.Generator, tile: int = 7) -> Array:
    """The same ink (height, width), cut into square tiles that are put back in any order."""
    rows, columns = image.shape[0] // tile, image.shape[1] // tile
    tiles = image.reshape(rows, tile, columns, tile).swapaxes(1, 2).reshape(-1, tile, tile)
    return (
        rng.permutation(tiles)
        .reshape(rows, columns, tile, tile)
        .swapaxes(1, 2)
        .reshape(image.shape)
    )
