"""Data augmentation: the same shape in other handwriting, and from other pens."""

import numpy as np

from capsules_np._arrays import Array
from capsules_np.layers.warp import sampled
from capsules_np.papers.geometric.parts import SMOOTH, centre_of_mass, filtered

NIB = np.array([0.25, 0.5, 0.25])
STRAIGHT = 0.88  # the least ratio of a straight stroke's two `moments`
RING = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1))  # clockwise from up


def warped(ink: Array, move: Array, q: Array, distortion: float, rng: np.random.Generator) -> Array:
    """Ink (n, height, width), multiplied by q about its middle and moved. Both are complex, (n,).

    With `distortion`, it is also slanted, stretched and bent, by up to about that share.
    """
    n, height, width = ink.shape
    rows, columns = np.indices((height, width), np.float32).reshape(2, -1)
    middle = complex(width - 1, height - 1) / 2
    move, q = (each.astype(np.complex64)[:, None] for each in (move, q))
    at = (columns + 1j * rows - middle - move) * (1 / q)
    x, y = at.real.copy(), at.imag.copy()
    slant, narrow, short, *bend = distortion * rng.uniform(-1, 1, (6, n, 1)).astype(np.float32)
    wave, phase = 12 / max(height, width), rng.uniform(0, 7, (2, n, 1)).astype(np.float32)
    across = x * np.exp(1.3 * narrow + 0.3 * distortion) + slant * y
    down = y * np.exp(0.4 * short) + 0.6 * bend[0] * x
    across += bend[1] * np.sin(wave * y + phase[0]) / wave
    down += bend[2] * np.sin(wave * y + phase[1]) / wave
    return sampled(ink, down + middle.imag, across + middle.real).reshape(ink.shape)


def skeleton(ink: Array) -> Array:
    """The middle line of each stroke, by Zhang and Suen's thinning: edge pixels are peeled off,
    from two sides at a time, unless that would cut a stroke or shorten it.
    """
    around = np.arange(256)[:, None] >> np.arange(8) & 1  # every ring of eight neighbours
    up, right, down, left = around.T[::2]
    spare = ((around > np.roll(around, 1, axis=1)).sum(axis=1) == 1) & (around.sum(axis=1) > 2)
    spare &= around.sum(axis=1) < 7
    sides = [right * down * (up + left) == 0, up * left * (right + down) == 0]

    _, height, width = ink.shape
    padded = np.pad(ink > 0.45, ((0, 0), (1, 1), (1, 1))).astype(np.uint8)
    rings = [padded[:, 1 + p : 1 + p + height, 1 + q : 1 + q + width] for p, q in RING]
    for side in sides * 4:
        ring = sum(neighbour * np.uint8(1 << k) for k, neighbour in enumerate(rings))
        padded[:, 1:-1, 1:-1] &= ~(spare & side).take(ring)
    return padded[:, 1:-1, 1:-1].astype(ink.dtype)


def in_thin_pen(ink: Array, boldness: Array) -> Array:
    """Each stroke redrawn about 2 pixels wide, or less as `boldness` (n,) falls from 1 to 0."""
    line = filtered(skeleton(ink), NIB, NIB)
    boldness = boldness.astype(ink.dtype)[:, None, None]
    return np.clip(2.7 * line - 0.4 * (1 - boldness), 0, 1)


def retraced(ink: Array, rng: np.random.Generator) -> Array:
    """Gone over a second time, a little out of line."""
    n = len(ink)
    again = warped(ink, rng.normal(0, 0.6, (n, 2)) @ [1, 1j], rng.uniform(0.75, 1, n), 0.1, rng)
    return np.maximum(ink, again)


def broken(ink: Array, rng: np.random.Generator) -> Array:
    """From a pen that skips: the ink fades here and there."""
    pressure = filtered(rng.standard_normal(ink.shape, np.float32), SMOOTH, SMOOTH)
    return ink * np.clip(1.2 + 3 * pressure, 0, 1)


def line(start: Array, end: Array, shape: tuple[int, ...]) -> Array:
    """A straight stroke in each image, between two complex positions (n,)."""
    rows, columns = np.indices(shape)
    along = (end - start)[:, None, None]
    at = (columns + 1j * rows - start[:, None, None]) / along
    return np.clip(1.6 - np.abs((at - at.real.clip(0, 1)) * along), 0, 1).astype(np.float32)


def moments(ink: Array) -> tuple[Array, Array]:
    """The ink's means of |z|² and of z², from its centre. On one straight line they are as long."""
    rows, columns = np.indices(ink.shape[1:])
    z, centre = (columns + 1j * rows).ravel(), centre_of_mass(ink)
    shares = ink.reshape(len(ink), z.size) / (ink.sum(axis=(1, 2))[:, None] + 1e-9)
    spread = shares @ abs(z) ** 2 - abs(centre) ** 2
    return spread + 1e-3, shares @ z**2 - centre**2


def with_upstrokes(ink: Array, share: float, rng: np.random.Generator) -> Array:
    """That share of the shapes that are one straight stroke get an upstroke, and some a foot too.

    Much of Europe writes a 1 so, and MNIST's writers hardly ever do.
    """
    centre, (spread, axis) = centre_of_mass(ink), moments(ink)
    chosen = (np.abs(axis) > STRAIGHT * spread) & (axis.real < 0) & (rng.random(len(ink)) < share)
    down = 1j * np.sqrt(-3 * axis[chosen])  # from the middle of the stroke to its lower end
    top, bottom = centre[chosen] - 0.92 * down, centre[chosen] + 0.92 * down
    length, angle, foot = rng.uniform([0.45, 0.4, 0], [1.25, 0.9, 1], (len(down), 3)).T
    added = line(top, top + length * down * np.exp(1j * angle), ink.shape[1:])
    feet = line(bottom - 0.5 * abs(down), bottom + 0.5 * abs(down), ink.shape[1:])
    ink = ink.copy()
    ink[chosen] = np.maximum(ink[chosen], np.maximum(added, feet * (foot < 0.25)[:, None, None]))
    return ink
