"""`geometric` with one idea taken out: its frames, or its votes and their agreement."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.layers.activations import sigmoid_forward, softmax_backward, softmax_forward
from capsules_np.layers.dense import perceptron_backward, perceptron_forward
from capsules_np.papers.geometric.loss import (
    part_loss_backward,
    part_loss_forward,
    presence_loss_backward,
    presence_loss_forward,
)
from capsules_np.papers.geometric.model import CERTAIN, GeometricCapsNet, Votes
from capsules_np.papers.geometric.parts import Parts, ink_of
from capsules_np.protocol import Outcome, in_pieces


@dataclass(frozen=True)
class NoFrames(GeometricCapsNet):
    """Every part faces the same way, as a convolution's windows do. It still votes and routes."""

    def patches(self, ink: Array, parts: Parts) -> Array:
        return super().patches(ink, replace(parts, q=abs(parts.q) + 0j))

    def vote(self, params: Params, patches: Array, parts: Parts) -> Votes:
        return super().vote(params, patches, replace(parts, q=abs(parts.q) + 0j))


@dataclass(frozen=True)
class NoVotes(GeometricCapsNet):
    """The same parts, patches and presences, but a part gives a logit for each class, and no pose.

    Each part is trained to classify alone, and their probabilities are averaged. If `pooled`,
    the logits are averaged instead, and the parts are trained together.
    """

    pooled: bool = False

    @property
    def outputs(self) -> int:
        return self.classes + (self.levels > 1)

    def logits(self, params: Params, patches: Array) -> tuple[Array, Array, Any]:
        """Each part's logits for the classes (n, i, j), and for its own presence (n, i)."""
        y, layers = perceptron_forward(params, patches, name="voter", layers=len(self.hidden) + 1)
        presence = y[..., -1] if self.levels > 1 else np.full(y.shape[:2], CERTAIN, y.dtype)
        return y[..., : self.classes], presence, layers

    def probabilities(self, y: Array, a: Array) -> tuple[Array, Any]:
        return softmax_forward((a * y).sum(axis=1, keepdims=True) if self.pooled else y)

    def loss_forward(
        self, params: Params, state: Params, x: Array, targets: Array, *, progress: float = 1.0
    ) -> tuple[Outcome, Any]:
        view = self.training_view(x)
        y, b, layers = self.logits(params, view.patches)
        a = replace(view.parts, present=view.real).shares[:, :, None].astype(y.dtype)
        p, softmax = self.probabilities(y, a)
        T = targets[:, None] * (1 if self.pooled else a)  # each part has its share of the label
        loss, classes = presence_loss_forward(p.reshape(len(x), -1), T.reshape(len(x), -1))
        part_loss, parts = part_loss_forward(b, view.real, view.parts.shares)
        return Outcome(float(loss + part_loss), {}, state), (a, layers, softmax, classes, parts)

    def loss_backward(self, dloss: float, cache: Any) -> Params:
        a, layers, softmax, classes, parts = cache
        dp = presence_loss_backward(dloss, classes).reshape(softmax.c.shape)
        dy = softmax_backward(dp, softmax) * (a if self.pooled else 1)
        dy = np.dstack([dy, part_loss_backward(dloss, parts)])
        return perceptron_backward(dy[..., : self.outputs], layers)[0]

    def seen(self, params: Params, x: Array) -> tuple[Array, Array, Parts]:
        """The class logits, and each part's share of all the presence (n, i, 1)."""
        patches, parts = self.look(ink_of(x, self.background))
        y, b, _ = self.logits(params, patches)
        p = (parts.present * sigmoid_forward(b)[0])[:, :, None]
        return y, p / np.maximum(p.sum(axis=1, keepdims=True), 1), parts

    @in_pieces
    def predict(self, params: Params, state: Params, x: Array) -> Array:
        y, a, _ = self.seen(params, x)
        return (a * self.probabilities(y, a)[0]).sum(axis=1)


@dataclass(frozen=True)
class PooledNearby(NoVotes):
    """Trained as pooled. In prediction, each part pools only those that are near enough to be of
    its own digit, and their probabilities are averaged. So it is as local as routing is.
    """

    pooled: bool = True
    reach: float = 14.0  # pixels of the part's level

    @in_pieces
    def predict(self, params: Params, state: Params, x: Array) -> Array:
        y, a, parts = self.seen(params, x)
        near = abs(parts.z[:, :, None] - parts.z[:, None]) < self.reach * abs(parts.q)[:, :, None]
        weight = near * a.swapaxes(1, 2)
        p, _ = softmax_forward(weight @ y / np.maximum(weight.sum(axis=2, keepdims=True), 1e-9))
        return (a * p).sum(axis=1)
