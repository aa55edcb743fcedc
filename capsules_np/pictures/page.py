"""The writing in a picture, with nothing else: one digit or many."""

from dataclasses import dataclass

import numpy as np
import scipy

from capsules_np._arrays import Array
from capsules_np._errors import InputError
from capsules_np.datasets.images import Picture, shrunk
from capsules_np.pictures.ink import ink_of
from capsules_np.pictures.marks import Box, marks_in, writing
from capsules_np.pictures.sheet import margin_for, sheet_in

WORKING_SIDE = 1000  # a larger picture is shrunk to this, so that its size costs little
SMALL_WRITING = 45  # marks that then span fewer pixels get a second, closer look
CLOSEST_SIDE = 3000  # at no more pixels than this
MOST_WRITING = 1500  # marks


class CrowdedError(InputError):
    """A picture has too many marks to look at."""


@dataclass(frozen=True)
class Page:
    """`ink[r, c]` is the picture's pixel `(top + scale * r, left + scale * c)`."""

    ink: Array  # float32 in [0, 1]: 0 for paper, and near 1 for a stroke
    scale: float
    top: float
    left: float


def ink_on_page(picture: Picture) -> Page | None:
    """The writing, without shade, rules, surround or specks. None if there is none."""
    values, white = _opaque(picture)
    page = _page(values, white, WORKING_SIDE)
    if page is None:
        return None
    marks = [mark for mark in marks_in(page.ink, 0.3) if mark.size >= 5]
    if len(marks) > MOST_WRITING:
        raise CrowdedError(f"has over {MOST_WRITING:,} separate marks; cut it into pieces")
    size = int(np.median([m.size for m in marks if m.length > 0.2 * marks[0].length] or [5]))
    if page.scale < 1.1 or size >= SMALL_WRITING:
        return page
    box, spare = box_of(page.ink > 0), 2 * size
    rows, columns = (
        slice(*(max(0, round(at + page.scale * k)) for k in (s.start - spare, s.stop + spare)))
        for at, s in zip((page.top, page.left), box, strict=True)
    )
    values = values[rows, columns]
    needed = round(max(values.shape) / page.scale * SMALL_WRITING / size)
    side = min(max(needed, WORKING_SIDE), CLOSEST_SIDE)
    return _page(values, white, side, rows.start, columns.start) or page


def box_of(mask: Array) -> Box:
    return tuple(slice(k[0], k[-1] + 1) for k in map(np.flatnonzero, (mask.any(1), mask.any(0))))


def _opaque(picture: Picture) -> tuple[Array, float]:
    """Values (height, width, channels) in which the ink shows, and the value of white."""
    x, alpha = picture.values, picture.alpha
    if alpha is not None:
        opaque = alpha > alpha.max() // 2
        if opaque.mean() < 0.6 or np.ptp(x[opaque], axis=0).max() < 0.1 * picture.white:
            return alpha[:, :, None], 255  # the shape itself is the drawing
        x = np.where(opaque[:, :, None], x, np.median(x[opaque], axis=0).astype(x.dtype))
    # A deep file's values may use only the bottom of its range.
    return x, picture.white if picture.white == 255 else max(float(x.max()), 1e-9)


def _page(values: Array, white: float, side: int, top: float = 0, left: float = 0) -> Page | None:
    x = shrunk(values, side).clip(0) / np.float32(white)
    scale = max(values.shape[:2]) / max(x.shape[:2])
    if min(x.shape[:2]) < 2 or (x == x[0, 0]).all():
        return None
    margin, paper = margin_for(x)
    if margin:
        x = np.pad(x - paper, [(margin, margin), (margin, margin), (0, 0)]) + paper
    sheet = np.ones(x.shape[:2], bool) if margin else sheet_in(x)
    rows, columns = box_of(sheet)
    x, sheet = x[rows, columns], sheet[rows, columns]
    ink = writing(*ink_of(x, sheet), sheet)
    if ink is None:
        return None
    top, left = (
        float(at + scale * (span.start - margin + 0.5) - 0.5)
        for at, span in ((top, rows), (left, columns))
    )
    return Page(ink.astype(np.float32), scale, top, left)


def rough_count(picture: Picture) -> int:
    """How many strong marks it has, before any cleaning, which takes a crowd for the paper."""
    grey = shrunk(picture.values, 2000).mean(axis=2, dtype=np.float32)
    off = np.abs(grey - np.median(grey[::3, ::3]))
    labels, _ = scipy.ndimage.label(off > off.max() / 2, np.ones((3, 3)))
    return int(np.sum(np.bincount(labels.ravel())[1:] >= 25))
