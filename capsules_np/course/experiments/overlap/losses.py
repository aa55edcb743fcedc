"""The capsule networks' losses for two digits at once.

Each loss takes the two digits as separate channels (n, height, width, 2), and one-hot targets (n,
2, j). The network itself sees only the sum of the two digits.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from capsules_np import ops
from capsules_np._arrays import Array, Params
from capsules_np.capsnet.decoder import decoder_backward, decoder_forward
from capsules_np.capsnet.model import CapsNet
from capsules_np.course.experiments.overlap.multi_mnist import overlaid
from capsules_np.papers.geometric.loss import (
    pose_loss_backward,
    pose_loss_forward,
    presence_loss_backward,
    presence_loss_forward,
)
from capsules_np.papers.geometric.model import UNIT, GeometricCapsNet
from capsules_np.papers.geometric.votes import as_real
from capsules_np.protocol import Outcome


def decode_both(params: Params, v: Array, chosen: Array) -> tuple[Array, Any]:
    """Decode each of the two `chosen` (n, 2, j) capsules alone.

    The result is (2n, pixels), with an image's two reconstructions in neighbouring rows.
    """
    return decoder_forward(params, np.repeat(v, 2, axis=0), chosen.reshape(-1, v.shape[1]))


@dataclass(frozen=True)
class TwoDigitLoss:
    """The margin loss, plus the error in reconstructing each digit from its own capsule."""

    net: CapsNet

    def loss_forward(
        self,
        params: Params,
        state: Params,
        separate: Array,
        targets: Array,
        *,
        progress: float = 1.0,
    ) -> tuple[Outcome, Any]:
        v, network = self.net.forward(params, overlaid(separate))
        lengths, length = ops.length_forward(v)
        margin_loss, margin = ops.margin_loss_forward(lengths, targets.sum(axis=1))
        x_hat, decoder = decode_both(params, v, targets)
        each = np.moveaxis(separate, 3, 1).reshape(x_hat.shape)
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
    """The presence loss, plus a pose loss for each digit.

    A part's patch shows both digits, so the part votes for the centre of each, under that digit's
    class.
    """

    net: GeometricCapsNet

    def loss_forward(
        self,
        params: Params,
        state: Params,
        separate: Array,
        targets: Array,
        *,
        progress: float = 1.0,
    ) -> tuple[Outcome, Any]:
        view = self.net.training_view(overlaid(separate))
        votes = self.net.vote(params, view.patches, view.parts)
        presence, routed = self.net.route(votes.V, votes.b, view.real)
        loss, present = presence_loss_forward(presence, targets.sum(axis=1))
        rows, columns = np.indices(separate.shape[1:3]) + self.net.margin
        centres = (
            np.einsum("nhwk,hw->kn", separate, columns + 1j * rows) / separate.sum(axis=(1, 2)).T
        )
        pose_caches = []
        for centre, T in zip(centres, targets.swapaxes(0, 1), strict=True):
            upright = as_real(centre / UNIT, np.ones_like(centre))
            pose_loss, cache = pose_loss_forward(votes.V, upright, view.parts.shares, T)
            loss = loss + self.net.pose_weight * pose_loss
            pose_caches.append(cache)
        return Outcome(float(loss), {}, state), (votes, routed, present, pose_caches)

    def loss_backward(self, dloss: float, cache: Any) -> Params:
        votes, routed, present, pose_caches = cache
        first, second = (pose_loss_backward(self.net.pose_weight * dloss, c) for c in pose_caches)
        dV, db, _ = self.net.route_backward(presence_loss_backward(dloss, present), routed)
        return self.net.vote_backward(dV + first + second, db, votes)
