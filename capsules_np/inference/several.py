"""Whether a page holds one digit or several. The bundled `geometric` model is asked."""

from enum import Enum
from functools import cache

import numpy as np
from scipy.ndimage import zoom

from capsules_np._arrays import Array
from capsules_np.inference.parse import geometric_model
from capsules_np.papers.geometric.feedback import is_dash
from capsules_np.papers.geometric.numbers import DirectionVotes
from capsules_np.papers.geometric.objects import (
    APART,
    CLUSTER,
    REACH,
    Object,
    candidates,
    choose_objects,
)
from capsules_np.papers.geometric.page import RoutedPage, route_page, vote_on_page
from capsules_np.training.checkpoint import Checkpoint, load_bundled

POSSIBLE = 0.4  # the least presence of a reading that was explained away, but still casts doubt
UPRIGHT = 0.25  # the least share of a digit's votes that say that it stands upright
FAR = 30  # of MNIST's pixels; no piece of a digit is this far from another
LOWEST, MOST_ZOOM = 16, 3  # writing that is fewer pixels high is enlarged, by at most this
LEFT_OVER = 0.3  # more than this, outside the one digit, may be another that was missed
# Sizes, as shares of the largest object's.
CLUTTER, PIECE, ALIKE = 0.3, 0.55, 0.7


class Count(Enum):
    ONE = "one"
    PERHAPS_SEVERAL = "perhaps several"
    SEVERAL = "several"


def count_digits(ink: Array) -> Count:
    """The page (height, width) is taken to be upright, as `predict` takes it."""
    trained = _bundled()
    model = geometric_model(trained)
    if (height := int(ink.any(axis=1).sum())) < LOWEST:  # the pyramid only shrinks
        ink = zoom(ink, min(MOST_ZOOM, LOWEST / max(1, height)), order=1)
    page = route_page(model, vote_on_page(model, trained.params, ink))
    readings = candidates(page)
    marks = choose_objects(readings, page)
    objects = [it for it in marks if not is_dash(it, page, 1)]
    if not objects:
        return Count.ONE
    largest, far = max(it.size for it in objects), FAR * max(it.size for it in marks)
    main, *others = (it for it in objects if it.size > CLUTTER * largest)

    def is_digit(it: Object) -> bool:
        """Near the main object, only an upright one of its size is surely no loose piece of it."""
        return abs(it.z - main.z) > far or (_is_upright(it, page) and it.size > PIECE * largest)

    def may_be_another(it: Object) -> bool:
        """A digit's own loops lie above and below its centre, so less distance counts sideways."""
        offset = (it.z - main.z) / main.size
        elsewhere = (abs(offset.real) > CLUSTER or abs(offset) > APART) and not is_dash(it, page, 1)
        return elsewhere and it.presence > POSSIBLE and it.size > ALIKE * largest

    def may_be_all(it: Object) -> bool:
        """A broken 6 is also a 1 above a 0."""
        inside = all(abs(digit.z - it.z) < APART * it.size for digit in digits)
        return inside and it.presence > POSSIBLE and _is_upright(it, page)

    if len(digits := list(filter(is_digit, [main, *others]))) > 1:
        return Count.PERHAPS_SEVERAL if any(map(may_be_all, readings)) else Count.SEVERAL
    second = any(it.size > PIECE * largest for it in others)
    if second or any(map(may_be_another, readings)) or _left_over(main, page) > LEFT_OVER:
        return Count.PERHAPS_SEVERAL
    return Count.ONE


def _is_upright(it: Object, page: RoutedPage) -> bool:
    """A straight stroke is the same either way up, so for it only the axis counts."""
    return DirectionVotes(it, page).support(1) > UPRIGHT or is_dash(it, page, 1j)


def _left_over(it: Object, page: RoutedPage) -> float:
    """Of the parts on the object's own levels, the share that lie outside it, by their presence."""
    p = page.p * np.isin(page.level, page.level[it.parts])
    return float(p @ (abs(page.z - it.z) > (REACH + 1) * it.size) / p.sum())


@cache
def _bundled() -> Checkpoint:
    return load_bundled("geometric")
