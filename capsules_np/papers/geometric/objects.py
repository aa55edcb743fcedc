"""From a routed page to its objects: each cluster of votes is one."""

from dataclasses import dataclass, replace

import numpy as np

from capsules_np._arrays import Array
from capsules_np.papers.geometric.model import UNIT
from capsules_np.papers.geometric.page import SPAN, RoutedPage
from capsules_np.papers.geometric.votes import as_complex, degrees_of

# Lengths are in MNIST's pixels, and are multiplied by the object's size.
CLUSTER = 4.0  # votes within this of a cluster's middle belong to it
APART = 6.0  # no two objects of one size are nearer than this
REACH = 11.0  # an object should explain the parts within this of its centre
SAME_INK = 2.0  # parts this close, on any levels, sit on the same stroke
SAME_SIZE = 1.5  # as a ratio
FEWEST_PARTS = 20  # on one level. Fewer cannot make a whole digit, however well they agree
THRESHOLD = 0.35  # the least presence of an object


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


def find_objects(page: RoutedPage, threshold: float = THRESHOLD) -> list[Object]:
    """The most present first. No part belongs to two."""
    clusters, claim = _clusters(page)
    objects = [replace(it, presence=_presence(it, page, claim)) for it in clusters]
    objects = _explained_away([it for it in objects if it.presence >= threshold], page)
    return sorted(objects, key=lambda it: -it.presence)


def _clusters(page: RoutedPage) -> tuple[list[Object], Array]:
    """From the best-supported vote down, and how much each part gives to its own cluster.

    A cluster holds every class's votes for its position and size, so that a shape is found even
    when its parts are divided over its name.
    """
    c, (z, q) = page.c[-1] * page.p[:, None], as_complex(page.V)
    z, log_size = UNIT * z, np.log(abs(q))
    spent, clusters = c < 0.15, []
    owner, claim = np.full(len(c), -1), np.zeros(len(c))
    for i, j in np.argwhere(~spent)[np.argsort(-page.e[~spent], kind="stable")]:
        if spent[i, j]:
            continue
        centre, size = z[i, j], abs(q[i, j])
        near = page.around.within(SPAN * size, centre)
        alike = abs(log_size[near] - log_size[i, j]) < np.log(SAME_SIZE)
        for _ in range(2):  # move to the middle of the cluster
            weight = c[near] * alike * (abs(z[near] - centre) < CLUSTER * size)
            centre = (weight * z[near]).sum() / weight.sum() if weight.any() else centre
        spent[near] |= alike & (abs(z[near] - centre) < APART * size)
        won = weight.sum(axis=1) > np.maximum(claim[near], 0.1)  # from any earlier cluster
        if won.any():
            owner[near[won]], claim[near[won]] = len(clusters), weight[won].sum(axis=1)
            clusters.append(object_of(page.V[near[won]], weight[won], near[won]))
    clusters = [replace(it, parts=it.parts[owner[it.parts] == k]) for k, it in enumerate(clusters)]
    return [it for it in clusters if len(it.parts)], claim


def _presence(it: Object, page: RoutedPage, claim: Array) -> float:
    """The share of the edges round an object, other objects' aside, that chose it.

    Each level has its own share, and counts as much as it gave.
    """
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
    """Every level sees the same ink, so one level's 7 may be another's 1. Ink is explained once:
    the object that explains most of it, and best, is kept, and one that lies on its strokes is not.
    """

    def merit(it: Object) -> float:
        length = np.bincount(page.level[it.parts], abs(page.q[it.parts])).max()
        return float(length * it.presence)

    explained, kept = np.zeros(len(page.z), bool), []
    for it in sorted(objects, key=merit, reverse=True):
        if explained[it.parts].mean() < 0.6:
            kept.append(it)
            near = page.around.within(SPAN * it.size, it.z)
            apart = abs(page.z[near, None] - page.z[it.parts]).min(axis=1)
            explained[near] |= apart < SAME_INK * np.maximum(it.size, abs(page.q[near]))
    return kept
