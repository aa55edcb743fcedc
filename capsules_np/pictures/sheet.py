"""Finding the paper, in a picture that has a desk or a window round it, or too little of it."""

import numpy as np
import scipy  # which loads scipy.ndimage when it is first used

from capsules_np._arrays import Array
from capsules_np.datasets.images import resized, shrunk

CELLS = 96  # along the longer side, for telling the sheet from what is round it
EDGE = 0.2  # the least step, in the log of a colour, at the edge of a sheet


def margin_for(x: Array) -> tuple[int, Array]:
    """The width and colour of the paper that a digit lacks if it was cropped to its ink."""
    small = shrunk(x, 2 * CELLS)
    grey = small[:, :, np.ptp(small, axis=(0, 1)).argmax()]
    level = (grey - grey.min()) / max(float(np.ptp(grey)), 1e-9)
    rim = np.concatenate([level[0], level[-1], level[:, 0], level[:, -1]])
    if level[[0, 0, -1, -1], [0, -1, 0, -1]].mean() + rim.mean() > 1:
        level = 1 - level
    ink, reach = level > 0.5, 1 + max(level.shape) // 20
    paper = level[~scipy.ndimage.maximum_filter(ink, 2 * reach + 1)]
    pieces, count = scipy.ndimage.label(level > 0.2, np.ones((3, 3)))
    outer = np.pad(np.zeros_like(ink[reach:-reach, reach:-reach]), reach, constant_values=True)
    islands = np.isin(pieces, pieces[outer[: len(ink), : ink.shape[1]]], invert=True)
    solid = min(0.62, 0.85 * filled(ink).mean())
    cropped = (
        min(level[:reach].max(), level[-reach:].max()) > 0.2
        and np.mean(level < 0.2) > 0.08
        and (paper > 0.2).sum() <= 0.001 * level.size  # no shade, rules or fainter writing
        and np.median(level[ink]) > 0.75
        and not (ink.mean() > solid and is_rectangle(filled(ink)))  # a canvas, or a sheet
        and not (ink & islands).any()
        and count + scipy.ndimage.label(~ink)[1] <= 12
    )
    return (max(x.shape[:2]) // 3 if cropped else 0), np.median(small[level <= 0.2], axis=0)


def sheet_in(x: Array) -> Array:
    """Which pixels are on the sheet. Shade fades in, but a sheet ends at a sharp edge."""
    everything = np.ones(x.shape[:2], bool)
    if min(x.shape[:2]) < 56:
        return everything
    small = shrunk(x, CELLS)
    plain = scipy.ndimage.median_filter(small, (5, 5, 1), mode="nearest")
    colour = np.log(plain + 0.06)
    flat = scipy.ndimage.morphological_gradient(colour, (3, 3, 1)).max(axis=2) < EDGE
    labels, _ = scipy.ndimage.label(flat)
    large = np.flatnonzero(np.bincount(labels.ravel()) > 0.015 * labels.size)
    regions = [labels == k for k in large if k]
    if not regions or flat.all():
        return everything

    middle = np.outer(*(0.2 + np.hanning(side) for side in flat.shape))
    regions.sort(key=lambda region: -(middle * (0.4 + plain.mean(axis=2)))[region].sum())
    detail = np.abs(small - plain).max(axis=2)
    panels = [filled(region) for region in regions if _is_panel(region, detail > 0.05)]
    innermost = [a for a in panels if not any(a is not b and a[b].all() for b in panels)]
    main = next((region for region in regions if _is_broad(region)), regions[0])
    if innermost and (innermost[0] & main).sum() < 0.5 * main.sum():
        sheet = innermost[0]
    elif not (_is_broad(main) or _is_panel(main, detail > 0.05)):
        return everything
    else:
        sheet = filled(np.any([r for r in regions if _is_same_paper(r, main, colour)], axis=0))
    if sheet.mean() > 0.995:
        return everything
    inside = scipy.ndimage.binary_erosion(scipy.ndimage.binary_fill_holes(main), iterations=3)
    bare = not (inside & (~main | (detail > 0.05))).any()
    if bare and np.median(detail[~sheet]) == 0 and sheet.mean() < 0.5 and not is_rectangle(sheet):
        return everything  # a very bold digit, on a plain ground
    step = np.median(colour[~sheet], axis=0) - np.median(colour[sheet], axis=0)
    boxed_in = sheet[1:-1, 1:-1].sum() == sheet.sum() > 0.06 * sheet.size and is_rectangle(sheet)
    if np.abs(step).max() < 0.35 and np.ptp(step) < 0.1 and not boxed_in:
        return everything  # only a stroke parts the two
    return resized(sheet, *x.shape[:2]) > 0.9


def is_rectangle(shape: Array) -> bool:
    """Whether it all but fills a rectangle, at any angle, that is no long strip."""
    angles = np.radians(np.arange(0, 180, 2))
    outline = np.argwhere(shape & ~scipy.ndimage.binary_erosion(shape))
    a, b = (np.ptp(outline @ [np.cos(angles), np.sin(angles)], axis=0) + 0.5).reshape(2, -1)
    k = (a * b).argmin()
    return bool(shape.sum() > 0.92 * a[k] * b[k] and 1 / 3 < a[k] / b[k] < 3)


def _is_broad(region: Array) -> bool:
    """Broader than the boldest stroke, or reaching from one edge of the picture to the other."""
    size = np.ptp(np.argwhere(region), axis=0) + 1
    across = (size == region.shape).any() and region.mean() > 0.3
    return bool(across or scipy.ndimage.distance_transform_edt(region).max() > 0.21 * size.max())


def _is_same_paper(region: Array, main: Array, colour: Array) -> bool:
    """Paper that a stroke or a hard shadow cuts off, and no desk that lies round the sheet."""
    step = np.median(colour[region], axis=0) - np.median(colour[main], axis=0)
    surrounds = filled(region)[main].mean() > 0.7
    return bool(np.abs(step).max() < (0.15 if surrounds else 0.7) and np.ptp(step) < 0.15)


def _is_panel(region: Array, detail: Array) -> bool:
    """A card, or a program's canvas, with something drawn on it."""
    whole = filled(region)
    drawn_on = (detail | ~region)[scipy.ndimage.binary_erosion(whole, iterations=2)].sum() > 3
    roomy = region.mean() > 0.03 and region.sum() > 0.4 * whole.sum()
    return bool(drawn_on and roomy and is_rectangle(whole))


def filled(mask: Array) -> Array:
    """With all that lies between two of its cells, in a row or in a column."""
    across, down = (
        np.maximum.accumulate(m, axis=1) & np.maximum.accumulate(m[:, ::-1], axis=1)[:, ::-1]
        for m in (mask, mask.T)
    )
    return across | down.T
