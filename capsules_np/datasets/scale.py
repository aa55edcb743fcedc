"""Which stored values stand for black and for white."""

import numpy as np

from capsules_np._arrays import Array

Range = tuple[float, float]
UNIT, BYTES = (0.0, 1.0), (0.0, 255.0)
FAINT = 1 / 8  # pixels that span less than this fraction of a range are taken to have another
WIDE = 4  # and so are pixels that span this many times more
LEAST_WHITE_BYTE = 32


def _extremes(x: Array, axis: int | None = None) -> tuple[Array, Array]:
    """The least and the greatest pixel, widened to include 0 unless they lie far above it."""
    low, high = x.min(axis).astype(float), x.max(axis).astype(float)
    far_above = (high > low) & (low > np.maximum(255, high / 2))
    return np.where(far_above, low, np.minimum(0, low)), np.maximum(0, high)


def pixel_range(x: Array) -> Range:
    """0..1 or 0..255 if the pixels plainly are; otherwise their own extremes."""
    low, high = map(float, _extremes(x))
    if low == 0 and high <= 1:
        return UNIT
    if low == 0 and LEAST_WHITE_BYTE <= high <= 255:
        return BYTES
    return low, high


def roughly_within(x: Array, white: float) -> bool:
    """True if the pixels run from 0 to `white`, but for the overshoot of resampling or noise."""
    if x.min() >= 0 and x.max() <= white:
        return True
    if x.min() < -2 * white or x.max() > 3 * white:
        return False
    overshoot = np.abs(x[:: 1 + len(x) // 500] / white - 0.5) - 0.5
    return bool((overshoot > 0.25).mean() < 0.25 and (overshoot > 0.6).mean() < 0.01)


def in_unit_range(x: Array) -> Array:
    """For each image, whether it lies in 0..1, but for the odd pixel that is just outside."""
    rows = x.reshape(len(x), -1)
    close = (rows.min(axis=1) > -0.5) & (rows.max(axis=1) < 1.5)
    return close & (((rows < 0) | (rows > 1)).mean(axis=1) < 0.01)


def mostly_in_unit_range(x: Array) -> bool:
    return bool(in_unit_range(x).mean() > 0.9)


def is_near_unit(scale: Range) -> bool:
    """True for a scale such as -1..1, on which an image could pass for one on the scale 0..1."""
    return scale != UNIT and (scale[0] < 0 or FAINT * scale[1] < 1)


def on_another_scale(x: Array, expected: Range, faint: float = FAINT) -> bool:
    """True if the pixels span far more than `expected` does, or less than `faint` of it."""
    low, high = _extremes(x)
    span = (high - low) / (expected[1] - expected[0])
    if span == 0 or pixel_range(x) == expected:
        return False
    # Any other scale is only the extremes that the training images happened to have.
    if expected in (UNIT, BYTES) and not roughly_within(x, expected[1]):
        return True
    return not faint < span < WIDE


def faintness_limit(x: Array, scale: Range) -> float:
    """`faint` for a model of these images, so that the faintest keeps its scale alone."""
    low, high = _extremes(x.reshape(len(x), -1), axis=1)
    spans = (high - low) / (scale[1] - scale[0])
    return float(np.min(spans[spans > 0] / WIDE, initial=FAINT))
