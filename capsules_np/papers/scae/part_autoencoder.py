"""The lower half of a stacked capsule autoencoder: an image as templates, each at a pose."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.layers.perceptron import PerceptronCache, perceptron_backward, perceptron_forward
from capsules_np.layers.sigmoid import SigmoidCache, sigmoid_backward, sigmoid_forward
from capsules_np.layers.warp import WarpCache, warp_backward, warp_forward
from capsules_np.papers.scae.affine_pose import (
    AffinePoseCache,
    affine_pose_backward,
    affine_pose_forward,
)

CAPSULE = 7  # six numbers for the pose, and the logit of the presence
LOGIT_GAIN = 10  # on logits that are learned directly, which Adam's small steps must move far


@dataclass(frozen=True)
class PartEncoderCache:
    layers: PerceptronCache
    pose: AffinePoseCache
    presence: SigmoidCache


def part_encoder_forward(
    params: Params, x: Array, *, noise: Array | float = 0.0
) -> tuple[tuple[Array, Array], PartEncoderCache]:
    """Images x (n, height, width) -> the parts' poses M (n, m, 2, 3) and presences d (n, m)."""
    z, layers = perceptron_forward(params, x.reshape(len(x), -1), name="encoder", layers=3)
    z = z.reshape(len(x), -1, CAPSULE)
    M, pose = affine_pose_forward(z[:, :, :6])
    d, presence = sigmoid_forward(z[:, :, 6] + noise)
    return (M, d), PartEncoderCache(layers, pose, presence)


def part_encoder_backward(upstream: tuple[Array, Array], cache: PartEncoderCache) -> Params:
    dM, dd = upstream
    dz = np.dstack([affine_pose_backward(dM, cache.pose), sigmoid_backward(dd, cache.presence)])
    grads, _ = perceptron_backward(dz.reshape(len(dz), -1), cache.layers)
    return grads


@dataclass(frozen=True)
class PartDecoderCache:
    templates: SigmoidCache
    warp: WarpCache


def part_decoder_forward(
    params: Params, M: Array, *, size: tuple[int, int]
) -> tuple[Array, PartDecoderCache]:
    """Poses M -> each template, drawn in an image of its own: (n, m, height, width)."""
    ink, templates = sigmoid_forward(LOGIT_GAIN * params["templates"])
    T, warp = warp_forward(ink, M, size=size)
    return T, PartDecoderCache(templates, warp)


def part_decoder_backward(dT: Array, cache: PartDecoderCache) -> tuple[Params, Array]:
    """Return the templates' gradient, and dM."""
    dink, dM = warp_backward(dT, cache.warp)
    return {"templates": LOGIT_GAIN * sigmoid_backward(dink, cache.templates)}, dM
