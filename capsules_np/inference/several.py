"""Whether a page holds one digit or several. The bundled `geometric` model is asked."""

from enum import Enum
from functools import cache

import numpy as np

from capsules_np._arrays import Array
from capsules_np.inference.parse import geometric_model
from capsules_np.papers.geometric.feedback import is_dash
from capsules_np.papers.geometric.objects import REACH, Object, find_objects
from capsules_np.papers.geometric.page import RoutedPage, route_page, vote_on_page
from capsules_np.training.checkpoint import Checkpoint, load_bundled

CLEAR = 0.3  # the presence of a digit that is surely there
LEFT_OVER = 0.24  # more than this, outside the one digit, may be another that was missed
# As shares of the largest object's size:
MINOR = 0.45  # a smaller one is a note, or clutter
ALIKE = 0.62  # a smaller one may be a loose piece of the digit, such as the top of a 5


class Count(Enum):
    ONE = "one"
    PERHAPS_SEVERAL = "perhaps several"
    SEVERAL = "several"


def count_digits(ink: Array) -> Count:
    """The page (height, width) is taken to be upright, as `predict` takes it."""
    trained = _bundled()
    model = geometric_model(trained)
    page = route_page(model, vote_on_page(model, trained.params, ink))
    objects = [it for it in find_objects(page) if not is_dash(it, page, 1)]
    largest = max((it.size for it in objects), default=0)
    digits = [it for it in objects if it.size > MINOR * largest]
    if sum(it.presence > CLEAR and it.size > ALIKE * largest for it in digits) > 1:
        return Count.SEVERAL
    if len(digits) > 1 or (digits and _left_over(digits[0], page) > LEFT_OVER):
        return Count.PERHAPS_SEVERAL
    return Count.ONE


def _left_over(it: Object, page: RoutedPage) -> float:
    """Of the parts on the object's own levels, the share that lie outside it, by their presence."""
    p = page.p * np.isin(page.level, page.level[it.parts])
    return float(p @ (abs(page.z - it.z) > (REACH + 1) * it.size) / p.sum())


@cache
def _bundled() -> Checkpoint:
    return load_bundled("geometric")
