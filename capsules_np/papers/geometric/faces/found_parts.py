"""From routed edges to parts: each cluster of votes for one kind is a part.

The digits' `choose_objects` will not do here. It takes two objects that overlap for rivals, and
prefers one that is as large as its neighbours, so it would drop the very part that is wrong.
"""

from dataclasses import replace

import numpy as np

from capsules_np.papers.geometric.objects import Object, object_of
from capsules_np.papers.geometric.page import SPAN, RoutedPage
from capsules_np.papers.geometric.poses import pose_distance_forward

CLUSTER = 0.5  # votes that are closer than this to a seed, by the pose distance, are for one part
SAME_INK = 2.5  # edges this close, in pixels of the coarser one's level, sit on the same stroke
ENOUGH = 25.0  # a clear part's sum of p c e, which gives it a presence of 1
NEW_INK = 0.3  # the least share of a part's edges that no stronger part explains


def found_parts(page: RoutedPage, threshold: float) -> list[Object]:
    """The most present first. Every level sees the same ink, and ink is explained only once."""
    parts, explained, scale = [], np.zeros(len(page.z), bool), abs(page.q)
    for it in sorted(_clusters(page), key=lambda it: -it.presence):
        if it.presence >= threshold and np.mean(~explained[it.parts]) >= NEW_INK:
            parts.append(it)
            near = page.around.within(SPAN * it.size, it.z)
            gap = abs(page.z[near, None] - page.z[it.parts])
            explained[near] |= (
                gap < SAME_INK * np.maximum(scale[near, None], scale[it.parts])
            ).any(1)
    return parts


def _clusters(page: RoutedPage) -> list[Object]:
    """From the best-supported vote down. No edge joins two clusters.

    The sum of p c e grows as the square of the number of edges that agree, so we take its root.
    """
    kind, weight = page.c[-1].argmax(axis=1), page.p[:, None] * page.c[-1] * page.e
    strength, free, clusters = weight.max(axis=1), page.c[-1].max(axis=1) > 0.3, []
    for seed in np.argsort(-page.e.max(axis=1), kind="stable"):
        if free[seed]:
            j, near = kind[seed], page.around.within(SPAN * abs(page.q[seed]), page.z[seed])
            near = near[free[near] & (kind[near] == j)]
            D, _ = pose_distance_forward(*np.broadcast_arrays(page.V[near, j], page.V[seed, j]))
            edges = near[D < CLUSTER]
            free[edges] = False
            presence = min(1.0, float(np.sqrt(strength[edges].sum() / ENOUGH)))
            clusters.append(
                replace(object_of(page.V[edges], weight[edges], edges), presence=presence)
            )
    return clusters
