"""From a routed page to its objects: each cluster of votes is one."""

from dataclasses import dataclass, replace

import numpy as np

from capsules_np._arrays import Array
from capsules_np.papers.geometric.model import UNIT
from capsules_np.papers.geometric.page import PARTS_OF_A_DIGIT, SPAN, Neighbours, RoutedPage
from capsules_np.papers.geometric.votes import as_complex, degrees_of

# Lengths are in MNIST's pixels, and are multiplied by the object's size.
CLUSTER = 3.5  # votes within this of a cluster's middle belong to it
APART = 7.5  # no two objects are nearer than this
REACH = 11.0  # an object should explain the parts within this of its centre
SAME_INK = 2.0  # parts this close, on any levels, sit on the same stroke
BESIDE = 36.0  # the furthest that a neighbour can be
SAME_SIZE = 1.45  # the largest ratio of sizes: of the votes in a cluster, and of neighbours
FEWEST_PARTS = 12  # on one level. Fewer cannot make a whole digit, however well they agree
ENOUGH_PARTS = 20  # on all levels, in perfect agreement
THRESHOLD, FAINT = 0.45, 0.2  # the least presence of an object alone, and beside a clear one


@dataclass(frozen=True)
class Object:
    kind: int
    z: complex  # in the page's pixels
    q: complex  # 1 is upright, and as large as the training images
    parts: Array  # which of the page's
    claim: Array  # how much each of those parts gives to it, from 0 to 1
    presence: float = 0.0

    @property
    def size(self) -> float:
        return abs(self.q)

    @property
    def degrees(self) -> float:
        return degrees_of(self.q)


def object_of(V: Array, weight: Array, parts: Array) -> Object:
    """The class that has most of the weight (i, j), at the mean of its votes V (i, j, 4)."""
    kind, claim = int(weight.sum(axis=0).argmax()), weight.sum(axis=1)
    (z, q), weight = as_complex(V[:, kind]), weight[:, kind] + 1e-9
    # A 0, 1 or 8 gets votes for both ways up, and their mean would point nowhere.
    axis = np.sqrt(weight @ (q / abs(q)) ** 2)
    direction = np.exp(1j * np.angle(axis if (weight @ (q / axis)).real > 0 else -axis))
    size = np.exp(np.average(np.log(abs(q)), weights=weight))
    return Object(
        kind, complex(UNIT * np.average(z, weights=weight)), complex(size * direction), parts, claim
    )


def candidates(page: RoutedPage, least: float = FAINT) -> list[Object]:
    """Every cluster that may be an object, the most present first. They may share parts."""
    clusters, best = _clusters(page), np.zeros(len(page.z))
    for it in clusters:
        best[it.parts] = np.maximum(best[it.parts], it.claim)
    taken = best > 0.4
    objects = [replace(it, presence=_presence(it, page, taken)) for it in clusters]
    return sorted((it for it in objects if it.presence > least), key=lambda it: -it.presence)


def choose_objects(objects: list[Object], page: RoutedPage) -> list[Object]:
    """Those of the candidates that explain the page best, and are clear enough to report."""
    objects = _explained_away(objects, page)
    z, size = np.array([it.z for it in objects], complex), np.array([it.size for it in objects])
    presence = np.array([it.presence for it in objects])

    def is_clear(it: Object) -> bool:
        """Digits come in rows, and hide each other's edges. So two faint ones count together."""
        beside = (abs(np.log(size / it.size)) < np.log(SAME_SIZE)) & (z != it.z)
        best = presence[beside & (abs(z - it.z) < BESIDE * it.size)].max(initial=FAINT)
        return bool(it.presence + best > THRESHOLD + FAINT)

    return list(filter(is_clear, objects))


def _clusters(page: RoutedPage) -> list[Object]:
    """Mean shift over the votes' positions and sizes, from the best-supported vote down.

    A cluster holds every class's votes, so that a shape is found even when its parts are divided
    over its name.
    """
    c, (z, q) = page.c[-1] * page.p[:, None], as_complex(page.V)
    z, log_size = UNIT * z, np.log(abs(q))
    spent, clusters = (c < 0.2) | (page.e < 0.02), dict[tuple[int, int], Object]()
    for i, j in np.argwhere(~spent)[np.argsort(-page.e[~spent], kind="stable")]:
        if spent[i, j]:
            continue
        centre, size = z[i, j], abs(q[i, j])
        near = page.around.within(SPAN * size, centre)
        for _ in range(2):
            gap = abs(z[near] - centre) / (CLUSTER * size)
            unlike = abs(log_size[near] - np.log(size)) / np.log(SAME_SIZE)
            spent[near] |= (gap < 1.4) & (unlike < 0.7)  # these would find this cluster again
            weight = c[near] * (np.maximum(gap, unlike) < 1)
            if weight.any():
                centre = (weight * z[near]).sum() / weight.sum()
                size = np.exp((weight * log_size[near]).sum() / weight.sum())
        row, kind = divmod(int((weight * page.e[near]).argmax()), c.shape[1])
        own, peak = weight.sum(axis=1) > 0.1, (near[row], kind)  # one cluster for each peak
        if own.sum() > 2 and peak not in clusters:
            clusters[peak] = object_of(page.V[near[own]], weight[own], near[own])
    return list(clusters.values())


def _presence(it: Object, page: RoutedPage, taken: Array) -> float:
    """The geometric mean of two shares: of enough parts that agree, and of the edges round it.

    For m parts that agree perfectly, Σ p c e is about m² / N, which gives us their number.
    """
    own = it.parts, it.kind
    agreeing = np.sqrt(PARTS_OF_A_DIGIT * page.p[it.parts] @ (page.c[-1][own] * page.e[own]))
    return float(np.sqrt(min(1, agreeing / ENOUGH_PARTS) * _share_of_edges(it, page, taken)))


def _share_of_edges(it: Object, page: RoutedPage, taken: Array) -> float:
    """Other objects' edges aside. Each level has its own share, and counts as much as it gave."""
    near = page.around.within(REACH * it.size, it.z)
    taken = np.setdiff1d(near[taken[near]], it.parts, assume_unique=True)
    outer = it.parts[abs(page.z[it.parts] - it.z) >= REACH * it.size]
    given, shares = np.bincount(page.level[it.parts], it.claim), []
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

    merit = np.array([_merit(it, page) for it in objects])
    clear = {k for k in _best_explanation(merit, size, rivals) if presence[k] > THRESHOLD}
    for k in range(len(objects)):
        others = list(clear.intersection(near[k].tolist()) - rivals[k] - {k})
        if len(others) > 1:  # with just one, the two loops of an 8 would vouch for each other
            merit[k] *= 1 + np.exp(-8 * np.log(size[k] / size[others]) ** 2).mean()
    return [objects[k] for k in sorted(_best_explanation(merit, size, rivals))]


def _merit(it: Object, page: RoutedPage) -> float:
    """How much ink an object explains, and how well. The ink is a length of edge, on one level.

    Merit grows a little faster than the ink, so that a whole beats pieces that are as present.
    """
    ink = np.bincount(page.level[it.parts], it.claim * abs(page.q[it.parts])).max()
    return float(ink**1.35 * it.presence**2.5)


def _best_explanation(merit: Array, size: Array, rivals: list[set[int]]) -> set[int]:
    """Each object replaces its rivals if it has more merit than they have together.

    The smallest go first, so that a whole meets all of its pieces at once, and never one by one.
    """
    kept = set[int]()
    for k in np.argsort(size, kind="stable").tolist():
        if merit[k] > merit[list(kept & rivals[k])].sum():
            kept = kept - rivals[k] | {k}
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
