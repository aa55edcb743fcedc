"""The part autoencoder, the lower half of the model: an image as templates, each at a pose."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.layers.activations import SigmoidCache, sigmoid_backward, sigmoid_forward
from capsules_np.layers.dense import PerceptronCache, perceptron_backward, perceptron_forward
from capsules_np.layers.warp import WarpCache, warp_backward, warp_forward
from capsules_np.papers.scae.poses import AffinePoseCache, affine_pose_backward, affine_pose_forward

CAPSULE = 7  # six numbers for the pose, and the logit of the presence


@dataclass(frozen=True)
class CapsuleEncoderCache:
    layers: PerceptronCache
    pose: AffinePoseCache
    presence: SigmoidCache
    pose_gain: float = 1.0


def capsule_encoder_forward(
    params: Params, x: Array, *, name: str, pose_gain: float = 1.0, noise: Array | float = 0.0
) -> tuple[tuple[Array, Array], CapsuleEncoderCache]:
    """x (n, ...) -> poses (n, capsules, 2, 3) and presences (n, capsules)."""
    z, layers = perceptron_forward(params, x.reshape(len(x), -1), name=name, layers=3)
    z = z.reshape(len(x), -1, CAPSULE)
    M, pose = affine_pose_forward(pose_gain * z[:, :, :6])
    a, presence = sigmoid_forward(z[:, :, 6] + noise)
    return (M, a), CapsuleEncoderCache(layers, pose, presence, pose_gain)


def capsule_encoder_backward(
    upstream: tuple[Array, Array], cache: CapsuleEncoderCache
) -> tuple[Params, Array]:
    """Return the parameters' gradients, and dx with one row for each example."""
    dM, da = upstream
    dpose = cache.pose_gain * affine_pose_backward(dM, cache.pose)
    dz = np.dstack([dpose, sigmoid_backward(da, cache.presence)])
    return perceptron_backward(dz.reshape(len(dz), -1), cache.layers)


LOGIT_GAIN = 10  # multiplies logits that are parameters, since Adam's steps are too small for them


def part_encoder_forward(
    params: Params, x: Array, *, noise: Array | float = 0.0
) -> tuple[tuple[Array, Array], CapsuleEncoderCache]:
    """Images x (n, height, width) -> the parts' poses M (n, m, 2, 3) and presences d (n, m)."""
    return capsule_encoder_forward(params, x, name="encoder", noise=noise)


def part_encoder_backward(upstream: tuple[Array, Array], cache: CapsuleEncoderCache) -> Params:
    return capsule_encoder_backward(upstream, cache)[0]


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
