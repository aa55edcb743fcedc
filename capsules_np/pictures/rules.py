"""Rubbing out the lines of ruled and squared paper, and keeping the strokes that cross them."""

import numpy as np
import scipy

from capsules_np._arrays import Array
from capsules_np.pictures.sheet import filled

STEP = 3  # a rule may rise by one pixel in this many, which allows for tilt and for a curled page


def rules_in(ink: Array, sheet: Array, floor: float) -> tuple[Array, Array]:
    """The strength, at each pixel, of the rules that run across and of those that run down."""
    if min(ink.shape) < 36:
        return np.zeros_like(ink), np.zeros_like(ink)
    across = _rules_across(ink, sheet, floor, 0.08)
    return across, _rules_across(ink.T, sheet.T, floor, 0.08 if across.any() else 0.025).T


def without_rules(ink: Array, across: Array, down: Array) -> Array:
    """What is stronger than the rule that it lies on, or goes on to both sides of it."""
    left = np.minimum(ink, 2.5 * np.maximum(ink - across - down, 0))
    crossing = np.maximum(_crossing(left, across > 0), _crossing(left.T, down.T > 0).T)
    return np.maximum(left, np.minimum(ink, crossing))


def _rules_across(ink: Array, sheet: Array, floor: float, thickest: float) -> Array:
    """The rules that run across. `thickest` is a share of a rule's length."""
    cells = scipy.ndimage.uniform_filter1d(ink, STEP)[:, ::STEP]
    rules = _lines(cells, sheet, floor, dashes=3 + cells.shape[1] // 100 * 2)
    under = cells[rules > 0]
    if under.size and np.percentile(under, 90) > 0.5 * cells.max() and np.mean(under < floor) > 0.1:
        rules = _lines(cells, sheet, floor, dashes=1)  # those dashes were rows of digits
    rules = _without_strokes(rules, cells, thickest)
    rules = scipy.ndimage.maximum_filter(rules, 3)
    # A path is only as strong as its weakest place, so see how much stronger the rest is.
    peaks = scipy.ndimage.maximum_filter(ink[:, ::STEP], (5, 1))
    ridge = (rules > 0) & (rules == scipy.ndimage.maximum_filter(rules, (7, 1)))
    if ridge.sum() < cells.shape[1]:
        return np.zeros_like(ink)
    gain = np.clip(1.1 * np.percentile(peaks[ridge] / rules[ridge], 75), 1.15, 2)
    return np.float32(gain) * rules.repeat(STEP, axis=1)[:, : ink.shape[1]]


def _lines(cells: Array, sheet: Array, floor: float, dashes: int) -> Array:
    """A rule runs off the sheet at both ends, or is one of several that are very long."""
    wide = np.pad(cells, [(0, 0), (dashes, dashes)])
    strength = scipy.ndimage.grey_closing(wide, (1, dashes))[:, dashes:-dashes]
    rules = _running_off(strength, sheet[:, ::STEP])

    long = _best_paths(strength > floor, adding=True) > 0.45 * sheet.sum(axis=1).max() / STEP
    if np.mean((long[1:] & ~long[:-1]).sum(axis=0) >= 4) > 0.3:
        ruled = scipy.ndimage.maximum_filter(filled(long), (9, 1))
        rules = np.maximum(rules, _running_off(strength, ruled, short_by=dashes))
    return rules * (rules > 0.5 * floor)


def _without_strokes(rules: Array, cells: Array, thickest: float) -> Array:
    """Writing can reach the edges too. What is as strong as that must be long, thin and solid."""
    level = 0.45 * cells.max()
    labels, _ = scipy.ndimage.label(rules > level, np.ones((3, 3)))
    strokes, lines = np.zeros(rules.shape, bool), 0
    for k, box in enumerate(scipy.ndimage.find_objects(labels), 1):
        own = labels[box] == k
        length = own.shape[1]
        solid = np.mean(cells[box][own] > 0.5 * rules[box][own]) > 0.6
        rows = slice(max(0, box[0].start - 4), box[0].stop + 4)
        beside = scipy.ndimage.maximum_filter1d(labels[rows, box[1]] == k, 9, axis=0)
        thickness = np.median((beside & (cells[rows, box[1]] > level)).sum(axis=0))
        is_line = solid and thickness < thickest * STEP * length
        lines += is_line and length > 0.6 * rules.shape[1]
        if not is_line or length < 0.85 * rules.shape[1]:
            strokes[box] |= own
    if lines >= 3 or not strokes.any():  # on ruled paper, the rest are rules that a corner cuts off
        return rules
    near = scipy.ndimage.maximum_filter(strokes, (5, 3))
    faint = rules[~near & (rules > 0)]
    is_ruled = faint.size > strokes.sum()  # or else these are only the strokes' soft edges
    return np.where(near, np.minimum(rules, np.median(faint)), rules) if is_ruled else rules * ~near


def _running_off(strength: Array, region: Array, short_by: int = 1) -> Array:
    """The strength of the best path through each cell that leaves the region at both ends."""
    inside = scipy.ndimage.minimum_filter(region, (3, 2 * short_by + 1), mode="constant")
    rules = _best_paths(np.where(inside, strength, 9), adding=False) * inside
    return np.where(inside, rules, scipy.ndimage.maximum_filter(rules, (5, 4 * short_by + 1)))


def _best_paths(cells: Array, adding: bool) -> Array:
    """The worth of the best path through each cell, of those that step one row at most.

    It is the weakest cell from edge to edge, or if `adding`, the number of true cells in a run.
    """
    both = np.stack([cells.T, cells.T[::-1]], axis=1)  # from the left, and from the right
    worth = np.zeros((len(both), 2, len(cells) + 2), np.float32)
    worth[0, :, 1:-1] = both[0]
    for column, last, this in zip(both[1:], worth, worth[1:], strict=False):
        best = np.maximum(np.maximum(last[:, :-2], last[:, 2:]), last[:, 1:-1])
        this[:, 1:-1] = column * (best + 1) if adding else np.minimum(column, best)
    left, right = worth[:, 0, 1:-1].T, worth[::-1, 1, 1:-1].T
    return left + right if adding else np.minimum(left, right)


def _crossing(ink: Array, rules: Array) -> Array:
    """On the rules, the ink that shows both just above and just below."""
    if not rules.any():
        return np.zeros_like(ink)
    thickness = round(rules.sum() / max(1, (rules[1:] & ~rules[:-1]).sum())) | 1
    if rules.mean() > 0.6:  # fine squares run together, and seem to be one thick rule
        thickness = min(thickness, 5)
    near = scipy.ndimage.maximum_filter1d(ink, thickness, axis=1)
    return rules * scipy.ndimage.grey_closing(near, (thickness + 4, 1))
