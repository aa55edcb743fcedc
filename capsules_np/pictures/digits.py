"""Gathering a page's marks into one digit."""

from capsules_np._arrays import Array
from capsules_np.pictures.marks import Mark, box_round, gap_between, marks_in, only

SOLID = 0.3  # ink above this is part of a stroke


def main_digit(ink: Array) -> Array:
    """The main mark with its loose pieces, cropped."""
    marks = marks_in(ink, SOLID * ink.max())
    if upright := [mark for mark in marks if not _is_flat(mark)]:
        rows = box_round(upright)[0]
        underline = 1.25 * (rows.stop - rows.start)  # a digit's own bars are shorter than this
        marks = [mark for mark in marks if not (_is_flat(mark) and mark.size > underline)]
    lead = max(marks, key=lambda mark: mark.length * mark.strength)
    kept, rest = [lead], [mark for mark in marks if mark is not lead]
    while True:  # a piece that was too far may be near the next one kept
        box = box_round(kept)
        size = max(span.stop - span.start for span in box)
        near = [gap_between(box, mark.box) < _reach(mark, size) for mark in rest]
        if not any(near):
            break
        kept += [mark for mark, is_near in zip(rest, near, strict=True) if is_near]
        rest = [mark for mark, is_near in zip(rest, near, strict=True) if not is_near]
    return only(kept, ink)[box]


def _reach(piece: Mark, size: int) -> float:
    """How far a piece may lie from a digit of this size. A speck has to be close."""
    return min(0.45 * size, 1.5 * piece.size + 0.03 * size)


def _is_flat(mark: Mark) -> bool:
    height, width = mark.own.shape
    return width > 5 * height and height < 4 * mark.width + 0.08 * width
