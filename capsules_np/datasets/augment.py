"""Data augmentation: small random changes that leave an image's class as it was."""

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.layers.warp import sampled
from capsules_np.layers.windows import shifted


def random_shift(x: Array, rng: np.random.Generator, *, pixels: int) -> Array:
    """Move each image by up to `pixels` whole pixels along each axis, and fill with zeros."""
    down, right = pixels - rng.integers(2 * pixels + 1, size=(2, len(x)))
    return shifted(x, np.stack([right, down], axis=1))


def transform(x: Array, A: Array) -> Array:
    """Apply the matrices A (n, 2, 2) to the images, about their centres, on (column, row)."""
    n, height, width, channels = check_shape("x", x, ("n", "height", "width", "channels"))
    check_shape("A", A, (n, 2, 2))
    planes = x.transpose(0, 3, 1, 2).reshape(-1, height, width)
    middle = np.array([[width - 1], [height - 1]], x.dtype) / 2
    pixels = np.indices((height, width), x.dtype).reshape(2, -1)[::-1] - middle
    source = np.linalg.inv(np.repeat(A, channels, axis=0)).astype(x.dtype) @ pixels + middle
    warped = sampled(planes, source[:, 1], source[:, 0])
    return np.ascontiguousarray(warped.reshape(n, channels, height, width).transpose(0, 2, 3, 1))


def rotations(degrees: Array) -> Array:
    """(n,) -> (n, 2, 2). Since rows run downwards, a positive angle rotates an image clockwise."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)


def random_rotation(x: Array, rng: np.random.Generator, *, degrees: float, scale: float) -> Array:
    """Rotate each image by up to `degrees`, and resize it by up to the fraction `scale`."""
    if not (degrees or scale):
        return x
    factors = rng.uniform(1 - scale, 1 + scale, (len(x), 1, 1))
    return transform(x, factors * rotations(rng.uniform(-degrees, degrees, len(x))))
