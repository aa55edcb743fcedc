"""Scoring groups that were found without labels, whose numbers mean nothing."""

import numpy as np

from capsules_np._arrays import Array
from capsules_np.layers.assignment import cheapest_assignment


def k_means(x: Array, k: int, rng: np.random.Generator, *, restarts: int = 10) -> Array:
    """Cluster each of several sets of points: x (sets, points, d) -> (sets, points).

    Each restart begins at k of the points, and the tightest result is kept.
    """
    sets, points, _ = x.shape
    best, least = np.zeros((sets, points), int), np.full(sets, np.inf)
    for _ in range(restarts):
        starts = np.resize(rng.random((sets, points)).argsort(axis=1).T, (k, sets)).T
        centres, cluster = np.take_along_axis(x, starts[:, :, None], axis=1), best - k
        for _ in range(100):
            cost = (centres**2).sum(axis=2)[:, None] - 2 * x @ centres.swapaxes(1, 2)
            previous, cluster = cluster, cost.argmin(axis=2)
            if np.array_equal(previous, cluster):
                break
            members = (cluster[:, None] == np.arange(k)[:, None]).astype(x.dtype)
            sizes = members.sum(axis=2, keepdims=True)
            centres = np.where(sizes, members @ x / np.maximum(sizes, 1), centres)
        spread = cost.min(axis=2).sum(axis=1)
        best[spread < least], least = cluster[spread < least], np.minimum(spread, least)
    return best


def _best_names(groups: Array, labels: Array) -> Array:
    """Each point's label, if each row's groups are paired with its labels in the best way."""
    size, (row, point) = int(max(groups.max(), labels.max())) + 1, np.nonzero(labels >= 0)
    counts = np.zeros((len(labels), size, size))
    np.add.at(counts, (row, groups[row, point], labels[row, point]), 1)
    return np.take_along_axis(cheapest_assignment(-counts), groups, axis=1)


def matched_accuracy(groups: Array, labels: Array) -> float:
    """The share of points that are right, under each row's best matching of groups to labels.

    Both are (rows, points). Points labelled −1 are left out.
    """
    return float(np.mean((_best_names(groups, labels) == labels)[labels >= 0]))


def named_clusters(features: Array, labels: Array, *, restarts: int = 10) -> Array:
    """Cluster the features (n, d), once for each class. The labels only name the clusters."""
    k, rng = len(np.unique(labels)), np.random.default_rng(0)
    clusters = k_means(features[None], k, rng, restarts=restarts)
    return _best_names(clusters, labels[None])[0]


def cluster_accuracy(features: Array, labels: Array, *, restarts: int = 10) -> float:
    return float(np.mean(named_clusters(features, labels, restarts=restarts) == labels))


def k_means_on_scenes(scenes: Array, labels: Array) -> Array:
    """Cluster each scene's points, given how many objects it has: (n, points)."""
    groups, rng = np.zeros(labels.shape, int), np.random.default_rng(0)
    present = labels >= 0
    objects = (labels[:, :, None] == np.arange(labels.max() + 1)).any(axis=1).sum(axis=1)
    for k, points in np.unique(np.stack([objects, present.sum(axis=1)], axis=1), axis=0):
        alike = present & ((objects == k) & (present.sum(axis=1) == points))[:, None]
        groups[alike] = k_means(scenes[alike][:, :2].reshape(-1, points, 2), k, rng).ravel()
    return groups
