"""What the lower layer sees in training: each scene drawn afresh, and a few edges of each part."""

from dataclasses import dataclass, replace

import numpy as np

from capsules_np._arrays import Array
from capsules_np.papers.geometric.faces.drawings import distances, inked
from capsules_np.papers.geometric.model import GeometricCapsNet
from capsules_np.papers.geometric.parts import Parts, find_parts
from capsules_np.papers.geometric.votes import as_complex, as_real, size_of

SIDE = 80
RADIUS = 10  # pixels, of a part of size 1, which is then about as large as an MNIST digit
SEEN = (0.44, 1.25)  # one level of the pyramid learns to see parts of these sizes, and no others
ABOUT_RIGHT, TOO_SMALL, TOO_LARGE = (0.52, 1.05), (0.2, 0.42), (1.3, 3.2)  # a scene's mean size


@dataclass(frozen=True)
class TrainingView:
    """The edges are in a row for each part, of which there are n · p. A row's first edges are its
    part's own. The rest are from a drawing at the wrong scale, and are not routed.
    """

    patches: Array  # (n p, i, points)
    edges: Parts  # (n p, i)
    real: Array  # whether an edge is the part's own, at a size that this level sees, (n p, i)
    kind: Array  # the parts' kinds, (n, p)
    M: Array  # their true poses, (n, p, 4)
    P: Array  # the true pose of each scene's whole, (n, 4)


def training_view(
    lower: GeometricCapsNet, x: Array, pose: Array, rng: np.random.Generator
) -> TrainingView:
    """Scenes x (n, p, 7), and their wholes' poses (n, 4), each at a new angle and size."""
    wrong = np.where(rng.random((len(x), 1)) < 0.5, TOO_SMALL, TOO_LARGE)
    right, P = _redrawn(x, pose, np.broadcast_to(ABOUT_RIGHT, wrong.shape), rng)
    patches, edges = _edges(lower, right, lower.training_parts, rng)

    other, _ = _redrawn(x, pose, wrong, rng)
    count = max(1, round(lower.negatives * lower.training_parts))
    false_patches, false = _edges(lower, other, count, rng)
    false = replace(false, present=false.present & ~_seen(other).reshape(-1, 1))

    real = np.c_[edges.present & _seen(right).reshape(-1, 1), np.zeros_like(false.present)]
    patches = np.concatenate([patches, false_patches], axis=1)
    kind = np.where(_seen(right), x[..., 0], -1).astype(int)
    return TrainingView(patches, Parts.joined([edges, false]), real, kind, right[..., 1:5], P)


def _seen(x: Array) -> Array:
    size = size_of(x[..., 1:5]) / RADIUS
    return (SEEN[0] < size) & (size < SEEN[1])


def _redrawn(x: Array, pose: Array, sizes: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Both, rotated, centred, and scaled so that the parts' mean size is in `sizes`."""
    there = x[..., 0] >= 0
    (z, q), share = as_complex(x[..., 1:5]), there / there.sum(axis=1, keepdims=True)
    size = np.exp(rng.uniform(*np.log(sizes).T) + 2j * np.pi * rng.random(len(x)))
    times = RADIUS * size / (share * abs(q)).sum(axis=1)
    move = SIDE / 2 * (1 + 1j) - times * (share * z).sum(axis=1)
    x, (centre, whole) = x.copy(), as_complex(pose)
    x[..., 1:5] = as_real(
        move[:, None] + times[:, None] * z, np.where(there, times[:, None] * q, 1)
    )
    return x, as_real(move + times * centre, np.where(whole == 0, 1, times * whole)).astype(x.dtype)


def _edges(
    lower: GeometricCapsNet, x: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Parts]:
    """The patches and the frames of `count` edges for each part. An edge is the nearest part's."""
    n, p, _ = x.shape
    apart = np.stack([distances(scene, SIDE) for scene in x])
    # The levels of a pyramid make one pen look thicker, thinner and softer.
    pen, blur = (
        rng.uniform([1.2, 0.9], [2.2, 1.9], (n, 1, 1, 2)).astype(x.dtype).transpose(3, 0, 1, 2)
    )
    ink = inked(apart, pen, blur).astype(x.dtype)
    ink /= ink.max(axis=(1, 2), keepdims=True).clip(0.2)
    found = find_parts(ink, 4 * p * count, rng)
    scene, row, column = np.arange(n)[:, None], found.z.imag.astype(int), found.z.real.astype(int)
    owner = np.where(found.present, apart[scene, :, row, column].argmin(axis=2), -1)
    own = owner[:, None] == np.arange(p)[:, None]
    first = np.argsort(~own + rng.random(own.shape), axis=2)[..., :count]
    z, q = (each[scene, first.reshape(n, -1)] for each in (found.z, found.q))
    present = np.take_along_axis(own, first, axis=2).reshape(n, -1)
    patches = lower.patches(ink, Parts(z, q, present)).reshape(n * p, count, -1)
    return patches, Parts(*(each.reshape(n * p, count) for each in (z, q, present)))
