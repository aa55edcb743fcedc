"""Votes and routing over a whole page, in time and memory that grow only as its parts do."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params, pieces
from capsules_np.layers.activations import sigmoid_forward
from capsules_np.papers.geometric.model import GeometricCapsNet
from capsules_np.papers.geometric.parts import find_parts
from capsules_np.papers.geometric.pyramid import pyramid
from capsules_np.papers.geometric.routing import kernel, support
from capsules_np.papers.geometric.votes import size_of

PARTS_OF_A_DIGIT = 70  # about; it stands for N, since we cannot count a digit's own parts yet
RARER = 1.0  # taken off each logit: 3 parts in 4 are real in training, and far fewer on a page
ABSENT = 0.3  # a part with less presence is not routed
LEAST_LAM = 1.5  # a wide kernel trains faster, but a narrower one keeps close digits apart
SPAN = 26  # pixels of a level. Parts that are further apart than this are not of one digit
STAGGER = np.array([0, 2, 1, 3])  # every row and column has parts, so no thin stroke is missed
AT_A_TIME = 2048


class Neighbours:
    """Positions sorted by column, so that a search looks only at one strip of the page."""

    def __init__(self, z: Array) -> None:
        self.order = np.argsort(z.real, kind="stable")
        self.z, self.columns = z[self.order], z.real[self.order]

    def within(self, reach: float, of: complex) -> Array:
        strip = slice(*np.searchsorted(self.columns, [of.real - reach, of.real + reach]))
        return self.order[strip][abs(self.z[strip] - of) < reach]


@dataclass(frozen=True)
class PageVotes:
    """The parts that are present, from every level."""

    z: Array  # their positions, in the page's pixels, (i,)
    q: Array  # their directions, as long as their level's pixels
    level: Array
    patches: Array
    p: Array  # their presences
    V: Array  # their votes, (i, j, 4)
    edges: list[Neighbours]  # every part of each level, the faint ones too


@dataclass(frozen=True)
class RoutedPage(PageVotes):
    c: tuple[Array, ...]  # the uniform couplings, and those after each round, (i, j)
    e: Array  # the last round's support
    around: Neighbours


def vote_on_page(model: GeometricCapsNet, params: Params, ink: Array) -> PageVotes:
    """Ink (height, width) has a part on one edge pixel in four: closer ones see the same."""
    kept, edges = [], []
    for level, (scale, image) in enumerate(pyramid(ink[None], model.levels)):
        row, column = np.ogrid[: image.shape[1], : image.shape[2]]
        parts = find_parts(image, where=column % 4 == STAGGER[row % 4])
        for rows in pieces(parts.z.size, AT_A_TIME):
            some = parts.take(rows).enlarged(scale)
            patches = model.patches(image, parts.take(rows))
            votes = model.vote(params, patches, some)
            p = sigmoid_forward(votes.b - RARER)[0] * some.present
            columns = some.z, some.q, np.full(p.shape, level), patches, p, votes.V
            kept.append([column[p > ABSENT] for column in columns])
        edges.append(Neighbours(parts.enlarged(scale).z[parts.present]))
    z, q, levels, seen, p, V = map(np.concatenate, zip(*kept, strict=True))
    return PageVotes(z, q, levels, seen, p, V, edges)


def route_page(model: GeometricCapsNet, votes: PageVotes) -> RoutedPage:
    """`similarity_routing_forward` for one page, a square cell of one level's parts at a time."""
    z, V, s, around = votes.z, votes.V, size_of(votes.V), Neighbours(votes.z)
    width = SPAN * abs(votes.q)
    cells = np.stack([votes.level, z.real // width, z.imag // width], axis=1)
    _, cell, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    blocks = []
    for own in np.split(np.argsort(cell.ravel(), kind="stable"), np.cumsum(counts))[:-1]:
        middle = z[own].mean()
        near = around.within(width[own[0]] + abs(z[own] - middle).max(), middle)
        blocks.append((own, near[abs(votes.level[near] - votes.level[own[0]]) <= 2]))

    a = votes.p[:, None] / PARTS_OF_A_DIGIT
    cs, e = [np.full(s.shape, 1 / model.classes, V.dtype)], np.empty_like(s)
    for _ in range(model.iterations):
        for own, near in blocks:  # K is worked out again each round, since keeping it costs more
            origin = V[own[0], 0]  # only gaps count, and far from 0 float32 would lose them
            ours, theirs = ((V[rows] - origin).swapaxes(0, 1) for rows in (own, near))
            K = kernel(ours, s[own].T, theirs, s[near].T, max(model.lam, LEAST_LAM))
            K[:, own[:, None] == near] = 0
            e[own] = support(K, a[near] * cs[-1][near])
        cs.append(e / (model.epsilon + e.sum(axis=1, keepdims=True)))
    return RoutedPage(**vars(votes), c=tuple(cs), e=e, around=around)
