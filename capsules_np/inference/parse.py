"""`parse`: every digit in a picture, with its pose, and the numbers that the digits make."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from capsules_np._arrays import Array
from capsules_np._errors import InputError, blamed_on
from capsules_np.datasets.images import Picture, read_picture
from capsules_np.datasets.scale import pixel_range
from capsules_np.papers.geometric.model import GeometricCapsNet
from capsules_np.papers.geometric.page import PageVotes, vote_on_page
from capsules_np.papers.geometric.scene import Scene, scene_of
from capsules_np.pictures.digits import SOLID
from capsules_np.pictures.marks import marks_in
from capsules_np.pictures.page import CrowdedError, Page, ink_on_page, rough_count
from capsules_np.training.checkpoint import Checkpoint, load_bundled

MOST_DIGITS = 400
MOST_PARTS = 250 * MOST_DIGITS  # for digits that touch, and so cannot be counted by their marks
CROWDED = f"has more ink than {MOST_DIGITS} digits have, which is the limit; cut it into pieces"
BLANK = Page(np.zeros((1, 1), np.float32), 1, 0, 0)


@dataclass(frozen=True)
class Found:
    label: str
    x: float  # the column of its centre of mass, in the picture's pixels
    y: float  # and the row
    degrees: float  # from upright, anticlockwise as seen
    presence: float
    size: float  # the picture's pixels for each of MNIST's


@dataclass(frozen=True)
class FoundNumber:
    text: str
    x: float  # the mean of its digits' positions
    y: float
    degrees: float  # the direction in which it is read: 0 is to the right, and 90 is upwards
    objects: tuple[int, ...]  # its digits, first to last, as indices into `Parse.objects`


@dataclass(frozen=True)
class Parse:
    """Objects, the most present first; numbers, in reading order; and arrays over the parts."""

    objects: tuple[Found, ...]
    numbers: tuple[FoundNumber, ...]
    place: Array = field(repr=False)  # column + i·row, in the picture's pixels
    direction: Array = field(repr=False)  # as long as a pixel of the part's level
    vote: Array = field(repr=False)  # where it puts the centre of the class that it chose
    owner: Array = field(repr=False)  # its index in `objects`, or −1

    @staticmethod
    def of(scene: Scene, classes: tuple[str, ...], page: Page = BLANK) -> "Parse":
        """From the pixels of the page on which the scene was found to those of its picture."""
        corner, scale = complex(page.left, page.top), page.scale

        def xy(z: complex) -> tuple[float, float]:
            return page.left + scale * z.real, page.top + scale * z.imag

        objects = tuple(
            Found(classes[it.kind], *xy(it.z), it.degrees, it.presence, scale * it.size)
            for it in scene.objects
        )
        numbers = tuple(
            FoundNumber("".join(objects[k].label for k in n.digits), *xy(n.z), n.degrees, n.digits)
            for n in scene.numbers
        )
        z, votes = (corner + scale * each for each in (scene.page.z, scene.votes))
        return Parse(objects, numbers, z, scale * scene.page.q, votes, scene.owner)


def parse(image: str | Path | ArrayLike | Picture, checkpoint: Checkpoint | None = None) -> Parse:
    """Find the digits in an image file, or in pixels (height, width) or (height, width, channels).

    The ink may be dark or light, and the digits of any size and at any angle. `checkpoint` is a
    trained `geometric` model; by default, the bundled one.
    """
    trained = checkpoint or load_bundled("geometric")
    model = geometric_model(trained)
    if isinstance(image, str | Path):
        picture = read_picture(Path(image))
        with blamed_on(image):
            return parse(picture, trained)
    picture = image if isinstance(image, Picture) else picture_of(np.asarray(image))
    votes, page = votes_in(picture, trained)
    return Parse.of(scene_of(model, votes), trained.classes, page)


def votes_in(picture: Picture, trained: Checkpoint) -> tuple[PageVotes, Page]:
    """The picture's ink, and its parts' votes. Too much is refused before any is routed."""
    if rough_count(picture) > 2 * MOST_DIGITS:
        raise CrowdedError(CROWDED)
    page = ink_on_page(picture) or BLANK
    if sum(mark.size > 12 for mark in marks_in(page.ink, SOLID)) > MOST_DIGITS:
        raise CrowdedError(CROWDED)
    votes = vote_on_page(geometric_model(trained), trained.params, page.ink)
    if len(votes.z) > MOST_PARTS:
        raise CrowdedError(CROWDED)
    return votes, page


def geometric_model(trained: Checkpoint) -> GeometricCapsNet:
    if not isinstance(trained.model, GeometricCapsNet):
        raise InputError(
            f"the {trained.name} model cannot parse a picture of digits; use a geometric one"
        )
    return trained.model


def picture_of(x: Array) -> Picture:
    values = x[:, :, None] if x.ndim == 2 else x
    if values.ndim != 3 or not values.size or values.shape[2] not in (1, 3, 4):
        raise InputError(
            f"an image must have shape (height, width) or (height, width, 1, 3 or 4), not {x.shape}"
        )
    if x.dtype.kind not in "buif" or not np.isfinite(x).all():
        raise InputError("an image's pixels must be finite numbers")
    low, high = pixel_range(values)
    values = np.rint((values - np.float32(low)) * (255 / (high - low))).astype(np.uint8)
    alpha = values[:, :, 3] if values.shape[2] == 4 and values[:, :, 3].min() < 255 else None
    return Picture(values[:, :, :3], 255, alpha)
