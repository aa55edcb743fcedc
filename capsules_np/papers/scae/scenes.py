"""Generated scenes of loose points: the corners of two squares and a triangle."""

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.dataset import Dataset
from capsules_np.datasets.split import Split

CORNERS = {"first square": 4, "second square": 4, "triangle": 3}
RADIUS = (0.25, 0.5)  # from an object's centre to its corners
REACH = 0.7  # of its centre, along each axis


def constellation_scenes(n: int, rng: np.random.Generator) -> Split:
    """Scenes (n, 11, 3) with rows (x, y, 1) or (0, 0, 0), and each row's object, or −1.

    Each object is there half the time, at any angle, and no scene is empty. Rows are shuffled.
    """
    corners = list(CORNERS.values())
    owner = np.repeat(np.arange(len(corners)), corners)
    outline = np.concatenate([np.exp(2j * np.pi * np.arange(k) / k) for k in corners])

    def draw(low: float, high: float) -> Array:
        return rng.uniform(low, high, (n, len(corners)))[:, owner]

    centre = draw(-REACH, REACH) + 1j * draw(-REACH, REACH)
    points = centre + draw(*RADIUS) * np.exp(1j * draw(0, 2 * np.pi)) * outline
    present = rng.integers(1, 2 ** len(corners), (n, 1)) >> owner & 1
    scenes = np.dstack([points.real * present, points.imag * present, present]).astype(np.float32)
    rows = np.arange(n)[:, None], rng.random(points.shape).argsort(axis=1)
    return Split(scenes[rows], np.where(present, owner, -1).astype(np.int8)[rows], (0, 1))


def constellation_dataset() -> Dataset:
    """The same scenes every time."""
    train, test = (constellation_scenes(n, np.random.default_rng(n)) for n in (240_000, 10_000))
    return Dataset(train, test, tuple(CORNERS))
