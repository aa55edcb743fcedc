"""Whether some ink is one digit or more: cut it in two, and see if each side reads as a digit."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy

from capsules_np._arrays import Array
from capsules_np.datasets.images import shrunk
from capsules_np.pictures.digits import SOLID
from capsules_np.pictures.marks import marks_in, only
from capsules_np.pictures.page import box_of
from capsules_np.pictures.prepare import framed

Judge = Callable[[Array], Array]  # from images (n, 28, 28, 1) to the scores of the digits 0 to 9

# A logistic regression on `evidence`, from benchmarks/fit_several.py. A row for each kind of cut.
WEIGHTS = np.array(
    [
        [-8.4, -10.9, -2.8, 9.7, 5.1, 0.9, 0.2, -2.1, 0.9],  # one above the other, touching
        [-20.0, -4.8, -3.6, 4.2, 8.4, 7.5, -1.8, 6.6, -0.1],  # and apart
        [-18.6, -14.1, 4.8, 12.7, 6.3, 11.1, 0.6, 5.0, -2.0],  # side by side, touching
        [-7.5, -12.6, 5.1, 7.9, 6.2, 1.3, 1.1, 5.0, 5.0],  # and apart
    ]
)


def odds_of_several(ink: Array, judge: Judge) -> float:
    """The log odds, with the odds of all the cuts summed."""
    height, width = ink.shape
    strokes = sum(mark.length for mark in marks_in(ink, SOLID))
    if strokes > (1.5 * width if width > 2.2 * height else 8 * max(height, width)):
        return np.inf  # a row of digits, or a crowd
    return float(np.logaddexp.reduce([WEIGHTS[kind] @ row for kind, row in evidence(ink, judge)]))


def evidence(ink: Array, judge: Judge) -> Iterator[tuple[int, Array]]:
    """For each cut, its kind, and a row: 1; the whole's score, width and length of stroke; the
    sides' scores, how many are 1s, and how alike their heights are; the gap, or the strokes cut.
    """
    ink = shrunk(ink, 96)
    ink = ink / ink.max()
    cuts = list(_cuts(ink))
    if not cuts:
        return
    scores = judge(np.stack([framed(x) for x in [ink, *(x for _, *sides in cuts for x in sides)]]))
    sure, is_one = scores.max(axis=1), scores.argmax(axis=1) == 1  # any loose stroke reads as a 1
    (yy, xy), (_, xx) = np.cov(np.nonzero(ink > SOLID), bias=True) + 0.1 * np.eye(2)
    width = np.sqrt((xx - xy**2 / yy) / yy)  # for its height, and without its slant
    strokes = sum(mark.length for mark in marks_in(ink, SOLID)) / max(ink.shape)
    whole = [1, sure[0], np.log(width), np.log(strokes)]
    for k, (axis, a, b) in enumerate(cuts):
        both = slice(2 * k + 1, 2 * k + 3)
        low, high = sorted(len(x[box_of(x > SOLID)]) for x in (a, b))
        apart = scipy.ndimage.distance_transform_edt(a <= SOLID)
        gap, severed = (apart[b > SOLID].min() - 1) / high, _count((apart == 1) & (b > SOLID))
        sides = [*np.sort(sure[both]), is_one[both].sum(), low / high, min(gap, 0.3) or severed]
        yield 2 * axis + int(gap > 0), np.array(whole + sides)


def _count(mask: Array) -> int:
    return int(scipy.ndimage.label(mask, np.ones((3, 3)))[1])


def _cuts(ink: Array) -> Iterator[tuple[int, Array, Array]]:
    """An axis, and the ink on each side: of a gap between marks, or of a straight line."""
    marks = marks_in(ink, SOLID)[:6]
    for axis, place in enumerate(np.indices(ink.shape)):
        marks.sort(key=lambda mark: mark.box[axis].start + mark.box[axis].stop)
        sides = [(only(marks[:k], ink), only(marks[k:], ink)) for k in range(1, len(marks))]
        if ink.shape[axis] > (1.2, 0.7)[axis] * ink.shape[1 - axis]:
            shares = ((0.42, 0.5, 0.58), (0.3, 0.4, 0.5, 0.6, 0.7))[axis]
            firsts = [place < share * ink.shape[axis] for share in shares]
            sides += [(ink * first, ink * ~first) for first in firsts]
        for a, b in sides:
            if min(a.max(), b.max()) > SOLID:
                heights, widths = np.transpose([x[box_of(x > SOLID)].shape for x in (a, b)])
                least = 0.55 * len(ink) if axis else np.maximum(0.3 * len(ink), 0.75 * widths)
                if (heights > least).all() and heights.min() > 0.55 * heights.max():
                    yield axis, a, b
