"""The capsule networks' losses for two digits at once.

Each takes the digits apart (n, height, width, 2), and one-hot targets (n, 2, j).
The network itself sees only their sum.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from capsules_np import ops
from capsules_np._arrays import Array, Params
from capsules_np.capsnet.decoder import decoder_backward, decoder_forward
from capsules_np.capsnet.model import CapsNet
from capsules_np.course.experiments.overlap.pairs import overlaid
from capsules_np.papers.geometric.loss import (
    pose_loss_backward,
    pose_loss_forward,
    presence_loss_backward,
    presence_loss_forward,
)
from capsules_np.papers.geometric.model import MARGIN, UNIT, GeometricCapsNet
from capsules_np.papers.geometric.votes import as_real
from capsules_np.protocol import Outcome


def decode_both(params: Params, v: Array, chosen: Array) -> tuple[Array, Any]:
    """Draw each of the two `chosen` (n, 2, j) capsules alone: (2n, pixels), in pairs."""
    return decoder_forward(params, np.repeat(v, 2, axis=0), chosen.reshape(-1, v.shape[1]))


@dataclass(frozen=True)
class TwoDigitLoss:
    """A CapsNet must redraw each digit from its own capsule."""

    net: CapsNet

    def loss_forward(
        self, params: Params, state: Params, apart: Array, targets: Array, *, progress: float = 1.0
    ) -> tuple[Outcome, Any]:
        v, network = self.net.forward(params, overlaid(apart))
        lengths, length = ops.length_forward(v)
        margin_loss, margin = ops.margin_loss_forward(lengths, targets.sum(axis=1))
        x_hat, decoder = decode_both(params, v, targets)
        each = np.moveaxis(apart, 3, 1).reshape(x_hat.shape)
        error, reconstruction = ops.reconstruction_loss_forward(x_hat, each)
        loss = float(margin_loss) + self.net.reconstruction_weight * float(error)
        return Outcome(loss, {}, state), (network, length, margin, decoder, reconstruction)

    def loss_backward(self, dloss: float, cache: Any) -> Params:
        network, length, margin, decoder, reconstruction = cache
        dx_hat = ops.reconstruction_loss_backward(
            self.net.reconstruction_weight * dloss, reconstruction
        )
        grads, dv_each = decoder_backward(dx_hat, decoder)
        dv = ops.length_backward(ops.margin_loss_backward(dloss, margin), length)
        return grads | self.net.backward(dv + dv_each[::2] + dv_each[1::2], network)


@dataclass(frozen=True)
class TwoPoseLoss:
    """A patch sees both digits, so each part's votes for both classes must find their centres."""

    net: GeometricCapsNet

    def loss_forward(
        self, params: Params, state: Params, apart: Array, targets: Array, *, progress: float = 1.0
    ) -> tuple[Outcome, Any]:
        ink, parts, _ = self.net.training_view(overlaid(apart))
        presence, network = self.net.forward(params, ink, parts)
        loss, present = presence_loss_forward(presence, targets.sum(axis=1))
        rows, columns = np.indices(apart.shape[1:3]) + MARGIN
        centres = np.einsum("nhwk,hw->kn", apart, columns + 1j * rows) / apart.sum(axis=(1, 2)).T
        posed = []
        for centre, T in zip(centres, targets.swapaxes(0, 1), strict=True):
            upright = as_real(centre / UNIT, np.ones_like(centre))
            pose_loss, cache = pose_loss_forward(network.V, upright, network.a, T)
            loss = loss + self.net.pose_weight * pose_loss
            posed.append(cache)
        return Outcome(float(loss), {}, state), (network, present, posed)

    def loss_backward(self, dloss: float, cache: Any) -> Params:
        network, present, posed = cache
        first, second = (pose_loss_backward(self.net.pose_weight * dloss, c) for c in posed)
        return self.net.backward(presence_loss_backward(dloss, present), first + second, network)
