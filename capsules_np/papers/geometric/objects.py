"""From a routed page to its objects: each cluster of votes is one."""

from dataclasses import dataclass, replace

import numpy as np

from capsules_np._arrays import Array
from capsules_np.papers.geometric.model import UNIT
from capsules_np.papers.geometric.page import PARTS_OF_A_DIGIT, SPAN, Neighbours, RoutedPage
from capsules_np.papers.geometric.votes import as_complex, degrees_of

# Lengths are in MNIST's pixels, and are multiplied by the object's size.
CLUSTER = 4.0  # votes within this of a cluster's middle belong to it
SPENT = 6.0  # and those within this start no other
APART = 8.0  # no two objects are nearer than this
REACH = 11.0  # an object should explain the parts within this of its centre
SAME_INK = 2.0  # parts this close, on any levels, sit on the same stroke
BESIDE = 36.0  # the furthest that a neighbour can be
SAME_OBJECT, SAME_WRITING = 1.8, 1.4  # ratios of sizes: of votes in a cluster, and of neighbours
FEWEST_PARTS = 20  # on one level. Fewer cannot make a whole digit, however well they agree
ENOUGH_PARTS = 35  # on all levels, in perfect agreement
MOST_PIECES, CLEARER = 4, 1.5  # of a digit, that are each this many times as present as it is
THRESHOLD, FAINT = 0.28, 0.12  # the least presence of an object alone, and beside a clear one


@dataclass(frozen=True)
class Object:
    kind: int
    z: complex  # in the page's pixels
    q: complex  # 1 is upright, and as large as the training images
    parts: Array  # which of the page's
    presence: float = 0.0

    @property
    def size(self) -> float:
        return abs(self.q)

    @property
    def degrees(self) -> float:
        return degrees_of(self.q)


def object_of(V: Array, weight: Array, parts: Array) -> Object:
    """The class that has most of the weight (i, j), at the mean of its votes V (i, j, 4)."""
    kind = int(weight.sum(axis=0).argmax())
    (z, q), weight = as_complex(V[:, kind]), weight[:, kind] + 1e-9
    # A 0, 1 or 8 gets votes for both ways up, and their mean would point nowhere.
    axis = np.sqrt(weight @ (q / abs(q)) ** 2)
    direction = np.exp(1j * np.angle(axis if (weight @ (q / axis)).real > 0 else -axis))
    size = np.exp(np.average(np.log(abs(q)), weights=weight))
    return Object(
        kind, complex(UNIT * np.average(z, weights=weight)), complex(size * direction), parts
    )


def candidates(page: RoutedPage) -> list[Object]:
    """Every cluster that may be an object, the most present first. No part belongs to two."""
    clusters, claim = _clusters(page)
    objects = [replace(it, presence=_presence(it, page, claim)) for it in clusters]
    objects = [it for it in objects if it.presence > FAINT]
    around = Neighbours(np.array([it.z for it in objects], complex))
    objects = [
        _with_its_pieces(it, [objects[k] for k in around.within(REACH * it.size, it.z)])
        for it in objects
    ]
    return sorted(objects, key=lambda it: -it.presence)


def _with_its_pieces(it: Object, near: list[Object]) -> Object:
    """Each half of a straight stroke looks like the whole, so the halves are evidence for it."""
    sides = [0.0, 0.0]
    for piece in near:
        at, q = (piece.z - it.z) / it.q, piece.q / it.q
        in_line = abs(at.real) < 2 and abs(at.imag) > 2 and abs(q.imag) < 0.3 * abs(q)
        if piece.kind == it.kind and abs(q) < 0.7 and in_line:
            side = int(at.imag > 0)
            sides[side] = max(sides[side], piece.presence)
    return replace(it, presence=max(it.presence, min(sides)))


def choose_objects(objects: list[Object], page: RoutedPage) -> list[Object]:
    """Those of the candidates that explain the page best, and are clear enough to report."""
    objects = _explained_away(objects, page)

    # Digits that touch hide each other's edges, so a faint one counts if it has a clear neighbour.
    clear = [it for it in objects if it.presence > THRESHOLD]
    z, size = np.array([it.z for it in clear], complex), np.array([it.size for it in clear])

    def is_vouched_for(it: Object) -> bool:
        alike = abs(np.log(size / it.size)) < np.log(SAME_WRITING)
        return bool(np.any(alike & (abs(z - it.z) < BESIDE * it.size)))

    return [it for it in objects if it.presence > THRESHOLD or is_vouched_for(it)]


