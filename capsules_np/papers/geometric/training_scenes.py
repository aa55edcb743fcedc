"""What the network trains on: objects at known poses among neighbours, and ink that is no object.

All of it is made from the batch's own images.
"""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array
from capsules_np.papers.geometric.parts import SMOOTH, filtered
from capsules_np.papers.geometric.pens import (
    STRAIGHT,
    broken,
    in_thin_pen,
    line,
    moments,
    retraced,
    warped,
    with_upstrokes,
)
from capsules_np.papers.geometric.pyramid import next_level
from capsules_np.papers.geometric.strays import arcs

MARGIN = 11  # pixels round a training image, for its neighbours to lie in
NEAREST, GAP = 1.35, 0.36  # see `_neighbours`
# The share of neighbours that are the same image, as in 100. A straight stroke needs more of them,
# since an 11 is much like two strokes of something larger.
REPEATED, REPEATED_STROKE = 0.2, 0.8
RETRACED, BROKEN = 0.12, 0.12  # shares of the images in a thin pen


@dataclass(frozen=True)
class Scenes:
    own: Array  # each image's object, upright, (n, height, width)
    others: Array  # its neighbours
    size: Array  # (n,)

    @property
    def ink(self) -> Array:
        return np.maximum(self.own, self.others)


def scenes_from(
    ink: Array,
    rng: np.random.Generator,
    *,
    sizes: tuple[float, float],
    distortion: float,
    pens: float,
    neighbours: float,
) -> Scenes:
    """The settings are those of `GeometricCapsNet`. Whichever is switched off draws no chances."""
    n, size, others = len(ink), np.ones(len(ink)), np.zeros_like(ink)
    if pens:
        ink = with_upstrokes(ink, pens, rng)
    own = ink
    if sizes != (1, 1) or distortion:
        size = np.exp(rng.uniform(np.log(sizes[0]), np.log(sizes[1]), n))
        own = warped(ink, np.zeros(n), size, distortion, rng)
    if neighbours:
        others = _neighbours(ink, size, neighbours, distortion, rng)
        others = _with_another_line(own, others, size, neighbours / 3, rng)
    if pens:
        thin, boldness, style = rng.random(n) < pens, rng.random(n), rng.random(n)
        own = own.copy()
        for layer in own, others:
            layer[thin] = in_thin_pen(layer[thin], boldness[thin])
        for chosen, change in ((style < RETRACED, retraced), (style > 1 - BROKEN, broken)):
            own[thin & chosen] = change(own[thin & chosen], rng)
    return Scenes(own, others, size)


def _neighbours(
    ink: Array, size: Array, share: float, distortion: float, rng: np.random.Generator
) -> Array:
    """On each side, perhaps another image of the batch: in a row, or anywhere and at any angle.

    The two centres are at least NEAREST times their inks' standard deviations apart, and further by
    up to a GAP of the image's width. For most of MNIST, that is 12 to 22 pixels.
    """
    n, others, width = len(ink), np.zeros_like(ink), ink.shape[2] - 2 * MARGIN
    loose = rng.random(n) < 0.4
    heading = np.where(loose, rng.uniform(0, 2 * np.pi, n), 0)
    spread, axis = moments(ink)
    across, any_way = np.sqrt((spread + axis.real) / 2), np.sqrt(spread / 2)
    repeated = np.where(abs(axis) > STRAIGHT * spread, REPEATED_STROKE, REPEATED)
    for side in (-1, 1):
        k = np.flatnonzero(rng.random(n) < share)
        other = np.where(rng.random(len(k)) < repeated[k], k, (k + side) % n)
        both = np.where(loose[k], any_way[k] + any_way[other], across[k] + across[other])
        distance = size[k] * (NEAREST * both + GAP * width * rng.random(len(k)))
        move = side * distance * np.exp(1j * (heading[k] + rng.normal(0, 0.12, len(k))))
        angle = loose[k] * rng.uniform(0, 2 * np.pi, len(k))
        q = size[k] * np.exp(rng.normal(0, 0.07, len(k)) + 1j * angle)
        others[k] = np.maximum(others[k], warped(ink[other], move, q, distortion, rng))
        further = ~loose[k] & (distance < 15)  # the next but one is then in sight too
        k, move, q = k[further], 2.1 * move[further], q[further]
        others[k] = np.maximum(others[k], warped(ink[(k + 2 * side) % n], move, q, distortion, rng))
    return others


