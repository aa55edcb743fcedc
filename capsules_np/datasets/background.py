"""Dark ink on light paper, or light on dark: giving an image the kind that a model learned."""

import numpy as np

from capsules_np._arrays import Array

NEAR = 0.2  # a pixel within this of the paper's shade is paper


def _ring(x: Array, depth: int = 0) -> Array:
    """Images (n, height, width, channels) -> the grey of the pixels that far in, (n, pixels)."""
    sides = x[:, depth], x[:, -1 - depth], x[:, :, depth], x[:, :, -1 - depth]
    return np.concatenate(sides, axis=1).mean(axis=2)


def has_opposite_ink(x: Array, background: float) -> Array:
    """For each image in [0, 1], whether it has plain paper, with ink on the wrong side of it.

    Ink should be lighter than the paper if the `background` is dark, and darker if it is light.
    """
    border, opposite = _ring(x), np.zeros(len(x), bool)
    rows = np.flatnonzero(np.abs(border.mean(axis=1) - background) > NEAR / 2)
    if not len(rows):  # as in nearly every batch
        return opposite
    x, paper = x[rows], np.median(border[rows], axis=1, keepdims=True)
    plain = (np.abs(border[rows] - paper) < NEAR).mean(axis=1) > 0.5
    # A frame around the image is not its paper, and does not reach further in.
    further_in = _ring(x, min(x.shape[1:3]) // 8)
    reaches_in = (np.abs(further_in - paper) < NEAR).mean(axis=1) > 0.25

    contrast = x.mean(axis=3).reshape(len(x), -1) - paper
    lighter_by = contrast.max(axis=1) + contrast.min(axis=1)  # below 0 if the ink is dark
    wrong_side = (-lighter_by if background < 0.5 else lighter_by) > NEAR / 2
    opposite[rows] = plain & reaches_in & wrong_side
    return opposite


def plain_background(x: Array, labels: Array) -> float | None:
    """The shade that surrounds nearly all of these images in [0, 1], if it is light or dark.

    Photographs have none. Nor does data in which the kind of ink tells one class from another.
    """
    if x.shape[3] not in (1, 3) or min(x.shape[1:3]) < 5:
        return None
    border = _ring(x)
    shade = float(np.median(border))
    plain = (np.abs(border - shade) < NEAR).mean(axis=1) > 0.5
    class_sizes = np.bincount(labels).clip(1)
    opposite_by_class = np.bincount(labels, has_opposite_ink(x, shade)) / class_sizes
    clear = abs(shade - 0.5) > 0.1 and plain.mean() > 0.9 and opposite_by_class.max() < 0.25
    return shade if clear else None


def with_background(x: Array, background: float) -> Array:
    """The images in [0, 1], with any that has the opposite ink inverted to match."""
    opposite = has_opposite_ink(x, background)
    if not opposite.any():
        return x
    x, full_ink = x.copy(), float(background < 0.5)
    for row in np.flatnonzero(opposite):
        image = 1 - x[row]
        shade = np.median(_ring(image[None]))
        if abs(shade - background) > NEAR / 2:  # grey paper, say, would invert to a grey
            image = full_ink + (image - full_ink) * (background - full_ink) / (shade - full_ink)
        x[row] = image.clip(0, 1)
    return x
