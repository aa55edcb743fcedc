"""The third room: a scene of digits, parsed by `geometric`, with the CNN's answers beside it."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.scenes import placed
from capsules_np.papers.geometric.model import UNIT, GeometricCapsNet
from capsules_np.papers.geometric.scene import Scene, read_page
from capsules_np.papers.geometric.votes import as_complex
from capsules_np.pictures import FRAME
from capsules_np.playground import wire
from capsules_np.playground.ink import drawn
from capsules_np.playground.wire import Json
from capsules_np.training.checkpoint import Checkpoint

SIDE = 84  # pixels
MARGIN = 8  # a digit's middle stays this far from the edge
MOST_DIGITS = 6
SAME_DIGIT = 9  # an object this near to a placed digit is its reading
OPENING = [[3, 22, 24, 0], [4, 61, 28, -70], [7, 42, 62, 150]]  # class, column, row and degrees


@dataclass(frozen=True)
class SceneRoom:
    geometric: Checkpoint
    cnn: Checkpoint
    stamps: Array  # a test digit of each class, (10, 28, 28)

    @property
    def model(self) -> GeometricCapsNet:
        return cast(GeometricCapsNet, self.geometric.model)

    def about(self) -> Json:
        return {
            "opening": {"digits": OPENING, "strokes": [], "at": [28, 30]},
            "lesson": "26_agreement_finds_objects",
            "stamps": [wire.packed(stamp) for stamp in self.stamps],
            "side": SIDE,
            "margin": MARGIN,
            "mostDigits": MOST_DIGITS,
            "patch": self.model.patch_size,
            "spacing": self.model.spacing,
        }

    def answer(self, question: Json) -> Json:
        wire.numbers("at", question.get("at"), (2,), 0, SIDE)  # where the page is pointing
        strokes = wire.strokes_in(question, SIDE)
        ink, truth = self._composed(question, strokes)
        scene = read_page(self.model, self.geometric.params, ink)
        page, places = scene.page, as_complex(scene.page.V)[0]
        return {
            "z": wire.plain(page.z),
            "q": wire.plain(page.q),
            "votes": wire.plain(UNIT * places, 2),
            "c": wire.plain(page.c[-1]),
            "liked": scene.chosen.tolist(),
            "owner": scene.owner.tolist(),
            "patches": [wire.packed(patch) for patch in page.patches],
            "objects": [
                {
                    "label": it.kind,
                    "place": wire.plain(np.array(it.z)),
                    "degrees": round(it.degrees),
                    "presence": round(it.presence, 3),
                    "size": round(it.size, 2),
                }
                for it in scene.objects
            ],
            "rows": self._beside_the_cnn(ink, truth, strokes, scene),
        }

    def _composed(
        self, question: Json, strokes: list[Array]
    ) -> tuple[Array, list[tuple[int, complex]]]:
        """The scene's ink, and each placed digit's class and centre."""
        ink, truth = drawn(strokes, SIDE, SIDE), []
        for digit in wire.listed("digits", question.get("digits"), MOST_DIGITS):
            degrees = wire.numbers("a digit", digit, (4,), -180, 180)[3:]
            label = wire.integer("a digit's class", digit[0], 0, 9)
            at = wire.numbers("a digit's place", digit[1:3], (2,), MARGIN, SIDE - MARGIN) @ [1, 1j]
            one = placed(self.stamps[[label]], np.array([label]), at[None], degrees, SIDE)
            ink = np.maximum(ink, one.ink)
            truth.append((label, complex(one.place[0])))
        return ink, truth

    def _beside_the_cnn(
        self, ink: Array, truth: list[tuple[int, complex]], strokes: list[Array], scene: Scene
    ) -> list[Json]:
        """A row for each digit that was placed, found or drawn. The CNN gets a window on it."""
        centres = [it.z for it in scene.objects]
        rows, unclaimed = list[tuple[int | None, int | None, complex]](), [*range(len(centres))]
        for label, place in truth:
            near = [k for k in unclaimed if abs(centres[k] - place) < SAME_DIGIT]
            found = min(near, key=lambda k: abs(centres[k] - place), default=None)
            unclaimed = [k for k in unclaimed if k != found]
            rows.append((label, found, place))
        rows += [(None, k, centres[k]) for k in unclaimed]
        for middle in (stroke.mean() for stroke in strokes):  # the CNN may read what capsules miss
            if all(abs(middle - place) > FRAME / 2 for *_, place in rows):
                rows.append((None, None, middle))

        padded, shown = np.pad(ink, FRAME), []
        for known, found, place in rows:
            top, left = (round(np.clip(x, 0, SIDE)) + FRAME // 2 for x in (place.imag, place.real))
            window = padded[top : top + FRAME, left : left + FRAME]
            p = self.cnn.predict(window[None, :, :, None])[0]
            reading = {"window": wire.packed(window), "cnn": int(p.argmax())}
            shown.append({"placed": known, "object": found, "p": wire.plain(p.max())} | reading)
        return shown