def _with_another_line(
    own: Array, others: Array, size: Array, share: float, rng: np.random.Generator
) -> Array:
    """That share of the scenes get a copy of themselves above or below, as on a full page."""
    k, height = np.flatnonzero(rng.random(len(own)) < share), own.shape[1] - 2 * MARGIN
    down = rng.choice([-1, 1], len(k)) * rng.uniform(0.8, 1.2, len(k))
    move = height * size[k] * (rng.uniform(-0.3, 0.3, len(k)) + 1j * down)
    copy, others = warped(np.maximum(own, others)[k], move, np.ones(len(k)), 0, rng), others.copy()
    others[k] = np.maximum(others[k], copy)
    return others


def negatives_from(ink: Array, scenes: Scenes, pens: float, rng: np.random.Generator) -> Array:
    """For each image, ink on which no part should be present."""
    kinds = [_too_large, _shuffled, _loose_strokes, _noise]
    kind = rng.choice(len(kinds) + 1, len(ink), p=[0.27, 0.27, 0.22, 0.1, 0.14])
    negatives = np.zeros_like(ink)
    for k, make in enumerate(kinds):
        negatives[kind == k] = make(ink[kind == k], rng)
    thin = rng.random(len(ink)) < pens
    negatives[thin] = in_thin_pen(negatives[thin], rng.random(thin.sum()))
    small = kind == len(kinds)
    negatives[small] = _too_small(scenes.ink[small], scenes.size[small], rng)
    return negatives


def _too_small(ink: Array, size: Array, rng: np.random.Generator) -> Array:
    """Whole scenes, as the pyramid shows them two to four levels up."""
    out, chosen = np.zeros_like(ink), 2 + (size > 1) + rng.integers(2, size=len(ink))
    for level in range(1, 5):
        ink = next_level(ink)
        out[chosen == level, 4 : 4 + ink.shape[1], 4 : 4 + ink.shape[2]] = ink[chosen == level]
    return out


def _too_large(ink: Array, rng: np.random.Generator) -> Array:
    size = 1.5 * 2.8 ** (rng.random(len(ink)) ** 2)
    move = (size - 1.4) * (rng.uniform(-5, 5, (len(ink), 2)) @ [1, 1j])
    return warped(ink, move, size, 0.2, rng)


def shuffled(image: Array, rng: np.random.Generator, tile: int = 7) -> Array:
    """The same ink (height, width), cut into square tiles that are put back in any order."""
    rows, columns = image.shape[0] // tile, image.shape[1] // tile
    tiles = image[: rows * tile, : columns * tile].reshape(rows, tile, columns, tile).swapaxes(1, 2)
    tiles = rng.permutation(tiles.reshape(-1, tile, tile)).reshape(tiles.shape)
    return tiles.swapaxes(1, 2).reshape(rows * tile, columns * tile)


def _shuffled(ink: Array, rng: np.random.Generator) -> Array:
    pieces = np.zeros_like(ink)
    for image, out in zip(ink[:, MARGIN:-MARGIN, MARGIN:-MARGIN], pieces, strict=True):
        tiles = shuffled(image, rng, max(1, min(image.shape) // 4))
        out[MARGIN : MARGIN + len(tiles), MARGIN : MARGIN + tiles.shape[1]] = tiles
    return warped(pieces, np.zeros(len(ink)), 2 ** rng.uniform(-0.9, 0.2, len(ink)), 0, rng)


def _loose_strokes(ink: Array, rng: np.random.Generator) -> Array:
    """A few arcs, or a line that is too long for any object. Short lines would be 1s."""
    n, height, width = ink.shape
    middle = np.full(n, complex(width, height) / 2)
    strokes = arcs(ink, middle, 1, rng, distances=(0, 13), clear=0)
    strokes = warped(strokes, np.zeros(n), np.power(2, rng.uniform(-0.9, 0.4, n)), 0, rng)
    long = np.flatnonzero(rng.random(n) < 0.12)
    half = width * np.exp(2j * np.pi * rng.random(len(long)))
    strokes[long] = line(middle[long] - half, middle[long] + half, (height, width))
    return strokes


def _noise(ink: Array, rng: np.random.Generator) -> Array:
    """From sparse specks to a dense mottle, of fine grain or coarse."""
    n = len(ink)
    grain = rng.standard_normal(ink.shape, np.float32)
    grain = np.where(rng.random((n, 1, 1)) < 0.5, grain, 3.5 * filtered(grain, SMOOTH, SMOOTH))
    grain = warped(grain, np.zeros(n), np.power(2.5, rng.random(n)), 0, rng)
    threshold, contrast = rng.uniform([-1, 0.4], [1.2, 3], (n, 1, 1, 2)).transpose(3, 0, 1, 2)
    return np.clip(contrast * (grain - threshold), 0, 1)
