"""Whether what was taken for writing is only the strongest part of some noise."""

import numpy as np
import scipy

from capsules_np._arrays import Array
from capsules_np.datasets.images import Picture
from capsules_np.pictures.page import Page, box_of

AROUND, FAR = 12, 6  # pixels of the page


def is_noise(picture: Picture, page: Page) -> bool:
    if picture.alpha is not None:
        return False
    axes = zip((page.top, page.left), box_of(page.ink > 0), picture.values.shape, strict=False)
    own, at = [], []  # the page's rows and columns round the writing, and the picture's for them
    for (start, span, side), size in zip(axes, page.ink.shape, strict=True):
        k = np.arange(max(0, span.start - AROUND), min(size, span.stop + AROUND))
        own.append(k)
        at.append(np.rint(start + page.scale * k).astype(int).clip(0, side - 1))
    x = picture.values[np.ix_(*at)].mean(axis=2, dtype=np.float32)
    return _is_grainy(x - x.mean()) or _is_mottled(x, page.ink[np.ix_(*own)])


def _is_grainy(x: Array) -> bool:
    """Along a stroke, however thin, a pixel is like the next. In grain it is like no neighbour."""
    neighbours = x[:-1, 2:] + x[1:, :-2] + x[1:, 1:-1] + x[1:, 2:]
    return bool(np.sum(x[:-1, 1:-1] * neighbours) < 0.4 * np.sum(x * x))


def _is_mottled(x: Array, ink: Array) -> bool:
    """The ink stands out no more than one bit of the paper does from another."""
    paper = scipy.ndimage.maximum_filter(ink, 3) == 0
    both = paper[FAR:, FAR:] & paper[:-FAR, :-FAR]
    if both.sum() < 100:
        return False
    mottle = np.quantile(np.abs(x[FAR:, FAR:] - x[:-FAR, :-FAR])[both], 0.75)
    return bool(np.median(np.abs(x[ink > 0.5 * ink.max()] - np.median(x[paper]))) < 2 * mottle)
