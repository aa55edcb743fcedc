"""A trained classifier's reading of one image file."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import PathError
from capsules_np.datasets.images import Picture, conform, read_picture
from capsules_np.inference.several import odds_of_several
from capsules_np.pictures import FRAME
from capsules_np.pictures.page import CrowdedError
from capsules_np.pictures.prepare import digit_in, framed, like_own_data
from capsules_np.training.checkpoint import Checkpoint, load_bundled
from capsules_np.training.evaluate import is_doubtful

MAYBE_SEVERAL, SEVERAL = 0, 2  # log odds
THUMBNAIL, MOST_ROWS = 200, 24  # of a figure
TRY_PARSE = "`capsules-np parse` reads each"


@dataclass(frozen=True)
class Reading:
    file: str
    original: Array | None  # a thumbnail, if one was asked for
    seen: Array | None  # what the network was given; None for a blank image
    scores: Array  # empty for a blank image
    classes: tuple[str, ...]
    odds_of_several: float = -np.inf  # in logs

    @property
    def label(self) -> str | None:
        return None if self.seen is None else self.classes[self.scores.argmax()]

    @property
    def several(self) -> bool:
        return self.odds_of_several > SEVERAL

    @property
    def note(self) -> str | None:
        if self.odds_of_several <= MAYBE_SEVERAL:
            return None
        return f"{'' if self.several else 'perhaps '}several digits; {TRY_PARSE}"

    @property
    def doubtful(self) -> bool:
        return self.seen is not None and bool(is_doubtful(self.scores) or self.note)

    @property
    def verdict(self) -> str:
        if self.seen is None:
            return "blank"
        second, best = (
            f"{self.classes[j]} ({self.scores[j]:.2f})" for j in self.scores.argsort()[-2:]
        )
        if self.note:
            return self.note if self.several else f"{best}, doubtful; {self.note}"
        return f"{best}, doubtful; next is {second}" if self.doubtful else best


def read_with(trained: Checkpoint, file: str, thumbnail: bool = True) -> Reading:
    return reading_of(read_picture(Path(file)), trained, file, thumbnail)


def reading_of(picture: Picture, trained: Checkpoint, file: str, thumbnail: bool) -> Reading:
    odds = -np.inf
    if trained.data.preparation == "mnist":
        try:
            ink, others = digit_in(picture)
        except CrowdedError as error:
            raise PathError(file, f"{error}, for `capsules-np parse`") from None
        seen = None if ink is None else framed(ink)
        if ink is not None:
            odds = np.inf if others else odds_of_several(ink, _judge().predict)
    else:
        seen = like_own_data(picture, shape_taken_by(trained), trained.data.pixel_range)
    scores = (
        np.empty(0)
        if seen is None
        else trained.model.predict(trained.params, trained.state, seen[None])[0]
    )
    original = _thumbnail(picture) if thumbnail else None
    return Reading(file, original, seen, scores, trained.data.classes, odds)


def shape_taken_by(trained: Checkpoint) -> tuple[int, ...]:
    size = trained.data.reading.get("image_size", (FRAME, FRAME))  # if it takes any size
    return getattr(trained.model, "image_shape", (*size[:2], 1))


@cache
def _judge() -> Checkpoint:
    """The odds were fitted to this model's scores, so it counts the digits whichever reads them."""
    return load_bundled("small")


def _thumbnail(picture: Picture) -> Array:
    size = picture.values.shape[:2]
    small = (max(1, min(side, side * THUMBNAIL // max(size))) for side in size)
    return conform(picture.pixels(), (*small, 3))
