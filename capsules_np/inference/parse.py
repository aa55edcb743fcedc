"""`parse`: every digit in a picture, with its place and its angle."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from capsules_np._arrays import Array
from capsules_np._errors import InputError, blamed_on
from capsules_np.datasets.images import Picture, read_picture
from capsules_np.datasets.scale import pixel_range
from capsules_np.papers.geometric.model import UNIT, GeometricCapsNet
from capsules_np.papers.geometric.page import PARTS_OF_A_DIGIT, page_parts
from capsules_np.papers.geometric.parts import Parts
from capsules_np.papers.geometric.scene import Scene, find_objects
from capsules_np.papers.geometric.votes import as_complex
from capsules_np.pictures.groups import Group, groups_on, rough_count
from capsules_np.pictures.noise import is_noise
from capsules_np.pictures.page import ink_on_page
from capsules_np.training.checkpoint import Checkpoint, load_bundled

MOST_DIGITS = 400
# Shares of a group's parts, that its objects explain.
WELL_EXPLAINED = 0.6  # no other size is then tried
HEAD_START = 0.1  # for the likeliest size, since any digit can be cut into strokes that pass for 1s
IN_COMPANY = 0.35  # its head start if that is the size of other writing on the page
BY_CHANCE = 0.1  # a tangle has some piles of votes too, which are no digits
Trial = tuple[Array, Parts, complex, float]  # a group at one size: ink, parts, corner and scale


@dataclass(frozen=True)
class Found:
    label: str
    x: float  # the column of its centre of mass, in the picture's pixels
    y: float  # and the row
    degrees: float  # from upright, anticlockwise as seen
    presence: float
    size: float  # the picture's pixels for each of MNIST's


@dataclass(frozen=True)
class Parse:
    """The objects, the most present first. The rest has an entry for each part."""

    objects: tuple[Found, ...]
    place: Array = field(repr=False)  # column + i·row, in the picture's pixels
    direction: Array = field(repr=False)  # as long as one of MNIST's pixels
    vote: Array = field(repr=False)  # where it puts the centre of the class that it chose
    owner: Array = field(repr=False)  # its place in `objects`, or −1

    @staticmethod
    def of(scenes: list[tuple[Scene, complex, float]], classes: tuple[str, ...]) -> "Parse":
        """From scenes, each with the picture's place of its first pixel, and its scale."""
        objects: list[Found] = []
        parts = [(np.empty(0, complex),) * 3 + (np.empty(0, int),)]
        for scene, corner, scale in scenes:
            page, owned = scene.page, scene.owner >= 0
            chosen = np.where(
                owned, np.append(scene.kind, 0)[scene.owner], page.c[-1].argmax(axis=1)
            )
            vote = UNIT * as_complex(page.V[np.arange(len(chosen)), chosen])[0]
            owner = np.where(owned, scene.owner + len(objects), -1)
            parts.append((corner + scale * page.z, scale * page.q, corner + scale * vote, owner))
            places = (corner + scale * scene.place).tolist()
            objects += [
                Found(classes[j], at.real, at.imag, float(degrees), float(presence), scale)
                for j, at, degrees, presence in zip(
                    scene.kind, places, scene.degrees, scene.presence, strict=True
                )
            ]
        place, direction, vote, owner = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort([-found.presence for found in objects], kind="stable")
        owner = np.append(np.argsort(order), -1)[owner]
        return Parse(tuple(objects[k] for k in order), place, direction, vote, owner)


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
    picture = image if isinstance(image, Picture) else _picture_of(np.asarray(image))
    crowded = InputError(
        f"has more ink than {MOST_DIGITS} digits have, which is the limit; cut it into pieces"
    )
    if rough_count(picture) > 2 * MOST_DIGITS:
        raise crowded
    page = ink_on_page(picture)
    groups = groups_on(page) if page and not is_noise(picture, page) else []
    sized, edges = [], 0
    for group in groups:
        trials = _trials(group)
        if (likeliest := next(trials, None)) and (count := likeliest[1].z.size):
            sized.append((group, chain([likeliest], trials)))
            edges += count
    if len(sized) > MOST_DIGITS or edges > 1.5 * MOST_DIGITS * PARTS_OF_A_DIGIT:
        raise crowded
    scenes = [_best_scene(model, trained, *each, alone=len(sized) == 1) for each in sized]
    return Parse.of(scenes, trained.classes)


def geometric_model(trained: Checkpoint) -> GeometricCapsNet:
    if not isinstance(trained.model, GeometricCapsNet):
        raise InputError(
            f"the {trained.name} model has no real poses, so it cannot parse; use a geometric one"
        )
    return trained.model


def _picture_of(x: Array) -> Picture:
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


def _trials(group: Group) -> Iterator[Trial]:
    return ((ink, page_parts(ink), corner, scale) for ink, corner, scale in group.trials())


def _best_scene(
    model: GeometricCapsNet, trained: Checkpoint, group: Group, trials: Iterable[Trial], alone: bool
) -> tuple[Scene, complex, float]:
    """Votes are rigid, so we find the size by trial: the one that explains the most parts."""
    like_the_rest = not alone and group.span < 1.35 * group.usual
    head_start = IN_COMPANY if like_the_rest else HEAD_START
    tried: list[tuple[float, tuple[Scene, complex, float]]] = []
    for ink, parts, corner, scale in trials:
        if tried and parts.z.size > 20 * PARTS_OF_A_DIGIT:
            continue  # so much ink is worth only the likeliest size
        scene = find_objects(model, trained.params, ink, parts)
        explained = np.append(scene.presence, 0)[scene.owner].sum() / max(1, len(scene.owner))
        if explained < BY_CHANCE:
            scene, explained = scene.emptied(), 0
        tried.append((explained + head_start * (not tried), (scene, corner, scale)))
        if explained >= WELL_EXPLAINED and (alone or like_the_rest or len(tried) > 1):
            break
    return max(tried, key=lambda trial: trial[0])[1]
