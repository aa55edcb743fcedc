"""`geometric` with one idea taken out: its frames, or its votes and their agreement."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from capsules_np._arrays import Array, Params, Shapes
from capsules_np.layers.activations import softmax_backward, softmax_forward
from capsules_np.layers.dense import perceptron_backward, perceptron_forward, perceptron_shapes
from capsules_np.papers.geometric.loss import presence_loss_backward, presence_loss_forward
from capsules_np.papers.geometric.model import GeometricCapsNet
from capsules_np.papers.geometric.parts import Parts, find_parts, ink_of
from capsules_np.protocol import Outcome, in_pieces


@dataclass(frozen=True)
class NoFrames(GeometricCapsNet):
    """Every part faces the same way, as a convolution's windows do. It still votes and routes."""

    def vote(self, params: Params, ink: Array, parts: Parts) -> Any:
        return super().vote(params, ink, replace(parts, q=np.ones_like(parts.q)))


@dataclass(frozen=True)
class NoVotes(GeometricCapsNet):
    """The same parts and patches, but a part gives a logit for each class, and no pose.

    Each part is trained to classify alone, and their probabilities are averaged. If `pooled`,
    the logits are averaged instead, and the parts are trained together.
    """

    pooled: bool = False

    def forward(self, params: Params, ink: Array, parts: Parts) -> tuple[Array, Any]:
        patches, a = self.patches(ink, parts), parts.shares[:, :, None].astype(ink.dtype)
        b, layers = perceptron_forward(params, patches, name="voter", layers=len(self.hidden) + 1)
        p, softmax = softmax_forward((a * b).sum(axis=1, keepdims=True) if self.pooled else b)
        return (a * p).sum(axis=1), (a, layers, softmax)

    def loss_forward(
        self, params: Params, state: Params, x: Array, targets: Array, *, progress: float = 1.0
    ) -> tuple[Outcome, Any]:
        _, (a, layers, softmax) = self.forward(params, *self.training_view(x)[:2])
        T = targets[:, None] * (1 if self.pooled else a)  # each part has its share of the label
        loss, cache = presence_loss_forward(softmax.c.reshape(len(x), -1), T.reshape(len(x), -1))
        return Outcome(float(loss), {}, state), (a, layers, softmax, cache)

    def loss_backward(self, dloss: float, cache: Any) -> Params:
        a, layers, softmax, loss = cache
        db = softmax_backward(presence_loss_backward(dloss, loss).reshape(softmax.c.shape), softmax)
        return perceptron_backward(a * db if self.pooled else db, layers)[0]

    def shapes(self) -> tuple[Shapes, Shapes]:
        return perceptron_shapes("voter", self.patch_size**2, *self.hidden, self.classes), {}


@dataclass(frozen=True)
class PooledNearby(NoVotes):
    """Trained as pooled. In prediction, each part pools only those that are near enough to be of
    its own digit, and their probabilities are averaged. So it is as local as routing is.
    """

    pooled: bool = True
    reach: float = 14.0  # pixels

    @in_pieces
    def predict(self, params: Params, state: Params, x: Array) -> Array:
        ink = ink_of(x, self.background)
        parts = find_parts(ink, self.parts)
        patches = self.patches(ink, parts)
        b, _ = perceptron_forward(params, patches, name="voter", layers=len(self.hidden) + 1)
        near = (abs(parts.z[:, :, None] - parts.z[:, None]) < self.reach) & parts.present[:, None]
        p, _ = softmax_forward(near @ b / np.maximum(near.sum(axis=2, keepdims=True), 1))
        return np.einsum("ni,nij->nj", parts.shares, p)
