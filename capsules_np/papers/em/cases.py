"""The check cases of matrix capsules: each operation, and a tiny whole model."""

from typing import Any

import numpy as np

from capsules_np._arrays import Params
from capsules_np._cases import Case, case_maker, normal, uniform
from capsules_np.papers.em import reference
from capsules_np.papers.em.capsule_layers import (
    class_capsules_backward,
    class_capsules_forward,
    conv_capsules_backward,
    conv_capsules_forward,
    primary_matrix_capsules_backward,
    primary_matrix_capsules_forward,
)
from capsules_np.papers.em.e_step import e_step_backward, e_step_forward
from capsules_np.papers.em.fast_routing import fast_em_routing_backward, fast_em_routing_forward
from capsules_np.papers.em.m_step import m_step_backward, m_step_forward
from capsules_np.papers.em.model import EMCapsNet
from capsules_np.papers.em.routing import (
    em_routing_backward,
    em_routing_forward,
    pose_votes_backward,
    pose_votes_forward,
)
from capsules_np.papers.em.spread_loss import spread_loss_backward, spread_loss_forward


def operation_cases(rng: np.random.Generator) -> dict[str, Case]:
    pose_votes = case_maker(pose_votes_forward, pose_votes_backward, reference.pose_votes)
    spread_loss = case_maker(spread_loss_forward, spread_loss_backward, reference.spread_loss)
    m_step = case_maker(m_step_forward, m_step_backward, reference.m_step)
    e_step = case_maker(e_step_forward, e_step_backward, reference.e_step)
    em_routing = case_maker(em_routing_forward, em_routing_backward, reference.em_routing)
    fast = case_maker(fast_em_routing_forward, fast_em_routing_backward, reference.em_routing)
    primary_matrix_capsules = case_maker(
        primary_matrix_capsules_forward,
        primary_matrix_capsules_backward,
        reference.primary_matrix_capsules,
    )
    conv_capsules = case_maker(
        conv_capsules_forward, conv_capsules_backward, reference.conv_capsules
    )
    class_capsules = case_maker(
        class_capsules_forward, class_capsules_backward, reference.class_capsules
    )

    def layer(grid: tuple[int, ...], W: tuple[int, ...]) -> Params:
        children = {"M": 0.4 * rng.standard_normal((*grid, 4, 4))} | uniform(rng, a=grid)
        return children | normal(rng, W=(*W, 4, 4), beta_u=W[-1:], beta_a=W[-1:])

    votes, betas = normal(rng, V=(2, 7, 3, 4)), normal(rng, beta_u=(3,), beta_a=(3,))
    children = votes | uniform(rng, a=(2, 7))
    parents = normal(rng, mu=(2, 3, 4)) | uniform(rng, var=(2, 3, 4), z=(2, 3))
    features = normal(rng, x=(1, 3, 4, 5), w=(5, 34), b=(34,))
    # These settings keep the activations from saturating, which would leave no gradient to check.
    unsaturated = {"lambdas": (0.02, 0.04, 0.06), "var_floor": 0.3, "normalise_cost": True}
    return {
        "pose_votes": pose_votes(normal(rng, M=(2, 5, 4, 4), W=(5, 3, 4, 4))),
        "spread_loss": spread_loss(uniform(rng, a=(3, 4)), targets=np.eye(4)[1:], margin=0.3),
        "m_step": m_step(children | uniform(rng, R=(2, 7, 3)) | betas, lam=0.7, cost_scale=0.4),
        "e_step": e_step(votes | parents),
        "em_routing, 1 iteration": em_routing(children | betas, lambdas=(0.3,)),
        "em_routing, 3 iterations": em_routing(children | betas, lambdas=(0.1, 0.2, 0.3)),
        "fast_em_routing": fast(children | betas, lambdas=(0.1, 0.2, 0.3), cost_scale=0.7),
        "primary_matrix_capsules": primary_matrix_capsules(features),
        "conv_capsules": conv_capsules(layer((2, 3, 3, 1), (2, 1, 1, 3)), **unsaturated),
        "conv_capsules, stride 2": conv_capsules(
            layer((1, 5, 3, 2), (3, 2, 2, 2)), stride=2, **unsaturated
        ),
        "class_capsules": class_capsules(layer((2, 1, 3, 2), (2, 5)), **unsaturated),
    }


def tiny_em_capsnet(**changes: Any) -> EMCapsNet:
    sizes: dict[str, Any] = {
        "image_shape": (17, 21, 1),
        "classes": 3,
        "widths": (2, 1, 2, 1),
        # Larger than in training, or the gradients of the β would be lost in rounding.
        "lambda_step": 0.05,
        "class_lambda_step": 0.03,
        "var_floor": 0.05,
    }
    return EMCapsNet(**sizes | changes)


TINY = {"em": tiny_em_capsnet()}
