"""The object autoencoder, the upper half of the model. Each object has a presence of its own."""

import math
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params, Shapes
from capsules_np.layers.dense import perceptron_shapes
from capsules_np.papers.scae.object_losses import (
    ObjectMixtureCache,
    PriorLossCache,
    object_mixture_backward,
    object_mixture_forward,
    prior_loss_backward,
    prior_loss_forward,
)
from capsules_np.papers.scae.parts import (
    CAPSULE,
    CapsuleEncoderCache,
    capsule_encoder_backward,
    capsule_encoder_forward,
)
from capsules_np.papers.scae.poses import (
    ObjectVotesCache,
    object_votes_backward,
    object_votes_forward,
)

IDENTITY = np.eye(2, 3, dtype=np.float32)
INPUT_GAIN = 2  # poses differ little from the identity, and the encoder should see that clearly
POSE_GAIN = 0.3  # keeps the objects' poses small at first, or any object could fit any digit
# A pose's six entries are multiplied by these before they are compared, so position counts most.
POSE_WEIGHTS = np.array([0.4, 0.4, 1] * 2, np.float32)
MIN_SIGMA = 0.05  # without it, a vote that fits one part exactly has unbounded density
RHO = 0.2  # the fraction of the objects that should be present in an image


def object_encoder_forward(
    params: Params, M: Array, d: Array, *, noise: Array | float = 0.0
) -> tuple[tuple[Array, Array], CapsuleEncoderCache]:
    """Parts M (n, m, 2, 3), d (n, m) -> the objects' poses OV (n, k, 2, 3), presences a (n, k)."""
    parts = np.dstack([INPUT_GAIN * (M - IDENTITY).reshape(*d.shape, 6), d])
    return capsule_encoder_forward(params, parts, name="objects", pose_gain=POSE_GAIN, noise=noise)


def object_encoder_backward(
    upstream: tuple[Array, Array], cache: CapsuleEncoderCache
) -> tuple[Params, Array, Array]:
    """(dOV, da) -> the parameters' gradients, dM and dd."""
    grads, dparts = capsule_encoder_backward(upstream, cache)
    dparts = dparts.reshape(len(dparts), -1, CAPSULE)
    return grads, INPUT_GAIN * dparts[:, :, :6].reshape(len(dparts), -1, 2, 3), dparts[:, :, 6]


@dataclass(frozen=True)
class ObjectAutoencoderCache:
    encoder: CapsuleEncoderCache
    votes: ObjectVotesCache
    mixture: ObjectMixtureCache
    prior: PriorLossCache


@dataclass(frozen=True)
class ObjectAutoencoder:
    parts: int
    objects: int
    width: int
    first_sigma: float

    def loss_forward(
        self, params: Params, M: Array, d: Array, *, noise: Array | float = 0.0
    ) -> tuple[tuple[Array, Array], ObjectAutoencoderCache]:
        """The parts -> the part loss, and the sparsity loss."""
        (OV, a), encoder = object_encoder_forward(params, M, d, noise=noise)
        V, votes = object_votes_forward(OV, params["objects.OP"])
        x, V = POSE_WEIGHTS * M.reshape(*d.shape, 6), POSE_WEIGHTS * V.reshape(*V.shape[:3], 6)
        sigma = MIN_SIGMA + np.exp(params["objects.spread"])
        part_loss, mixture = object_mixture_forward(x, d, V, a, sigma)
        sparsity_loss, prior = prior_loss_forward(a, rho=RHO)
        return (part_loss, sparsity_loss), ObjectAutoencoderCache(encoder, votes, mixture, prior)

    def loss_backward(
        self, upstream: tuple[float, float], cache: ObjectAutoencoderCache
    ) -> tuple[Params, Array, Array]:
        """Return the parameters' gradients, dM and dd."""
        dpart, dsparsity = upstream
        dx, dd, dV, da, dsigma = object_mixture_backward(dpart, cache.mixture)
        da = da + prior_loss_backward(dsparsity, cache.prior)
        dOV, dOP = object_votes_backward(
            (POSE_WEIGHTS * dV).reshape(cache.votes.shape), cache.votes
        )
        grads, dM, dd_encoder = object_encoder_backward((dOV, da), cache.encoder)
        grads |= {"objects.OP": dOP, "objects.spread": dsigma * (cache.mixture.sigma - MIN_SIGMA)}
        return grads, dM + (POSE_WEIGHTS * dx).reshape(dM.shape), dd + dd_encoder

    def presences(self, params: Params, M: Array, d: Array) -> Array:
        return object_encoder_forward(params, M, d)[0][1]

    def shapes(self) -> Shapes:
        m, k = self.parts, self.objects
        shapes = perceptron_shapes("objects", m * CAPSULE, self.width, self.width, k * CAPSULE)
        return shapes | {"objects.OP": (k, m, 2, 3), "objects.spread": (k, m)}

    def start(self, params: Params, rng: np.random.Generator) -> Params:
        """What differs from `he_init`: each object starts upright, with a low presence."""
        return {
            "objects3.w": 0.05 * params["objects3.w"],
            "objects3.b": np.array([0, 0, 0, 0, 0, 0, -2.2] * self.objects, np.float32),
            "objects.spread": np.full_like(params["objects.spread"], math.log(self.first_sigma)),
        }
