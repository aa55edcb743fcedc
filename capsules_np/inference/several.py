"""Whether a page holds one digit or several. The bundled `geometric` model is asked."""

from enum import Enum
from functools import cache

import numpy as np

from capsules_np._arrays import Array
from capsules_np.inference.parse import geometric_model
from capsules_np.papers.geometric.feedback import is_dash
from capsules_np.papers.geometric.objects import THRESHOLD, find_objects
from capsules_np.papers.geometric.page import route_page, vote_on_page
from capsules_np.training.checkpoint import Checkpoint, load_bundled

MINOR = 0.45  # an object that is smaller than this share of the largest is a note, or clutter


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
    presences = np.array([it.presence for it in objects if it.size > MINOR * largest])
    if np.sum(presences > THRESHOLD) > 1:
        return Count.SEVERAL
    return Count.PERHAPS_SEVERAL if len(presences) > 1 else Count.ONE


@cache
def _bundled() -> Checkpoint:
    return load_bundled("geometric")
