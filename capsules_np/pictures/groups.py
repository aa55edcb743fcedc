"""Ink that lies close together, cut out and brought to the size of MNIST's digits."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from capsules_np._arrays import Array
from capsules_np.datasets.images import Picture, resized, shrunk
from capsules_np.pictures.digits import SOLID
from capsules_np.pictures.marks import Mark, marks_in
from capsules_np.pictures.page import Page

DIGIT, STROKE = 21.0, 2.4  # the span of a usual MNIST digit, and its stroke's width, in pixels
SMALLEST = 12  # pixels that a digit must span
LONGEST = 4.5  # spans of stroke in one digit; an 8 has about 3
SPECK = 0.3  # of the usual span
BORDER = 4  # pixels of paper round a cut-out, for its outer edges to lie in


@dataclass(frozen=True)
class Group:
    """One digit, or several that touch or nearly do."""

    ink: Array
    corner: complex  # the picture's column + i·row at ink[0, 0]
    scale: float  # the picture's pixels for each of these
    span: float
    breadth: float  # across it, where it is narrowest: the height of a row of digits
    width: float  # of a stroke
    length: float  # of all its strokes
    usual: float  # the span of most digits on the page

    def likely_spans(self) -> list[float]:
        """How large its digits may be, the likeliest first."""
        smaller = [DIGIT / STROKE * self.width, *(k * self.span for k in (0.75, 0.55, 0.4))]
        row = [1.05 * self.breadth] if self.span > 2 * self.breadth > 6 * self.width else []
        spans: list[float] = []
        for guess in [self.usual, self.span, *row, *(s for s in smaller if s > 6 * self.width)]:
            room = max(1, self.span / guess) ** 2  # for about so many digits
            possible = max(SMALLEST, 3 * self.width) <= guess < 1.3 * self.span
            possible &= self.length < LONGEST * guess * room  # or it is a scribble, or noise
            if possible and all(abs(np.log(guess / span)) > 0.12 for span in spans):
                spans.append(guess)
        return spans

    def trials(self) -> Iterator[tuple[Array, complex, float]]:
        """`at_mnist_size` for each likely span, unless its strokes run together: a row of digits,
        shrunk to the size of one, would pass for a 1.
        """
        for ink, corner, scale in map(self.at_mnist_size, self.likely_spans()):
            length = scale * sum(mark.length for mark in marks_in(ink, SOLID))
            if length > 0.8 * self.scale * self.length:
                yield ink, corner, scale

    def at_mnist_size(self, span: float) -> tuple[Array, complex, float]:
        """The ink, its `corner` and its `scale`, once a digit of this span has MNIST's size."""
        shrink = 1.0 if abs(np.log(span / DIGIT)) < 0.12 else span / DIGIT  # resizing blurs
        grow = max(0, round((STROKE * shrink - self.width) / 2 - 0.2))  # for a thin pen
        border = grow + round(BORDER * shrink)
        ink = np.pad(self.ink, border)
        ink = scipy.ndimage.maximum_filter(ink, 2 * grow + 1)
        height, width = (int(np.ceil(side / shrink)) for side in ink.shape)
        ink = np.pad(
            ink,
            [
                (0, round(k * shrink) - side)
                for k, side in zip((height, width), ink.shape, strict=True)
            ],
        )
        ink = resized(ink, height, width)
        ink = np.minimum(ink / np.percentile(ink[ink > SOLID * ink.max()], 70), 1)
        corner = self.corner + self.scale * (shrink / 2 - 0.5 - border) * (1 + 1j)
        return ink.astype(np.float32), corner, self.scale * shrink


def _extents(mark: Mark) -> tuple[float, float]:
    """Its greatest and least extent in any direction, which turning does not change."""
    rows, columns = np.nonzero(mark.own)
    angles = np.linspace(0, np.pi, 24, endpoint=False)
    extents = [1 + float(np.ptp(np.cos(a) * columns + np.sin(a) * rows)) for a in angles]
    return max(extents), min(extents)


def rough_count(picture: Picture) -> int:
    """How many strong marks it has, before any cleaning, which takes a crowd for the paper."""
    grey = shrunk(picture.values, 2000).mean(axis=2, dtype=np.float32)
    off = np.abs(grey - np.median(grey[::3, ::3]))
    labels, _ = scipy.ndimage.label(off > off.max() / 2, np.ones((3, 3)))
    return int(np.sum(np.bincount(labels.ravel())[1:] >= 25))


def groups_on(page: Page) -> list[Group]:
    marks = marks_in(page.ink, SOLID)
    spans = np.array([_extents(mark)[0] for mark in marks])
    # Half of the ink is in marks up to this size. Far smaller ones are pieces of digits.
    lengths = np.cumsum([marks[k].length for k in np.argsort(spans)])
    middle = np.sort(spans)[np.searchsorted(lengths, lengths[-1] / 2)]
    usual = float(np.quantile(spans[spans > 0.4 * middle], 0.5, method="lower"))

    groups = []
    for mark in marks_in(page.ink, SOLID, reach=max(1, round(0.1 * usual))):
        box = tuple(slice(max(0, s.start - 1), s.stop + 1) for s in mark.box)  # with soft edges
        own = np.zeros(page.ink[box].shape, bool)
        top, left = (inner.start - outer.start for inner, outer in zip(mark.box, box, strict=True))
        own[top : top + len(mark.own), left : left + mark.own.shape[1]] = mark.own
        ink = page.ink[box] * scipy.ndimage.maximum_filter(own, 3)
        corner = complex(page.left, page.top) + page.scale * complex(box[1].start, box[0].start)
        groups.append(
            Group(ink, corner, page.scale, *_extents(mark), mark.width, mark.length, usual)
        )
    return [group for group in groups if group.span > SPECK * usual]
