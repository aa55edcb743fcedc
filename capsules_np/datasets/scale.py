"""Which stored values stand for black and for white."""

import numpy as np

from capsules_np._arrays import Array

Range = tuple[float, float]
UNIT, BYTES = (0.0, 1.0), (0.0, 255.0)
FAINT = 1 / 8  # pixels that span less than this fraction of a range are taken to have another


def _extremes(x: Array) -> Range:
    """The least and the greatest pixel, widened to include 0 unless they lie far above it."""
    low, high = float(x.min()), float(x.max())
    return (low, high) if high > low > max(255, high / 2) else (min(0.0, low), max(0.0, high))


def pixel_range(x: Array) -> Range:
    """0..1 or 0..255 if the pixels plainly are; otherwise their own extremes."""
    low, high = _extremes(x)
    if low == 0 and high <= 1:
        return UNIT
    if low == 0 and 31 < high <= 255:
        return BYTES
    return low, high


def on_another_scale(x: Array, expected: Range, faint: float = FAINT) -> bool:
    """True if the pixels span far more than `expected` does, or less than `faint` of it."""
    low, high = _extremes(x)
    span = (high - low) / (expected[1] - expected[0])
    if span == 0 or pixel_range(x) == expected:
        return False
    if expected in (UNIT, BYTES) and (low < -expected[1] / 4 or high > 1.5 * expected[1]):
        return True  # these two have hard limits, which resampling overshoots only a little
    return not faint < span < 4


def faintness_limit(pixels: Array) -> float:
    """`faint` for a model of these images in [0, 1]: a dark one among them must keep its scale."""
    peaks = pixels.reshape(len(pixels), -1).max(axis=1)
    return float(np.min(peaks[peaks > 0] / 4, initial=FAINT))
