"""Kernel routing over a whole page, in time and memory that grow only as its parts do."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params, pieces
from capsules_np.papers.geometric.model import GeometricCapsNet
from capsules_np.papers.geometric.parts import Parts, find_parts
from capsules_np.papers.geometric.routing import kernel, support

PARTS_OF_A_DIGIT = 100  # about; it stands for N, since we cannot count a digit's own parts yet
CELL = 26  # pixels. Parts that are further apart than this are not of one digit
AT_A_TIME = 4096


class Neighbourhoods:
    """Places sorted into square cells, so that the near ones are found without a search."""

    def __init__(self, z: Array) -> None:
        self.cells: dict[complex, list[int]] = defaultdict(list)
        for i, place in enumerate(z.tolist()):
            self.cells[self._cell(place)].append(i)

    def near(self, place: complex) -> Array:
        """All that are within a cell's width of the place, and some that are further."""
        around = (self._cell(place) + complex(p, q) for p in (-1, 0, 1) for q in (-1, 0, 1))
        return np.array([i for cell in around for i in self.cells.get(cell, ())], int)

    @staticmethod
    def _cell(place: complex) -> complex:
        return complex(place.real // CELL, place.imag // CELL)


@dataclass(frozen=True)
class RoutedPage:
    z: Array  # the parts' places, (i,)
    q: Array  # and directions
    V: Array  # their votes, (i, j, 4)
    c: tuple[Array, ...]  # the uniform couplings, and those after each round, (i, j)
    e: Array  # the last round's support
    around: Neighbourhoods


def page_parts(ink: Array) -> Parts:
    """Every other pixel of the edges, as on a chessboard: next-door parts see much the same."""
    parts = find_parts(ink[None])
    kept = parts.present[0] & ((parts.z[0].real + parts.z[0].imag) % 2 == 0)
    return parts.take(kept)


def route_page(model: GeometricCapsNet, params: Params, ink: Array, parts: Parts) -> RoutedPage:
    """`kernel_routing_forward` for one page (height, width), a cell of parts at a time."""
    z, around = parts.z[0], Neighbourhoods(parts.z[0])
    V = np.empty((len(z), model.classes, 4), ink.dtype)
    for rows in pieces(len(z), AT_A_TIME):
        V[rows] = model.vote(params, ink[None], parts.take(rows))[0][0]
    blocks = [(np.array(own), around.near(z[own[0]])) for own in around.cells.values()]

    cs, e = [np.full(V.shape[:2], 1 / model.classes, V.dtype)], np.empty(V.shape[:2], V.dtype)
    for _ in range(model.iterations):
        for own, near in blocks:  # K is worked out again each round, since keeping it costs more
            origin = V[own[0], 0]  # only gaps count, and far from 0 float32 would lose them
            by_class = [(V[rows] - origin).swapaxes(0, 1) for rows in (own, near)]
            ones = [np.ones(v.shape[:2], V.dtype) for v in by_class]
            K = kernel(by_class[0], ones[0], by_class[1], ones[1], model.lam)
            K[:, own[:, None] == near] = 0
            e[own] = support(K, cs[-1][near] / PARTS_OF_A_DIGIT)
        cs.append(e / (model.epsilon + e.sum(axis=1, keepdims=True)))
    return RoutedPage(z, parts.q[0], V, tuple(cs), e, around)
