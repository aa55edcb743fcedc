"""Making a user's picture look like one of MNIST's digits."""

import numpy as np
import scipy

from capsules_np._arrays import Array
from capsules_np.datasets.images import Picture, resized
from capsules_np.pictures import BOX, FRAME
from capsules_np.pictures.digits import main_digit
from capsules_np.pictures.page import CrowdedError, box_of, ink_on_page

STROKE = 0.11  # thinner strokes are thickened to this share of the box


def like_mnist(picture: Picture) -> Array | None:
    """Bright ink on black, fitted to the box and centred by mass: (28, 28, 1). None if blank."""
    try:
        page = ink_on_page(picture)
    except CrowdedError:
        return None
    return None if page is None else framed(main_digit(page.ink))


def framed(ink: Array) -> Array:
    digit = _thickened(ink[box_of(ink > 0.4 * ink.max())])
    height, width = (max(1, round(side * BOX / max(digit.shape))) for side in digit.shape)
    digit = resized(digit, height, width) if digit.shape != (height, width) else digit
    digit = np.clip(digit / np.percentile(digit[digit > 0.3 * digit.max()], 70), 0, 1)

    centre = (np.indices(digit.shape) * digit).sum(axis=(1, 2)) / digit.sum()
    top, left = np.clip(np.rint(FRAME / 2 - centre), 0, FRAME - np.array(digit.shape)).astype(int)
    frame = np.zeros((FRAME, FRAME, 1), np.float32)
    frame[top : top + height, left : left + width, 0] = digit
    return frame


def _thickened(digit: Array) -> Array:
    side = 6 * BOX  # fine enough to grow a stroke by a sixth of a final pixel
    large = resized(digit, *(max(1, round(s * side / max(digit.shape))) for s in digit.shape))
    large = np.clip(large / np.percentile(large[large > 0.3 * large.max()], 60), 0, 1)
    outline = np.hypot(*np.gradient(np.pad(large, 2))).sum()
    width = 2 * large.sum() / outline  # a long stroke's area is its width times half its outline
    radius = round((STROKE * side - width) / 2)
    return (
        scipy.ndimage.maximum_filter(np.pad(large, radius), 2 * radius + 1) if radius > 1 else digit
    )
