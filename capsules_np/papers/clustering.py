"""Scoring unsupervised clusters.

A cluster's number is arbitrary, so the clusters are first matched one to one with the labels.
"""

import numpy as np

from capsules_np._arrays import Array
from capsules_np.layers.assignment import cheapest_assignment


def k_means(x: Array, k: int, rng: np.random.Generator, *, restarts: int = 10) -> Array:
    """Cluster each of several sets of points: x (sets, points, d) -> (sets, points).

    Each restart takes k of the points as its centres. The result with the least sum of squared
    distances is kept.
    """
    sets, points, _ = x.shape
    best, least = np.zeros((sets, points), int), np.full(sets, np.inf)
    for _ in range(restarts):
        starts = np.resize(rng.random((sets, points)).argsort(axis=1).T, (k, sets)).T
        centres, cluster = np.take_along_axis(x, starts[:, :, None], axis=1), best - k
        for _ in range(100):
            # This is ‖x − centre‖² without the ‖x‖², which is the same for every centre.
            cost = (centres**2).sum(axis=2)[:, None] - 2 * x @ centres.swapaxes(1, 2)
            previous, cluster = cluster, cost.argmin(axis=2)
            if np.array_equal(previous, cluster):
                break
            members = (cluster[:, None] == np.arange(k)[:, None]).astype(x.dtype)
            sizes = members.sum(axis=2, keepdims=True)
            centres = np.where(sizes, members @ x / np.maximum(sizes, 1), centres)
        total_cost = cost.min(axis=2).sum(axis=1)
        best[total_cost < least], least = cluster[total_cost < least], np.minimum(total_cost, least)
    return best


def _matched_labels(groups: Array, labels: Array) -> Array:
    """Each point's predicted label, after the best matching of each row's groups to labels."""
    size, (row, point) = int(max(groups.max(), labels.max())) + 1, np.nonzero(labels >= 0)
    counts = np.zeros((len(labels), size, size))
    np.add.at(counts, (row, groups[row, point], labels[row, point]), 1)
    return np.take_along_axis(cheapest_assignment(-counts), groups, axis=1)


def matched_accuracy(groups: Array, labels: Array) -> float:
    """The fraction of points labelled right by each row's best matching of groups to labels.

    Both are (rows, points). Points labelled −1 are left out.
    """
    return float(np.mean((_matched_labels(groups, labels) == labels)[labels >= 0]))


def named_clusters(features: Array, labels: Array, *, restarts: int = 10) -> Array:
    """Predict labels by k-means on the features (n, d), with one cluster for each class.

    The true labels are used only afterwards, to choose which class each cluster stands for.
    """
    k, rng = len(np.unique(labels)), np.random.default_rng(0)
    clusters = k_means(features[None], k, rng, restarts=restarts)
    return _matched_labels(clusters, labels[None])[0]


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
