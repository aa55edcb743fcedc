"""The lower half of a stacked capsule autoencoder: an image as templates, each at a pose."""

from dataclasses import dataclass

from capsules_np._arrays import Array, Params
from capsules_np.layers.sigmoid import SigmoidCache, sigmoid_backward, sigmoid_forward
from capsules_np.layers.warp import WarpCache, warp_backward, warp_forward
from capsules_np.papers.scae.capsule_encoder import CAPSULE as CAPSULE
from capsules_np.papers.scae.capsule_encoder import (
    CapsuleEncoderCache,
    capsule_encoder_backward,
    capsule_encoder_forward,
)

LOGIT_GAIN = 10  # on logits that are learned directly, which Adam's small steps must move far
PartEncoderCache = CapsuleEncoderCache


def part_encoder_forward(
    params: Params, x: Array, *, noise: Array | float = 0.0
) -> tuple[tuple[Array, Array], PartEncoderCache]:
    """Images x (n, height, width) -> the parts' poses M (n, m, 2, 3) and presences d (n, m)."""
    return capsule_encoder_forward(params, x, name="encoder", noise=noise)


def part_encoder_backward(upstream: tuple[Array, Array], cache: PartEncoderCache) -> Params:
    return capsule_encoder_backward(upstream, cache)[0]


@dataclass(frozen=True)
class PartDecoderCache:
    templates: SigmoidCache
    warp: WarpCache


def part_decoder_forward(
    params: Params, M: Array, *, size: tuple[int, int]
) -> tuple[Array, PartDecoderCache]:
    """Poses M -> each template, drawn in an image of its own: (n, m, height, width)."""
    ink, templates = sigmoid_forward(LOGIT_GAIN * params["templates"])
    T, warp = warp_forward(ink, M, size=size)
    return T, PartDecoderCache(templates, warp)


def part_decoder_backward(dT: Array, cache: PartDecoderCache) -> tuple[Params, Array]:
    """Return the templates' gradient, and dM."""
    dink, dM = warp_backward(dT, cache.warp)
    return {"templates": LOGIT_GAIN * sigmoid_backward(dink, cache.templates)}, dM
