"""The constellation autoencoder (Kosiorek et al., 2019): object capsules explain loose points."""

import math
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params, Shapes, check_shape
from capsules_np.layers.initial import he_init, normal
from capsules_np.papers.scae.matching_loss import (
    MatchingLossCache,
    matching_loss_backward,
    matching_loss_forward,
)
from capsules_np.papers.scae.poses import (
    ObjectVotesCache,
    object_votes_backward,
    object_votes_forward,
)
from capsules_np.papers.scae.set_transformer import (
    SetTransformerCache,
    set_transformer_backward,
    set_transformer_forward,
    set_transformer_init,
    set_transformer_shapes,
)
from capsules_np.protocol import Outcome, check_sizes, in_pieces

# Maps (a, b, x, y) to the pose [[a, −b, x], [b, a, y]], which rotates, scales and moves.
SIMILARITY = np.array(
    [[1, 0, 0, 0, 1, 0], [0, -1, 0, 1, 0, 0], [0, 0, 1, 0, 0, 0], [0, 0, 0, 0, 0, 1]], np.float32
)
NEIGHBOURS, FAR = 5, 2.0


def point_features(x: Array) -> Array:
    """Each point's position, its distances to its nearest neighbours, and which of those are equal.

    With positions alone, each capsule learns to take one region, whatever shapes lie in it.
    """
    points = x[:, :, 0] + 1j * x[:, :, 1]
    D = np.where(
        x[:, None, :, 2], np.minimum(np.abs(points[:, :, None] - points[:, None]), FAR), FAR
    )
    D = np.pad(np.sort(D), ((0, 0), (0, 0), (0, NEIGHBOURS)), constant_values=FAR)
    D = D[:, :, 1 : NEIGHBOURS + 1]  # the nearest of all is the point itself
    equal = np.exp(-30 * np.diff(D)) * (D[:, :, 1:] < FAR)
    return np.dstack([x[:, :, :2], D - 0.7, equal])


@dataclass(frozen=True)
class ConstellationCache:
    encoder: SetTransformerCache
    votes: ObjectVotesCache


@dataclass(frozen=True)
class ConstellationAutoencoder:
    """The network's sizes, and its passes. A scene is (points, 3): x, y, and 1 if present."""

    corners: tuple[int, ...] = (4, 4, 3)  # how many votes each object capsule casts
    width: int = 48
    blocks: int = 2
    heads: int = 4
    unit: float = 0.3  # a vote this far from its point adds 1 to the loss
    looks: int = 8  # rotated copies of a scene that prediction tries; training uses one
    all_or_none: bool = True  # whether a capsule must claim a point for every vote, or none

    def __post_init__(self) -> None:
        check_sizes(self)

    @property
    def owner(self) -> Array:
        """The capsule that casts each vote."""
        return np.repeat(np.arange(len(self.corners)), self.corners)

    def forward(self, params: Params, x: Array) -> tuple[tuple[Array, Array], ConstellationCache]:
        """Scenes x -> votes V (n, m, 2), and the logit z (n, m) of their capsules' presence."""
        n, m, _ = check_shape("x", x, ("n", sum(self.corners), 3))
        capsules, encoder = set_transformer_forward(
            params, point_features(x), present=x[:, :, 2], blocks=self.blocks, heads=self.heads
        )
        capsules = capsules[:, self.owner]  # a copy for each of its votes
        OV = (capsules[:, :, :4] @ SIMILARITY).reshape(n, m, 2, 3)
        V, votes = object_votes_forward(OV, params["shapes"].reshape(m, 1, 2, 1))
        return (V.reshape(n, m, 2), capsules[:, :, 4]), ConstellationCache(encoder, votes)

    def backward(self, upstream: tuple[Array, Array], cache: ConstellationCache) -> Params:
        """(dV, dz) -> the gradient of every parameter: the same lines, upwards."""
        dV, dz = upstream
        n, m = dz.shape
        dOV, dshapes = object_votes_backward(dV.reshape(n, m, 1, 2, 1), cache.votes)
        dcopies = np.concatenate([dOV.reshape(n, m, 6) @ SIMILARITY.T, dz[:, :, None]], axis=2)
        dcapsules = np.eye(len(self.corners), dtype=dz.dtype)[:, self.owner] @ dcopies
        grads, _ = set_transformer_backward(dcapsules, cache.encoder)
        return grads | {"shapes": dshapes.reshape(m, 2)}

    def _match(self, V: Array, z: Array, x: Array) -> tuple[Array, MatchingLossCache]:
        owner = self.owner if self.all_or_none else None
        return matching_loss_forward(V, z, x[:, :, :2], x[:, :, 2], scale=self.unit, owner=owner)

    def loss_forward(
        self, params: Params, state: Params, x: Array, targets: Array, *, progress: float = 1.0
    ) -> tuple[Outcome, tuple[ConstellationCache, MatchingLossCache]]:
        (V, z), network = self.forward(params, x)
        loss, matching = self._match(V, z, x)
        return Outcome(float(loss), {}, state), (network, matching)

    def loss_backward(
        self, dloss: float, cache: tuple[ConstellationCache, MatchingLossCache]
    ) -> Params:
        network, matching = cache
        return self.backward(matching_loss_backward(dloss, matching), network)

    def explain(self, params: Params, x: Array) -> tuple[Array, Array]:
        """The capsule that explains each point (n, points), and the votes (n, m, 2).

        The encoder looks at each scene from several angles, and the cheapest matching is kept.
        """
        check_shape("x", x, ("n", sum(self.corners), 3))
        found = []
        for angle in np.linspace(0, 2 * np.pi, self.looks, endpoint=False):
            cos, sin = np.cos(angle), np.sin(angle)
            rotation = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]], x.dtype)
            (V, z), _ = self.forward(params, x @ rotation)
            V = V @ rotation[:2, :2].T
            _, matching = self._match(V, z, x)
            found.append((matching.cost, matching.vote_of, V))
        cost, vote_of, V = map(np.array, zip(*found, strict=True))
        best = cost.argmin(axis=0), np.arange(len(x))
        return self.owner[vote_of[best]], V[best]

    @in_pieces
    def predict(self, params: Params, state: Params, x: Array) -> Array:
        return self.explain(params, x)[0]

    def shapes(self) -> tuple[Shapes, Shapes]:
        encoder = set_transformer_shapes(
            2 * NEIGHBOURS + 1, self.width, self.blocks, len(self.corners), out=5
        )
        return encoder | {"shapes": (sum(self.corners), 2)}, {}

    def init(self, rng: np.random.Generator) -> tuple[Params, Params]:
        shapes, _ = self.shapes()
        params = he_init(shapes, rng)
        params |= set_transformer_init(params, rng)
        params["head2.b"][0] = 0.3  # so that the shapes start at about the objects' size
        return params | {"shapes": normal(shapes["shapes"], 1 / math.sqrt(2), rng)}, {}

    def floats_per_example(self) -> int:
        points = sum(self.corners)
        return (self.blocks + 2) * points * (16 * self.width + 4 * self.heads * points)
