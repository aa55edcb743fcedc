"""Generated scenes of worms on a grid. A worm is a head, a body and a tail, of two cells each."""

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.dataset import Dataset
from capsules_np.datasets.split import Split

SIDE, WORMS = 7, 3
SHAPES = np.array(  # as column + i·row, from the head to the tail
    [
        [0, 1, 2, 3, 4, 5],
        [0, 1, 2, 3, 3 + 1j, 3 + 2j],
        [0, 1, 1 + 1j, 1 + 2j, 2 + 2j, 3 + 2j],
    ]
)


def _placements() -> Array:
    """Every shape, at every right angle and position that fits: (placements, 6 cells, 2)."""
    rotated = (SHAPES * 1j ** np.arange(4)[:, None, None]).reshape(-1, 1, 6, 1)
    cells = np.rint(np.concatenate([rotated.imag, rotated.real], axis=3)).astype(int)
    cells = (cells + np.argwhere(np.ones((SIDE, SIDE)))[:, None]).reshape(-1, 6, 2)
    return cells[((cells >= 0) & (cells < SIDE)).all(axis=(1, 2))]


def worm_scenes(n: int, rng: np.random.Generator) -> Split:
    """Scenes (n, 18, 5), and each cell's worm. Worms may touch, but never cross.

    A cell is its row and column, from −1.5 to 1.5, and which part it shows, one-hot.
    """
    placements, cells = _placements(), np.empty((0, 6 * WORMS, 2), int)
    while len(cells) < n:
        drawn = placements[rng.integers(len(placements), size=(n, WORMS))].reshape(n, -1, 2)
        cells = np.concatenate([cells, drawn[np.diff(np.sort(drawn @ [SIDE, 1])).all(axis=1)]])
    part, worm = np.arange(6 * WORMS) // 2 % 3, np.arange(6 * WORMS) // 6
    order = (cells[:n] @ [SIDE, 1]).argsort(axis=1)  # row by row, which hides each cell's worm
    positions = (np.take_along_axis(cells[:n], order[:, :, None], axis=1) - (SIDE - 1) / 2) / 2
    return Split(
        np.dstack([positions, np.eye(3)[part[order]]]).astype(np.float32), worm[order], (0, 1)
    )


def together(scenes: Array, worm: Array) -> Array:
    """Which pairs of cells are of one part, and which of one worm: (n, 2, cells, cells)."""
    part = 3 * worm + scenes[:, :, 2:].argmax(axis=2)
    return np.stack([thing[:, :, None] == thing[:, None] for thing in (part, worm)], axis=1)


def worm_dataset() -> Dataset:
    """The same scenes every time."""
    train, test = (worm_scenes(n, np.random.default_rng(n)) for n in (60_000, 2_000))
    return Dataset(train, test, tuple(f"worm {k}" for k in range(WORMS)))
