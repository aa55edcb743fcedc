"""Dark ink on light paper, or light on dark: giving an image the kind that a model learned."""

import numpy as np

from capsules_np._arrays import Array

NEAR = 0.2  # a pixel within this of the background's shade is background


def _borders(x: Array) -> Array:
    """Images (n, height, width, channels) -> the grey of their outermost pixels, (n, pixels)."""
    return np.concatenate([x[:, 0], x[:, -1], x[:, :, 0], x[:, :, -1]], axis=1).mean(axis=2)


def _is_inverted(x: Array, background: float) -> Array:
    """For each image, whether most of its border is on the wrong side of mid-grey."""
    return ((_borders(x) > 0.5) != (background > 0.5)).mean(axis=1) > 0.75


def plain_background(x: Array, labels: Array) -> float | None:
    """The shade that surrounds nearly all of these images in [0, 1], if it is light or dark.

    Photographs have none. Nor does data in which the background tells one class from another.
    """
    if x.shape[3] not in (1, 3) or min(x.shape[1:3]) < 5:
        return None
    borders = _borders(x)
    shade = float(np.median(borders))
    plain = (np.abs(borders - shade) < NEAR).mean(axis=1) > 0.5
    inverted_by_class = np.bincount(labels, _is_inverted(x, shade)) / np.bincount(labels).clip(1)
    clear = abs(shade - 0.5) > 0.1 and plain.mean() > 0.9 and inverted_by_class.max() < 0.25
    return shade if clear else None


def with_background(x: Array, background: float) -> Array:
    """The images in [0, 1], with any that has the opposite background inverted to match."""
    inverted = _is_inverted(x, background)
    if not inverted.any():
        return x
    x, full_ink = x.copy(), float(background < 0.5)
    for row in np.flatnonzero(inverted):
        image = 1 - x[row]
        shade = np.median(_borders(image[None]))
        if abs(shade - background) > NEAR / 2:  # grey paper, say, would invert to a grey
            image = full_ink + (image - full_ink) * (background - full_ink) / (shade - full_ink)
        x[row] = image.clip(0, 1)
    return x
