"""Generated cartoon faces: right ones, near misses to learn from, and wrong ones to test on."""

import numpy as np

from capsules_np._arrays import Array

SIDE = 28
# A face with a fault has all its parts, but some have the wrong position, size or angle.
FAULTS = ("place", "size", "angle")
# The near misses teach a model that every part must be present, and in a usual position.
NEAR_MISSES = ("missing", "replaced", "strayed", "other")
CONTROLS = ("blank", "mouth")
KINDS = ("face", *NEAR_MISSES, *FAULTS, *CONTROLS)
# A point is a complex number, column + i·row, in pixels. A part is a line through five points.
_EYE, _NOSE = [-2, -1.3j, 2, 1.3j, -2], [-2j, -1.5 + 1.5j, 1.5j, 1.5 + 1.5j, -2j]
_MOUTH = [-4 - 1j, -2.2 + 0.5j, 1j, 2.2 + 0.5j, 4 - 1j]
_CROSS, _ZIGZAG = [-2 - 2j, 2 + 2j, 0, 2 - 2j, -2 + 2j], [-3, -1.5 - 2j, 0, 1.5 - 2j, 3]
_HOOK, _BAR = [-2 + 2j, -2 - 2j, 2 - 2j, 2, 0], [-3j, -1j, 0, 1j, 3j]
FACE_PARTS, OTHER_PARTS = (
    np.array([_EYE, _EYE, _NOSE, _MOUTH]),
    np.array([_CROSS, _ZIGZAG, _HOOK, _BAR]),
)
POSITIONS = np.array([-5 - 5.5j, 5 - 5.5j, 0, 7j])
EMPTY_POSITIONS = np.array([-10j, -8 + 1.5j, 8 + 1.5j])  # the forehead and the cheeks
# Each shuffle moves at least three parts, since swapping only the two eyes would change nothing.
SHUFFLES = np.array(
    [[2, 3, 0, 1], [3, 2, 1, 0], [2, 3, 1, 0], [3, 0, 1, 2], [1, 2, 3, 0], [0, 3, 1, 2]]
)


def face_images(kind: str, n: int, rng: np.random.Generator) -> Array:
    """(n, 28, 28, 1) of one of the `KINDS`, each rotated by up to 25°."""
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {KINDS}, not {kind!r}")

    def jitter(size: float, *shape: int) -> Array:
        return rng.uniform(-size, size, (n, *shape)) + 1j * rng.uniform(-size, size, (n, *shape))

    positions, poses = POSITIONS + jitter(0.5, 4), np.exp(jitter(0.1, 4))  # scale and rotation
    if kind in ("place", "other"):
        positions = np.take_along_axis(
            positions, SHUFFLES[rng.integers(len(SHUFFLES), size=n)], axis=1
        )
    order = rng.random((n, 4)).argsort(axis=1)
    one_part, two_parts = order < 1, order < 2
    if kind == "strayed":
        positions = np.where(
            one_part, rng.choice(EMPTY_POSITIONS, (n, 1)) + jitter(1, 1), positions
        )
    if kind == "size":
        poses *= np.where(two_parts, rng.choice([0.55, 1.6], (n, 4)), 1)
    if kind == "angle":
        poses *= np.exp(
            1j * two_parts * np.radians(rng.uniform(60, 120, (n, 4)) * rng.choice([-1, 1], (n, 4)))
        )
    parts = OTHER_PARTS[rng.random((n, 4)).argsort(axis=1)] if kind == "other" else FACE_PARTS
    if kind == "replaced":
        parts = np.where(one_part[:, :, None], rng.choice(OTHER_PARTS, (n, 1)), parts)

    whole = rng.uniform(0.85, 1.1, (n, 1, 1)) * np.exp(
        1j * np.radians(rng.uniform(-25, 25, (n, 1, 1)))
    )
    lines = whole * (positions[:, :, None] + poses[:, :, None] * parts) + jitter(1.5, 1, 1)
    if kind == "missing":
        lines[order < rng.integers(1, 3, (n, 1))] += 4 * SIDE  # moved outside the image
    if kind in CONTROLS:
        lines[:, : 3 if kind == "mouth" else 4] += 4 * SIDE
    return _drawn(lines.astype(np.complex64))


def _drawn(lines: Array) -> Array:
    """Draw the lines: the nearer a pixel is to a line segment, the more ink it gets."""
    rows, columns = np.indices((SIDE, SIDE)).reshape(2, -1) - (SIDE - 1) / 2
    pixels, nearest = (columns + 1j * rows).astype(np.complex64), np.float32(np.inf)
    for part, k in np.ndindex(lines.shape[1], lines.shape[2] - 1):
        start, run = lines[:, part, k, None], (lines[:, part, k + 1] - lines[:, part, k])[:, None]
        along = (pixels - start) * (1 / run)  # the segment now runs from 0 to 1
        beyond = along.real - np.clip(along.real, 0, 1)
        nearest = np.minimum(nearest, (beyond**2 + along.imag**2) * np.abs(run) ** 2)
    return np.clip(1.1 - np.sqrt(nearest), 0, 1).reshape(-1, SIDE, SIDE, 1)
