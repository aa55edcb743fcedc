"""The check cases of CapsNet: each operation, and a tiny whole model."""

from typing import Any

import numpy as np

from capsules_np._cases import Case, case_maker, normal
from capsules_np.capsnet import reference
from capsules_np.capsnet.decoder import (
    mask_backward,
    mask_forward,
    reconstruction_loss_backward,
    reconstruction_loss_forward,
)
from capsules_np.capsnet.length import length_backward, length_forward
from capsules_np.capsnet.margin_loss import margin_loss_backward, margin_loss_forward
from capsules_np.capsnet.model import CapsNet
from capsules_np.capsnet.routing import dynamic_routing_backward, dynamic_routing_forward
from capsules_np.capsnet.squash import squash_backward, squash_forward
from capsules_np.capsnet.votes import votes_backward, votes_forward


def operation_cases(rng: np.random.Generator) -> dict[str, Case]:
    length = case_maker(length_forward, length_backward, reference.length)
    squash = case_maker(squash_forward, squash_backward, reference.squash)
    votes = case_maker(votes_forward, votes_backward, reference.votes)
    dynamic_routing = case_maker(
        dynamic_routing_forward, dynamic_routing_backward, reference.dynamic_routing
    )
    margin_loss = case_maker(margin_loss_forward, margin_loss_backward, reference.margin_loss)
    mask = case_maker(mask_forward, mask_backward, reference.mask)
    reconstruction_loss = case_maker(
        reconstruction_loss_forward, reconstruction_loss_backward, reference.reconstruction_loss
    )

    multi_hot = np.array([[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0]])
    # The votes are of order 1. With short votes the couplings barely change, and a wrong gradient
    # would pass the check.
    u_hat, prior = {"u_hat": 0.6 * rng.standard_normal((2, 5, 3, 4))}, normal(rng, prior=(5, 3))
    return {
        "length": length(normal(rng, v=(2, 3, 4))),
        "squash": squash(normal(rng, s=(2, 3, 4))),
        "votes": votes(normal(rng, u=(2, 5, 6), W=(5, 3, 4, 6))),
        "dynamic_routing, 1 iteration": dynamic_routing(u_hat, iterations=1),
        "dynamic_routing, 3 iterations": dynamic_routing(u_hat, iterations=3),
        "dynamic_routing, 5, with prior": dynamic_routing(u_hat, iterations=5, **prior),
        "margin_loss": margin_loss({"lengths": rng.random((3, 4))}, targets=multi_hot),
        "mask": mask(normal(rng, v=(3, 4, 2)), keep=multi_hot),
        "reconstruction_loss": reconstruction_loss(normal(rng, x_hat=(2, 5)), x=rng.random((2, 5))),
    }


def tiny_capsnet(**changes: Any) -> CapsNet:
    sizes: dict[str, Any] = {
        "image_shape": (7, 9, 2),
        "classes": 3,
        "conv_channels": 3,
        "conv_kernel": 3,
        "primary_types": 2,
        "primary_dim": 4,
        "primary_kernel": 3,
        "class_dim": 5,
        "decoder_hidden": (6, 4),
        # This is large, so that the decoder's gradients are not lost in rounding the margin loss.
        "reconstruction_weight": 0.05,
    }
    return CapsNet(**sizes | changes)


TINY = {"small": tiny_capsnet()}
