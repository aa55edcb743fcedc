"""Efficient-CapsNet (Mazzia et al., 2021): a few capsules, routed in one pass by attention."""

import math
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params, Shapes, check_shape
from capsules_np._errors import SettingError
from capsules_np.capsnet.length import length_forward
from capsules_np.capsnet.loss import (
    CapsuleLossCache,
    capsule_loss_backward,
    capsule_loss_forward,
    decode_longest,
)
from capsules_np.capsnet.votes import VotesCache, votes_backward, votes_forward
from capsules_np.layers.dense import perceptron_shapes
from capsules_np.layers.initial import he_init, normal
from capsules_np.layers.windows import output_size
from capsules_np.papers.attention.features import (
    BLOCKS,
    FeaturesCache,
    features_backward,
    features_forward,
    predicted_features,
    updated_statistics,
)
from capsules_np.papers.attention.routing import (
    AttentionRoutingCache,
    ExpSquashCache,
    attention_routing_backward,
    attention_routing_forward,
    exp_squash_backward,
    exp_squash_forward,
)
from capsules_np.protocol import Outcome, check_sizes, in_pieces


@dataclass(frozen=True)
class AttentionCapsNetCache:
    features: FeaturesCache
    primary_squash: ExpSquashCache
    votes: VotesCache
    routing: AttentionRoutingCache
    squash: ExpSquashCache


@dataclass(frozen=True)
class AttentionCapsNet:
    """The network's sizes, and its passes."""

    image_shape: tuple[int, int, int]  # height, width, channels
    classes: int
    widths: tuple[int, int, int, int] = (16, 32, 32, 128)  # the four convolutions' channels
    primary_dim: int = 8
    class_dim: int = 16
    decoder_hidden: tuple[int, int] = (128, 256)
    reconstruction_weight: float = 0.0005

    def __post_init__(self) -> None:
        check_sizes(self, smallest_image=11)
        if self.widths[3] % self.primary_dim:
            raise SettingError("widths", f"must end in a multiple of {self.primary_dim}")

    def forward(
        self, params: Params, state: Params | None, x: Array
    ) -> tuple[Array, AttentionCapsNetCache]:
        """Images x -> class capsules v (n, j, d). In training, `state` is None."""
        check_shape("x", x, ("n", *self.image_shape))
        s, features = features_forward(params, state, x)  # the five convolutions
        u, primary_squash = exp_squash_forward(s.reshape(len(x), -1, self.primary_dim))
        u_hat, votes = votes_forward(u, params["votes.W"])
        s, routing = attention_routing_forward(u_hat, params["routing.prior"])
        v, squash = exp_squash_forward(s)
        return v, AttentionCapsNetCache(features, primary_squash, votes, routing, squash)

    def backward(self, dv: Array, cache: AttentionCapsNetCache) -> Params:
        """The gradients of the parameters that `forward` used: its steps, in reverse order."""
        grads: Params = {}
        ds = exp_squash_backward(dv, cache.squash)
        du_hat, grads["routing.prior"] = attention_routing_backward(ds, cache.routing)
        du, grads["votes.W"] = votes_backward(du_hat, cache.votes)
        ds = exp_squash_backward(du, cache.primary_squash)
        return grads | features_backward(ds.reshape(len(dv), -1), cache.features)

    def loss_forward(
        self, params: Params, state: Params, x: Array, targets: Array, *, progress: float = 1.0
    ) -> tuple[Outcome, tuple[AttentionCapsNetCache, CapsuleLossCache]]:
        v, network = self.forward(params, None, x)
        loss, head = capsule_loss_forward(params, v, x, targets, weight=self.reconstruction_weight)
        state = updated_statistics(state, network.features)
        return Outcome(loss, head.metrics, state), (network, head)

    def loss_backward(
        self, dloss: float, cache: tuple[AttentionCapsNetCache, CapsuleLossCache]
    ) -> Params:
        decoder_grads, dv = capsule_loss_backward(dloss, cache[1])
        return self.backward(dv, cache[0]) | decoder_grads

    @in_pieces
    def predict(self, params: Params, state: Params, x: Array) -> Array:
        """The class capsules' lengths, (n, j)."""
        if type(self) is not AttentionCapsNet:  # a subclass may have replaced any step
            return length_forward(self.forward(params, state, x)[0])[0]
        check_shape("x", x, ("n", *self.image_shape))
        s = predicted_features(params, state, x)
        u, _ = exp_squash_forward(s.reshape(len(x), -1, self.primary_dim))
        s, _ = attention_routing_forward(
            votes_forward(u, params["votes.W"])[0], params["routing.prior"]
        )
        return length_forward(exp_squash_forward(s)[0])[0]

    @in_pieces
    def reconstruct(self, params: Params, state: Params, x: Array) -> Array:
        return decode_longest(params, self.forward(params, state, x)[0]).reshape(x.shape)

    def shapes(self) -> tuple[Shapes, Shapes]:
        params: Shapes = {}
        state: Shapes = {}
        *size, channels = self.image_shape
        for (name, (kernel, stride)), out in zip(BLOCKS.items(), self.widths, strict=True):
            params[f"{name}.w"] = (kernel, kernel, channels, out)
            params |= {f"{name}.{vector}": (out,) for vector in ("b", "gain", "bias")}
            state |= {f"{name}.{vector}": (out,) for vector in ("mean", "var")}
            size, channels = [output_size(side, kernel, stride) for side in size], out
        pairs = (channels // self.primary_dim, self.classes)
        params |= {
            "primary.w": (*size, channels),
            "primary.b": (channels,),
            "votes.W": (*pairs, self.class_dim, self.primary_dim),
            "routing.prior": pairs,
        }
        decoder = self.classes * self.class_dim, *self.decoder_hidden, math.prod(self.image_shape)
        return params | perceptron_shapes("decoder", *decoder), state

    def init(self, rng: np.random.Generator) -> tuple[Params, Params]:
        shapes, state_shapes = self.shapes()
        params = he_init(shapes, rng)
        params["votes.W"] = normal(shapes["votes.W"], 0.1, rng)
        params["routing.prior"] = np.zeros(shapes["routing.prior"], np.float32)
        state = {k: np.full(shape, "var" in k, np.float32) for k, shape in state_shapes.items()}
        return params, state

    def floats_per_example(self) -> int:
        """Roughly how many numbers a training step holds in memory for each example."""
        height, width, channels = self.image_shape
        A, B, C, D = self.widths
        windows = 25 * channels + 9 * (A + 2 * B) + 9 * C // 4
        return height * width * (windows + 4 * (A + B + C) + D)
