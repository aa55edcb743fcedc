"""The geometric network: parts read patches in their own frames, vote, and are routed."""

import zlib
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params, Shapes
from capsules_np.layers.dense import (
    PerceptronCache,
    perceptron_backward,
    perceptron_forward,
    perceptron_shapes,
)
from capsules_np.layers.initial import he_init
from capsules_np.papers.geometric.loss import (
    PoseLossCache,
    PresenceLossCache,
    pose_loss_backward,
    pose_loss_forward,
    presence_loss_backward,
    presence_loss_forward,
)
from capsules_np.papers.geometric.parts import (
    Parts,
    find_parts,
    ink_of,
    patch_offsets,
    read_patches,
)
from capsules_np.papers.geometric.routing import (
    RoutingCache,
    kernel_routing_backward,
    kernel_routing_forward,
)
from capsules_np.papers.geometric.strays import with_strays
from capsules_np.papers.geometric.votes import (
    VotesCache,
    as_real,
    rigid_votes_backward,
    rigid_votes_forward,
)
from capsules_np.protocol import Outcome, batch_accuracy, check_sizes, in_pieces

UNIT = 6  # pixels in one unit of a vote's place, so that place and direction weigh about alike
MARGIN = 8  # round a training image, for stray strokes to lie in


@dataclass(frozen=True)
class GeometricCache:
    layers: PerceptronCache
    votes: VotesCache
    V: Array  # (n, i, j, 4)
    a: Array  # the parts' shares
    routing: RoutingCache


LossCache = tuple[GeometricCache, PresenceLossCache, PoseLossCache]


@dataclass(frozen=True)
class GeometricCapsNet:
    """The network's sizes, and its passes. It takes images of any size."""

    classes: int
    hidden: tuple[int, ...] = (384, 384, 384)
    patch_size: int = 11  # points along each side
    spacing: float = 1.75  # pixels between them
    training_parts: int = 24
    parts: int = 96  # at most, in prediction
    iterations: int = 3
    lam: float = 3.0
    epsilon: float = 0.02
    pose_weight: float = 0.3
    strays: float = 0.35  # the share of training images that get stray strokes
    background: float = 0.0  # the paper's shade

    def __post_init__(self) -> None:
        check_sizes(self)

    def patches(self, ink: Array, parts: Parts) -> Array:
        return read_patches(ink, parts, patch_offsets(self.patch_size, self.spacing))

    def vote(
        self, params: Params, ink: Array, parts: Parts
    ) -> tuple[Array, PerceptronCache, VotesCache]:
        """Each part's vote for each class, V (n, i, j, 4), from its patch alone."""
        patches = self.patches(ink, parts)
        y, layers = perceptron_forward(params, patches, name="voter", layers=len(self.hidden) + 1)
        V, votes = rigid_votes_forward(y.reshape(*parts.z.shape, -1, 4), parts.z / UNIT, parts.q)
        return V, layers, votes

    def forward(self, params: Params, ink: Array, parts: Parts) -> tuple[Array, GeometricCache]:
        """Ink (n, height, width) and its parts -> each class's presence, (n, j)."""
        V, layers, votes = self.vote(params, ink, parts)
        a = parts.shares.astype(V.dtype)
        c, routing = kernel_routing_forward(
            V, a, iterations=self.iterations, lam=self.lam, epsilon=self.epsilon
        )
        return np.einsum("ni,nij->nj", a, c), GeometricCache(layers, votes, V, a, routing)

    def backward(self, dpresence: Array, dV: Array, cache: GeometricCache) -> Params:
        """The same lines, upwards. `dV` is what a loss on the votes themselves adds."""
        dc = cache.a[:, :, None] * dpresence[:, None]
        dV = dV + kernel_routing_backward(dc, cache.routing)
        dy = rigid_votes_backward(dV, cache.votes)
        return perceptron_backward(dy.reshape(*dy.shape[:2], -1), cache.layers)[0]

    def training_view(self, x: Array) -> tuple[Array, Parts, Array]:
        """The ink with strays added, some of the digit's own parts, and its centre of mass."""
        # Chance is drawn from the images themselves, so that a resumed run repeats.
        rng = np.random.default_rng(zlib.crc32(x.tobytes()))
        ink = np.pad(ink_of(x, self.background), ((0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)))
        rows, columns = np.indices(ink.shape[1:])
        centre = (ink * (columns + 1j * rows)).sum(axis=(1, 2)) / (ink.sum(axis=(1, 2)) + 1e-9)
        parts = find_parts(ink, self.training_parts, rng)
        return with_strays(ink, centre, self.strays, rng), parts, centre

    def loss_forward(
        self, params: Params, state: Params, x: Array, targets: Array, *, progress: float = 1.0
    ) -> tuple[Outcome, LossCache]:
        """Training digits are upright, so their pose needs no label."""
        ink, parts, centre = self.training_view(x)
        presence, network = self.forward(params, ink, parts)
        presence_loss, present = presence_loss_forward(presence, targets)
        upright = as_real(centre / UNIT, np.ones_like(centre))
        pose_loss, posed = pose_loss_forward(network.V, upright, network.a, targets)
        metrics = {
            "presence_loss": float(presence_loss),
            "pose_loss": float(pose_loss),
            "accuracy": batch_accuracy(presence, targets),
        }
        loss = float(presence_loss) + self.pose_weight * float(pose_loss)
        return Outcome(loss, metrics, state), (network, present, posed)

    def loss_backward(self, dloss: float, cache: LossCache) -> Params:
        network, present, posed = cache
        dV = pose_loss_backward(self.pose_weight * dloss, posed)
        return self.backward(presence_loss_backward(dloss, present), dV, network)

    @in_pieces
    def predict(self, params: Params, state: Params, x: Array) -> Array:
        """The share of each image's parts that is routed to each class, (n, j)."""
        ink = ink_of(x, self.background)
        return self.forward(params, ink, find_parts(ink, self.parts))[0]

    def shapes(self) -> tuple[Shapes, Shapes]:
        return perceptron_shapes("voter", self.patch_size**2, *self.hidden, 4 * self.classes), {}

    def init(self, rng: np.random.Generator) -> tuple[Params, Params]:
        return he_init(self.shapes()[0], rng), {}

    def floats_per_example(self) -> int:
        each = 20 * self.patch_size**2 + 4 * sum(self.hidden)
        return self.training_parts * (each + 4 * self.classes * self.training_parts)
