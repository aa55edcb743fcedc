"""Three dense layers that give capsules, each a pose and a presence. Both halves have one."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.layers.perceptron import PerceptronCache, perceptron_backward, perceptron_forward
from capsules_np.layers.sigmoid import SigmoidCache, sigmoid_backward, sigmoid_forward
from capsules_np.papers.scae.affine_pose import (
    AffinePoseCache,
    affine_pose_backward,
    affine_pose_forward,
)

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
