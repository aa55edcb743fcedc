"""The training loss of CapsNet: the margin loss, plus a small reconstruction loss."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.capsnet.decoder import (
    DecoderCache,
    ReconstructionLossCache,
    decoder_backward,
    decoder_forward,
    reconstruction_loss_backward,
    reconstruction_loss_forward,
)
from capsules_np.capsnet.length import LengthCache, length_backward, length_forward
from capsules_np.capsnet.margin_loss import (
    MarginLossCache,
    margin_loss_backward,
    margin_loss_forward,
)
from capsules_np.protocol import batch_accuracy


@dataclass(frozen=True)
class CapsuleLossCache:
    length: LengthCache
    margin: MarginLossCache
    decoder: DecoderCache
    reconstruction: ReconstructionLossCache
    weight: float
    metrics: dict[str, float]


def capsule_loss_forward(
    params: Params, v: Array, x: Array, targets: Array, *, weight: float
) -> tuple[float, CapsuleLossCache]:
    """L = margin loss + weight · reconstruction loss, with the true class's capsule decoded."""
    lengths, length = length_forward(v)
    margin_loss, margin = margin_loss_forward(lengths, targets)
    x_hat, decoder = decoder_forward(params, v, targets)
    squared_error, reconstruction = reconstruction_loss_forward(x_hat, x.reshape(len(x), -1))
    loss = float(margin_loss) + weight * float(squared_error)
    metrics = {"margin_loss": float(margin_loss), "accuracy": batch_accuracy(lengths, targets)}
    return loss, CapsuleLossCache(length, margin, decoder, reconstruction, weight, metrics)


def capsule_loss_backward(dloss: float, cache: CapsuleLossCache) -> tuple[Params, Array]:
    """Return the gradients of the decoder's parameters, and dv, which both losses add to."""
    dx_hat = reconstruction_loss_backward(cache.weight * dloss, cache.reconstruction)
    grads, dv = decoder_backward(dx_hat, cache.decoder)
    dlengths = margin_loss_backward(dloss, cache.margin)
    return grads, dv + length_backward(dlengths, cache.length)


def decode_longest(params: Params, v: Array) -> Array:
    """Reconstruct from the longest capsule, as there is no label: (n, j, d) -> (n, pixels)."""
    lengths, _ = length_forward(v)
    x_hat, _ = decoder_forward(params, v, np.eye(v.shape[1])[lengths.argmax(axis=1)])
    return x_hat
