"""The encoder of `CompetingObjects`: a Set Transformer, whose objects vote for the parts' poses."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.layers.softmax import SoftmaxCache, softmax_backward, softmax_forward
from capsules_np.papers.scae.affine_pose import (
    AffinePoseCache,
    affine_pose_backward,
    affine_pose_forward,
)
from capsules_np.papers.scae.object_votes import (
    ObjectVotesCache,
    object_votes_backward,
    object_votes_forward,
)
from capsules_np.papers.scae.part_autoencoder import LOGIT_GAIN
from capsules_np.papers.scae.set_transformer import (
    SetTransformerCache,
    set_transformer_backward,
    set_transformer_forward,
)


@dataclass(frozen=True)
class ObjectsCache:
    encoder: SetTransformerCache
    pose: AffinePoseCache
    votes: ObjectVotesCache


def objects_forward(
    params: Params, M: Array, d: Array, *, blocks: int, heads: int
) -> tuple[tuple[Array, Array], ObjectsCache]:
    """Parts M (n, m, 2, 3), d (n, m) -> votes V (n, k, m, 2, 3), their logits z (n, k, m)."""
    n, m = d.shape
    which = np.broadcast_to(np.eye(m, dtype=d.dtype), (n, m, m))  # a set has no order to tell by
    parts = np.dstack([M.reshape(n, m, 6), d, which])
    capsules, encoder = set_transformer_forward(
        params, parts, present=np.ones_like(d), blocks=blocks, heads=heads
    )
    OV, pose = affine_pose_forward(capsules[:, :, :6])
    V, votes = object_votes_forward(OV, params["objects.OP"])
    z = capsules[:, :, 6:] + LOGIT_GAIN * params["objects.has"]  # is it here, and has it this part?
    return (V, z), ObjectsCache(encoder, pose, votes)


def objects_backward(
    upstream: tuple[Array, Array], cache: ObjectsCache
) -> tuple[Params, Array, Array]:
    """(dV, dz) -> the parameters' gradients, dM and dd."""
    dV, dz = upstream
    dOV, dOP = object_votes_backward(dV, cache.votes)
    dcapsules = np.dstack([affine_pose_backward(dOV, cache.pose), dz.sum(axis=2)])
    grads, dparts = set_transformer_backward(dcapsules, cache.encoder)
    dM = dparts[:, :, :6].reshape(len(dz), -1, 2, 3)
    return (
        grads | {"objects.OP": dOP, "objects.has": LOGIT_GAIN * dz.sum(axis=0)},
        dM,
        dparts[:, :, 6],
    )


def presence_forward(z: Array) -> tuple[Array, SoftmaxCache]:
    """An object's presence (n, k) is its votes' share of the mixture."""
    shares, cache = softmax_forward(z.reshape(len(z), -1))
    return shares.reshape(z.shape).sum(axis=2), cache


def presence_backward(da: Array, cache: SoftmaxCache) -> Array:
    n, k = da.shape
    return softmax_backward(np.repeat(da, cache.c.shape[1] // k, axis=1), cache).reshape(n, k, -1)
