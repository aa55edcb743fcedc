"""The check cases of Efficient-CapsNet: each operation, and a tiny whole model."""

import numpy as np

from capsules_np._cases import Case, case_maker, normal
from capsules_np.papers.attention import reference
from capsules_np.papers.attention.depthwise import (
    depthwise_conv2d_backward,
    depthwise_conv2d_forward,
)
from capsules_np.papers.attention.model import AttentionCapsNet
from capsules_np.papers.attention.routing import (
    attention_routing_backward,
    attention_routing_forward,
    exp_squash_backward,
    exp_squash_forward,
)


def operation_cases(rng: np.random.Generator) -> dict[str, Case]:
    depthwise_conv2d = case_maker(
        depthwise_conv2d_forward, depthwise_conv2d_backward, reference.depthwise_conv2d
    )
    exp_squash = case_maker(exp_squash_forward, exp_squash_backward, reference.exp_squash)
    attention_routing = case_maker(
        attention_routing_forward, attention_routing_backward, reference.attention_routing
    )
    planes = normal(rng, x=(2, 6, 7, 4), w=(3, 2, 4), b=(4,))
    return {
        "depthwise_conv2d": depthwise_conv2d(planes, stride=2, padding=1),
        "exp_squash": exp_squash(normal(rng, s=(2, 3, 4))),
        "attention_routing": attention_routing(normal(rng, u_hat=(2, 5, 3, 4), prior=(5, 3))),
    }


TINY = {
    "attention": AttentionCapsNet(
        image_shape=(13, 11, 1),
        classes=3,
        widths=(2, 3, 2, 8),
        primary_dim=4,
        class_dim=3,
        decoder_hidden=(4, 2),
        reconstruction_weight=0.05,
    )
}
