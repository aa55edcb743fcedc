"""Feedback from above: a number tells its digits which way is up, and so does a page of numbers."""

from dataclasses import replace

import numpy as np

from capsules_np.papers.geometric.model import UNIT, GeometricCapsNet
from capsules_np.papers.geometric.numbers import Number
from capsules_np.papers.geometric.objects import Object, object_of
from capsules_np.papers.geometric.page import RoutedPage
from capsules_np.papers.geometric.poses import top_down_forward
from capsules_np.papers.geometric.routing import similarity_routing_forward
from capsules_np.papers.geometric.votes import as_real

# The gains of the top-down weights. A number all but fixes its digits' direction, and a page of
# numbers suggests one. With neither, a digit is only a little more likely to be upright.
GAIN, PAGE_GAIN, LONE_GAIN = 32.0, 4.0, 0.3


def in_context(
    model: GeometricCapsNet, it: Object, page: RoutedPage, direction: complex, gain: float
) -> Object:
    """The object's own parts, routed again now that the layer above expects this direction.

    A number leaves its digits' spacing free, so it expects each at the position where it was found.
    """
    V, p = page.V[None, it.parts], page.p[None, it.parts]
    expected = as_real(np.array(it.z / UNIT), np.array(direction * it.size))
    t, _ = top_down_forward(V, np.broadcast_to(expected, V.shape), gain=gain)
    c, _ = similarity_routing_forward(
        V, p / p.sum(), t, iterations=model.iterations, lam=model.lam, epsilon=model.epsilon
    )
    weight = (p[..., None] * c)[0]
    kind = weight.sum(axis=0).argmax()
    # A 0, 1 or 8 gets votes for both ways up, in one class. There t must choose between the votes.
    again = object_of(V[0], weight * t[0] * (np.arange(model.classes) == kind), it.parts)
    return replace(it, kind=again.kind, q=again.q)


def answered(
    model: GeometricCapsNet,
    objects: list[Object],
    numbers: list[Number],
    page: RoutedPage,
    along: complex | None,
) -> tuple[list[Object], list[Number]]:
    """Each digit, read again in its number's direction, or if it is alone, in the page's."""
    objects, updated = list(objects), []
    for number in numbers:
        alone = len(number.digits) == 1
        direction = (along or 1) if alone else number.direction
        gain = (PAGE_GAIN if along else LONE_GAIN) if alone else GAIN
        for k in number.digits:
            it = objects[k] = in_context(model, objects[k], page, direction, gain)
        updated.append(replace(number, direction=it.q / it.size) if alone else number)
    return objects, updated


def is_dash(it: Object, page: RoutedPage, along: complex) -> bool:
    """Whether an object is one straight stroke that lies along the lines of writing.

    On its own, such a stroke is a 1 that has been rotated. Only the page can say that it is not.
    """
    z, weight = page.z[it.parts] / along, it.claim**2 / np.sum(it.claim**2)
    at = z - weight @ z
    long, across = np.sqrt(weight @ at.real**2), np.sqrt(weight @ at.imag**2)
    return bool(long > 1.35 * across and across < 3 * it.size)
