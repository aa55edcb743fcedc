"""Telling writing from the other marks on a page: specks, smudges, blots and frames."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from capsules_np._arrays import Array
from capsules_np.pictures.sheet import is_rectangle

Box = tuple[slice, ...]
MOST_MARKS = 2000


@dataclass(frozen=True)
class Mark:
    """Ink that hangs together."""

    box: Box
    own: Array  # which pixels of the box
    strength: float  # of the ink along the middle of its strokes
    length: float  # of all its strokes
    width: float  # of a stroke

    @property
    def size(self) -> int:
        return max(self.own.shape)


def marks_in(ink: Array, threshold: float, reach: int = 0) -> list[Mark]:
    """The largest marks. Gaps of up to twice `reach` do not part one."""
    solid = ink > threshold
    joined = scipy.ndimage.maximum_filter(solid, 2 * reach + 1) if reach else solid
    labels = scipy.ndimage.label(joined, np.ones((3, 3)))[0] * solid
    boxes, marks = scipy.ndimage.find_objects(labels), []
    for k in np.argsort(-np.bincount(labels[solid])[1:], kind="stable")[:MOST_MARKS]:
        own = labels[boxes[k]] == k + 1
        values = ink[boxes[k]][own]
        strength = float(np.sort(values)[int(0.8 * len(values))])
        shape = np.pad(np.minimum(ink[boxes[k]] * own / strength, 1), 2)
        length = float(np.hypot(*np.gradient(shape)).sum()) / 2  # half of its outline
        marks.append(Mark(boxes[k], own, strength, length, float(shape.sum()) / length))
    return marks


def gap_between(a: Box, b: Box) -> float:
    apart = (max(p.start - q.stop, q.start - p.stop, 0) for p, q in zip(a, b, strict=True))
    return math.hypot(*apart)


def box_round(marks: list[Mark]) -> Box:
    spans = zip(*(mark.box for mark in marks), strict=True)
    return tuple(slice(min(s.start for s in span), max(s.stop for s in span)) for span in spans)


def only(marks: list[Mark], ink: Array) -> Array:
    """The ink of these marks, with their soft edges."""
    kept = np.zeros(ink.shape, bool)
    for mark in marks:
        kept[mark.box] |= mark.own
    return ink * scipy.ndimage.maximum_filter(kept, 3)


def writing(ink: Array, floor: float, sheet: Array) -> Array | None:
    """Only the writing, with its strokes near 1. None if there is none."""
    rim = ~scipy.ndimage.minimum_filter(sheet, 3 + max(ink.shape) // 200 * 2, mode="constant")
    reach, clutter = max(ink.shape) // 300, _clutter(ink)

    def at_rim(mark: Mark) -> bool:
        return bool((rim[mark.box] & mark.own).any())

    def weight(mark: Mark) -> float:
        drawn = min(1, mark.size / mark.width / 5) ** 2  # a blot is as wide as it is long
        drawn *= min(1, 7 * mark.size / mark.length) ** 2  # and a mesh is longer than any digit
        bold = (mark.strength - 0.8 * floor) ** 1.5 * mark.width**0.3
        return mark.size * bold * drawn / (1 + 5 * at_rim(mark))

    def above(level: float) -> list[Mark]:
        marks = marks_in(ink, max(level, clutter), reach)
        # What lies wholly along the rim is the edge of the sheet, or of a scanner's glass.
        return _without_leftovers([mark for mark in marks if not rim[mark.box][mark.own].all()])

    levels = {max(floor, share * ink.max()) for share in (0.15, 0.45)}
    marks = [mark for level in sorted(levels) for mark in _unframed(above(level))]
    if not marks:
        return None
    lead = max(marks, key=weight)  # which may be a digit together with the mesh that it lies on
    within = [m.strength for m in marks if _is_drawn(m) and box_round([lead, m]) == lead.box]
    strength = max([s for s in within if s > 1.5 * lead.strength], default=lead.strength)
    marks = above(max(0.8 * floor, 0.3 * strength))
    if any(mark.length > 5 * mark.size and mark.strength < 0.7 * strength for mark in marks[:3]):
        marks = above(max(0.8 * floor, 0.55 * strength))  # above a faint mesh
    marks = _unframed(marks)
    if not marks:
        return None
    lead = max(marks, key=weight)
    if lead.strength < 1.35 * floor or _is_speck(lead, marks, max(ink.shape)):
        return None
    if lead.strength < 0.15 and (at_rim(lead) or lead.size < 5 * lead.width) and len(ink) >= 56:
        return None  # what is left of a rule or a shadow

    def same_pen(mark: Mark) -> bool:
        return 0.6 < mark.width / lead.width < 1.5 and _is_drawn(mark)

    def is_writing(mark: Mark) -> bool:
        longer = max(lead.size, mark.size)
        stub = at_rim(mark) and not at_rim(lead) and min(mark.own.shape) < 0.3 * longer
        sliver = stub and (floor > 0.03 or mark.size > 1.5 * lead.size or not same_pen(mark))
        blot = mark.width > 2.5 * lead.width + 1 and mark.size < 4 * mark.width
        hairline = mark.width < 0.2 * lead.width
        return mark.strength > 0.45 * lead.strength and not (sliver or blot or hairline)

    marks = [mark for mark in marks if mark is lead or is_writing(mark)]
    large = [mark for mark in marks if mark.size > 0.3 * lead.size or same_pen(mark)]
    pieces = [
        mark
        for mark in marks
        if 0.06 * lead.size < mark.size <= 0.3 * lead.size
        and (len(large) > 50 or any(gap_between(mark.box, b.box) < 0.4 * lead.size for b in large))
    ]
    return np.clip(only(large + pieces, ink) / lead.strength, 0, 1)


def _is_drawn(mark: Mark) -> bool:
    """Neither a speck nor a blot."""
    return mark.size > max(11, 4 * mark.width)


def _clutter(ink: Array) -> float:
    """The strength of what is all over the sheet, if that is much fainter than the writing."""
    tiles = [tile for row in np.array_split(ink, 6) for tile in np.array_split(row, 6, axis=1)]
    level = float(np.percentile([tile.max(initial=0) for tile in tiles], 40))
    return level if level < min(0.55 * ink.max(), 0.25) else 0


def _without_leftovers(marks: list[Mark]) -> list[Mark]:
    """Without what is left of rules and shadows: fainter than a digit, and too long or too wide."""
    drawn = [mark for mark in marks[:20] if _is_drawn(mark)]
    if not drawn:
        return marks
    best = max(drawn, key=lambda mark: mark.strength)

    def is_leftover(mark: Mark) -> bool:
        line = mark.size > max(3 * best.size, 50 * mark.width, mark.length / 1.6)
        faint = mark.strength < min(0.3, 0.75 * best.strength)
        return faint and (line or mark.width > 2.5 * best.width)

    return [mark for mark in marks if not is_leftover(mark)]


def _is_speck(lead: Mark, marks: list[Mark], side: int) -> bool:
    """Among many specks, some lie together by chance."""
    dusty = len(marks) > 20 and np.median([mark.size for mark in marks]) < 4
    loose = scipy.ndimage.label(lead.own, np.ones((3, 3)))[1] > 0.3 * lead.own.sum()
    return lead.size < min(6, side / 8) or loose or bool(dusty and lead.own.sum() < 25)


def _unframed(marks: list[Mark]) -> list[Mark]:
    """Without any box or ring that was drawn round other writing."""

    def is_frame(mark: Mark) -> bool:
        inner = [
            other
            for other in marks[:20]
            if other is not mark
            and box_round([mark, other]) == mark.box
            and other.size > 0.08 * mark.size
            and other.strength > 0.4 * mark.strength
        ]
        if not inner:
            return False
        holes = scipy.ndimage.label(np.pad(~mark.own, 1, constant_values=True))[0]
        whole = holes[1:-1, 1:-1] != holes[0, 0]
        top, left = (span.start for span in mark.box)
        sizes = [
            other.size
            for other in inner
            if whole[other.box[0].start - top, other.box[1].start - left]
        ]
        return bool(sizes) and (max(sizes) > 0.4 * mark.size or is_rectangle(whole))

    return [mark for k, mark in enumerate(marks) if k >= 8 or not is_frame(mark)]