def _clusters(page: RoutedPage) -> tuple[list[Object], Array]:
    """From the best-supported vote down, and how much each part gives to its own cluster.

    A cluster holds every class's votes for its position and size, so that a shape is found even
    when its parts are divided over its name.
    """
    c, (z, q) = page.c[-1] * page.p[:, None], as_complex(page.V)
    z, log_size = UNIT * z, np.log(abs(q))
    spent, clusters = (c < 0.15) | (page.e < 0.01), list[Object]()
    owner, claim = np.full(len(c), -1), np.zeros(len(c))
    for i, j in np.argwhere(~spent)[np.argsort(-page.e[~spent], kind="stable")]:
        if spent[i, j]:
            continue
        centre, size = z[i, j], abs(q[i, j])
        near = page.around.within(SPAN * size, centre)
        alike = abs(log_size[near] - log_size[i, j]) < np.log(SAME_OBJECT)
        for _ in range(2):  # move to the middle of the cluster
            weight = c[near] * alike * (abs(z[near] - centre) < CLUSTER * size)
            centre = (weight * z[near]).sum() / weight.sum() if weight.any() else centre
        spent[near] |= alike & (abs(z[near] - centre) < SPENT * size)
        won = weight.sum(axis=1) > np.maximum(claim[near], 0.1)  # from any earlier cluster
        if won.any():
            owner[near[won]], claim[near[won]] = len(clusters), weight[won].sum(axis=1)
            clusters.append(object_of(page.V[near[won]], weight[won], near[won]))
    clusters = [replace(it, parts=it.parts[owner[it.parts] == k]) for k, it in enumerate(clusters)]
    return [it for it in clusters if len(it.parts)], claim


def _presence(it: Object, page: RoutedPage, claim: Array) -> float:
    """The geometric mean of two shares: of enough parts that agree, and of the edges round it.

    For m parts that agree perfectly, Σ p c e is about m² / N, which gives us their number.
    """
    own = it.parts, it.kind
    agreeing = np.sqrt(PARTS_OF_A_DIGIT * page.p[it.parts] @ (page.c[-1][own] * page.e[own]))
    return float(np.sqrt(min(1, agreeing / ENOUGH_PARTS) * _share_of_edges(it, page, claim)))


def _share_of_edges(it: Object, page: RoutedPage, claim: Array) -> float:
    """Other objects' edges aside. Each level has its own share, and counts as much as it gave."""
    near = page.around.within(REACH * it.size, it.z)
    taken = np.setdiff1d(near[claim[near] > 0.4], it.parts, assume_unique=True)
    outer = it.parts[abs(page.z[it.parts] - it.z) >= REACH * it.size]
    given, shares = np.bincount(page.level[it.parts], claim[it.parts]), []
    for level, amount in enumerate(given):
        edges = len(page.edges[level].within(REACH * it.size, it.z)) if amount else 0
        edges += np.sum(page.level[outer] == level) - np.sum(page.level[taken] == level)
        shares.append(amount / max(FEWEST_PARTS, edges))
    return float(np.average(shares, weights=given))


def _explained_away(objects: list[Object], page: RoutedPage) -> list[Object]:
    """Every level sees the same ink, so one level's 9 may hold another's 0, and a row of digits may
    pass for one large one. Ink is explained once. The choice is made twice: the second time, an
    object counts for up to double if it is as large as its neighbours from the first.
    """
    z, size = np.array([it.z for it in objects], complex), np.array([it.size for it in objects])
    presence, around = np.array([it.presence for it in objects]), Neighbours(z)
    near = [around.within(BESIDE * it.size, it.z) for it in objects]
    rivals = [set[int]() for _ in objects]
    for k, it in enumerate(objects):
        for m in near[k][size[near[k]] <= it.size].tolist():
            if m != k and _overlap(it, objects[m], page):
                rivals[k].add(m)
                rivals[m].add(k)

    # Merit grows faster than an object's radius, so that a whole beats pieces that are as present.
    merit = (np.array([page.z[it.parts].std() for it in objects]) * presence) ** 1.6
    for k, own in enumerate(rivals):  # of two readings at one pose, the more present is enough
        twins = [m for m in own if abs(z[m] - z[k]) < 2 * size[k] and 0.7 < size[m] / size[k] < 1.4]
        merit[k] *= min(twins, default=k) >= k
    clear = {k for k in _best_explanation(merit, presence, rivals) if presence[k] > THRESHOLD}
    for k in range(len(objects)):
        others = list(clear.intersection(near[k].tolist()) - rivals[k] - {k})
        if len(others) > 1:  # with just one, the two loops of an 8 would vouch for each other
            merit[k] *= 1 + np.exp(-8 * np.log(size[k] / size[others]) ** 2).mean()
    return [objects[k] for k in sorted(_best_explanation(merit, presence, rivals))]


def _best_explanation(merit: Array, presence: Array, rivals: list[set[int]]) -> set[int]:
    """In order, each object replaces its rivals if it has more merit than they have together.

    A digit has only a few pieces, so a long row of clear digits is never one faint stroke.
    """
    kept = set[int]()
    for k, own in enumerate(rivals):
        pieces = list(kept & own)
        few = np.sum(presence[pieces] > CLEARER * presence[k]) <= MOST_PIECES
        if few and merit[k] > merit[pieces].sum():
            kept = kept - own | {k}
    return kept


def _overlap(first: Object, second: Object, page: RoutedPage) -> bool:
    """Whether their centres are too close, or most of one's parts sit on the other's strokes."""
    size, distance = max(first.size, second.size), abs(first.z - second.z)
    is_piece = min(first.size, second.size) < size / 2
    if distance < (SPAN / 2 if is_piece else APART) * size:
        return True
    if distance > 2 * REACH * size:
        return False
    close = abs(page.z[first.parts, None] - page.z[second.parts]) < SAME_INK * size
    return bool(max(close.any(axis=0).mean(), close.any(axis=1).mean()) > 0.7)
