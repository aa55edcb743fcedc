"""A simpler upper half, whose objects share out one presence. Some of them never get any."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params, Shapes
from capsules_np.layers.softmax import SoftmaxCache
from capsules_np.papers.scae.object_autoencoder import (
    ObjectsCache,
    objects_backward,
    objects_forward,
    presence_backward,
    presence_forward,
)
from capsules_np.papers.scae.part_autoencoder import CAPSULE
from capsules_np.papers.scae.part_mixture import (
    PartMixtureCache,
    part_mixture_backward,
    part_mixture_forward,
)
from capsules_np.papers.scae.set_transformer import set_transformer_init, set_transformer_shapes
from capsules_np.papers.scae.sparsity_loss import (
    SparsityLossCache,
    sparsity_loss_backward,
    sparsity_loss_forward,
)


@dataclass(frozen=True)
class CompetingCache:
    objects: ObjectsCache
    parts: PartMixtureCache
    presence: SoftmaxCache
    sparsity: SparsityLossCache


@dataclass(frozen=True)
class CompetingObjects:
    parts: int
    objects: int
    width: int
    sigma: float
    blocks: int
    heads: int

    def loss_forward(
        self, params: Params, M: Array, d: Array, *, noise: Array | float = 0.0
    ) -> tuple[tuple[Array, Array], CompetingCache]:
        """The parts -> the part loss, and the sparsity loss."""
        (V, z), objects = objects_forward(params, M, d, blocks=self.blocks, heads=self.heads)
        z = z + np.asarray(noise, z.dtype)[..., None]
        part_loss, parts = part_mixture_forward(
            M.reshape(*d.shape, 6), d, V.reshape(*V.shape[:3], 6), z, sigma=self.sigma
        )
        a, presence = presence_forward(z)
        sparsity_loss, sparsity = sparsity_loss_forward(a)
        return (part_loss, sparsity_loss), CompetingCache(objects, parts, presence, sparsity)

    def loss_backward(
        self, upstream: tuple[float, float], cache: CompetingCache
    ) -> tuple[Params, Array, Array]:
        """Return the parameters' gradients, dM and dd."""
        dpart, dsparsity = upstream
        dx, dd, dV, dz = part_mixture_backward(dpart, cache.parts)
        dz = dz + presence_backward(
            sparsity_loss_backward(dsparsity, cache.sparsity), cache.presence
        )
        grads, dM, dd_encoder = objects_backward((dV.reshape(*dz.shape, 2, 3), dz), cache.objects)
        return grads, dx.reshape(dM.shape) + dM, dd + dd_encoder

    def presences(self, params: Params, M: Array, d: Array) -> Array:
        (_, z), _ = objects_forward(params, M, d, blocks=self.blocks, heads=self.heads)
        return presence_forward(z)[0]

    def shapes(self) -> Shapes:
        m, k = self.parts, self.objects
        shapes = set_transformer_shapes(CAPSULE + m, self.width, self.blocks, k, CAPSULE)
        return shapes | {"objects.OP": (k, m, 2, 3), "objects.has": (k, m)}

    def start(self, params: Params, rng: np.random.Generator) -> Params:
        """What differs from `he_init`."""
        return set_transformer_init(params, rng) | {"objects.has": 0 * params["objects.has"]}
