"""Folding flat rows of pixels into images."""

import math

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import InputError

Shape = tuple[int, ...]  # (height, width), or (height, width, channels)
MAX_CHANNELS = 4
WIDEST = 4  # a size is only suggested if neither side is over this many times the other


def by(shape: Shape, between: str = "x") -> str:
    return between.join(map(str, shape))


def shape_for(pixels: int, wanted: Shape | None) -> Shape | None:
    """The shape of an image that was laid out in a row: `wanted`, or else a square."""
    for channels in wanted[2:] if wanted and wanted[2:] else (1, 3):
        height, width = wanted[:2] if wanted else (math.isqrt(max(0, pixels) // channels),) * 2
        if pixels and height * width * channels == pixels:
            return height, width, channels
    return None


def shapes_to_try(image_size: Shape | None, row_shape: Shape | None) -> list[Shape | None]:
    """None stands for a square, which is resized later if another size is wanted."""
    return [row_shape] if row_shape else [image_size, None]


def likely_size(pixels: int) -> Shape | None:
    """The squarest size that has this many pixels, if it has an image's proportions."""
    heights = range(math.isqrt(pixels), 2, -1)
    return next(
        ((h, pixels // h) for h in heights if pixels % h == 0 <= WIDEST * h * h - pixels), None
    )


def misfit(pixels: int, image_size: Shape | None, row_shape: Shape | None) -> InputError:
    problem = f"has {pixels} pixels in each row, which do not make "
    wanted = row_shape or image_size
    problem += f"an image of {by(wanted, ' x ')}" if wanted else "a square image"
    spare = [k for k in range(1, 4) if shape_for(pixels - k, None)]
    remedies = [f"remove the {spare[0]} column(s) that hold no pixels"] if spare else []
    if size := likely_size(pixels):
        flag = "--row-shape" if wanted else "--image-size"
        remedies.append(f"give their height and width, such as {flag} {by(size)}")
    remedy = ", or ".join(remedies) or "keep only the pixels and the labels"
    return InputError(f"{problem}; {remedy}")


def row_shape_of(
    x: Array, image_size: Shape | None, row_shape: Shape | None, notes: list[str]
) -> Shape:
    """(height, width, channels), or (channels, height, width) if each colour has a plane."""
    shapes = (shape_for(x.shape[1], wanted) for wanted in shapes_to_try(image_size, row_shape))
    if not (shape := next(filter(None, shapes), None)):
        raise misfit(x.shape[1], image_size, row_shape)
    if shape[2] == 1 or (row_shape and row_shape[2:]):
        return shape
    planes = (shape[2], *shape[:2])
    if x.dtype.kind in "buif" and shape[1] > MAX_CHANNELS and _in_planes(x, planes):
        chosen, other, how = planes, shape, "a plane for each colour, as CIFAR keeps them"
    else:
        chosen, other, how = shape, planes, "a pixel's colours together"
    notes.append(f"Each row is read as {by(chosen, ' x ')}, {how} (else --row-shape {by(other)}).")
    return chosen


def _in_planes(x: Array, planes: Shape) -> bool:
    """Neighbouring pixels are alike. In planes they are 1 apart, and otherwise `channels` apart."""
    channels = planes[0]
    sample = x[:: 1 + len(x) // 100].reshape(-1, *planes).astype(np.float32)

    def across(step: int) -> Array:
        return ((sample[..., step:] - sample[..., :-step]) ** 2).mean(axis=0)

    def down(step: int) -> float:
        return float(((sample[:, :, step:] - sample[:, :, :-step]) ** 2).sum())

    # Where colours are interleaved, the step from one pixel to the next stands out.
    phase = np.arange(x.shape[1]).reshape(planes)[..., 1:] % channels
    steps = [across(1)[phase == k].mean() for k in range(channels)]
    return bool(
        max(steps) < 2 * min(steps)
        and np.mean(steps) < 0.9 * across(channels).mean()
        and down(1) < 0.9 * down(channels)
    )


def as_images(x: Array, row_shape: Shape | None) -> Array:
    """Flat rows are folded, and channels that come first are put last."""
    if row_shape and x.ndim == 2:
        x = x.reshape(len(x), *row_shape) if x.shape[1] == math.prod(row_shape) else x
    channels_first = x.ndim == 4 and x.shape[1] <= MAX_CHANNELS < x.shape[3]
    return x.transpose(0, 2, 3, 1) if channels_first else x
