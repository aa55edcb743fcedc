"""Telling ink from paper: light on dark or dark on light, of any colour, and unevenly lit."""

from functools import cache, partial

import numpy as np
import scipy

from capsules_np._arrays import Array
from capsules_np.datasets.images import resized, shrunk
from capsules_np.pictures.rules import rules_in, without_rules

FAINTEST = 0.03  # less contrast than this is never ink
WINDOWS = (5, 7, 11, 17, 27, 43, 69, 111, 177)  # each about 1.6 times the last


def ink_of(x: Array, sheet: Array) -> tuple[Array, float]:
    """How far each pixel stands out from the paper and its rules, and how far noise may."""
    tone, dark = _one_channel(x, sheet)
    side = max(tone.shape)
    grain = _grain(tone, sheet)
    if _spread(np.diff(tone)[sheet[:, 1:]]) > 0.012 and min(tone.shape) >= 56:
        tone, grain = scipy.ndimage.gaussian_filter(tone, 0.9), grain / 2.2

    narrower_than = cache(partial(_narrower_than, tone, _beyond(tone), dark, sheet))
    widths = [width for width in WINDOWS if side / 150 < width < side / 3] + [max(7, side // 3) | 1]
    thin = next(width for width in widths if width > side / 25)
    if np.mean(np.abs(tone - np.median(tone[sheet]))[sheet] < 0.01) > 0.5:
        widths = [max(7, side // 2) | 1]  # evenly lit, so nothing wide is a shadow
    noise = _spread(narrower_than(thin)[sheet])
    floor = max(FAINTEST, 3.2 * grain, min(4.5 * noise, 0.4 * narrower_than(widths[-1]).max()))
    rules = rules_in(narrower_than(thin), sheet, floor)

    # Strokes have sharp edges, and shadows have not. So take the narrowest window that catches
    # the edges, and then a wider one, for the places where strokes meet.
    off_rules = np.add(*rules) == 0
    edges = np.array([_sharpness(narrower_than(width), off_rules, noise) for width in widths])
    enough = int(np.argmax(edges >= 0.6 * edges.max()))
    width = widths[min(enough + 2, len(widths) - 1)]
    if width > thin:  # a bold stroke hid the rules that it crosses
        rules = rules_in(narrower_than(width), sheet, floor)
    return without_rules(narrower_than(width), *rules), floor


def _one_channel(x: Array, sheet: Array) -> tuple[Array, bool]:
    """An image in which the ink is bright, and whether in the picture it is dark."""
    paper = np.median(x[::3, ::3][sheet[::3, ::3]], axis=0)
    dark = _ink_is_dark(np.where(sheet[:, :, None], x, paper), paper)
    planes = np.moveaxis(x, 2, 0).copy()
    paper = paper[:, None, None]
    planes = -(planes + 0.05) / (paper + 0.05) if dark else planes - paper
    return (planes.mean(axis=0) + planes.max(axis=0)) / 2, dark  # yellow shows in blue alone


def _ink_is_dark(x: Array, usual: Array) -> bool:
    """Most of any large patch is paper, so the ink is on the side that strays from the median."""
    x = shrunk(x, 400)
    rim = np.median(np.concatenate([x[0], x[-1], x[:, 0], x[:, -1]]), axis=0)
    grey = (x - usual).mean(axis=2)
    is_paper = np.abs(rim - usual).max() < 0.1 or np.mean(np.abs(grey) < 0.05) > 0.6
    below, above = -grey.min(), grey.max()
    if is_paper and min(below, above) < 0.2 * max(below, above):
        return bool(below > above)  # it strays to one side only
    sharpness = scipy.ndimage.morphological_gradient(x, (3, 3, 1)) ** 2
    darker = lighter = 0.0
    for cells, patch in ((24, 15), (48, 9)):
        paper = scipy.ndimage.median_filter(shrunk(x, cells), (patch, patch, 1), mode="nearest")
        stray = x - resized(paper, *x.shape[:2])
        darker += (np.minimum(stray, 0) ** 2 * sharpness).sum()
        lighter += (np.maximum(stray, 0) ** 2 * sharpness).sum()
    return bool(darker * (3 if usual.mean() > 0.3 else 1) > lighter)


def _beyond(tone: Array) -> Array:
    """What to suppose beyond the edges. Beyond the strokes of a digit in close-up, it is paper."""
    paper = np.median(tone)
    strong = tone > (paper + tone.max()) / 2
    along_edges = max(line.mean() for line in (strong[0], strong[-1], strong.T[0], strong.T[-1]))
    if strong.any(axis=1).mean() < 0.85 or along_edges > 0.8 or strong.mean() > 0.35:
        return tone
    return np.where(scipy.ndimage.maximum_filter(strong, 3), np.minimum(tone, paper), tone)


def _narrower_than(tone: Array, beyond: Array, dark: bool, sheet: Array, width: int) -> Array:
    """What is bright and narrow: a top-hat filter. Slopes and the edges of shadows drop out."""
    half = width // 2
    wide = np.pad(beyond, half, mode="edge")  # so that a slope stays right up to the edge
    wide[half:-half, half:-half] = tone
    paper = scipy.ndimage.grey_opening(wide, width, mode="nearest")[half:-half, half:-half]
    ink = tone - paper
    if dark:  # dark ink takes a share of the light, so it stands out less in the shade
        ink /= np.maximum(-paper, 0.4)
    return (ink - np.percentile(ink[::2, ::2][sheet[::2, ::2]], 40)) * sheet


def _grain(tone: Array, sheet: Array) -> float:
    """The standard deviation of single pixels, from the usual step between neighbours."""
    return float(np.median(np.abs(np.diff(tone[::2]))[sheet[::2, 1:]])) / 0.95


def _spread(values: Array) -> float:
    """A standard deviation, from the low side of the values, where there is no ink."""
    low, middle = np.percentile(values[:: 1 + len(values) // 50_000], [10, 45])
    return float(middle - low) / 1.15


def _sharpness(ink: Array, where: Array, noise: float) -> float:
    steps = np.abs([ink[2:, 1:-1] - ink[:-2, 1:-1], ink[1:-1, 2:] - ink[1:-1, :-2]]).max(axis=0)
    return float(np.sum(steps[where[1:-1, 1:-1] & (steps > 5 * noise)] ** 4))
