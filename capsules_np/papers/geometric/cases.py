"""The check cases of the geometric network: each operation, and a tiny whole model."""

import numpy as np

from capsules_np._cases import Case, Problem, case_maker, noisy_start, normal, uniform
from capsules_np.papers.geometric import reference
from capsules_np.papers.geometric.loss import (
    pose_loss_backward,
    pose_loss_forward,
    presence_loss_backward,
    presence_loss_forward,
)
from capsules_np.papers.geometric.model import GeometricCapsNet
from capsules_np.papers.geometric.routing import kernel_routing_backward, kernel_routing_forward
from capsules_np.papers.geometric.votes import rigid_votes_backward, rigid_votes_forward


def operation_cases(rng: np.random.Generator) -> dict[str, Case]:
    rigid_votes = case_maker(rigid_votes_forward, rigid_votes_backward, reference.rigid_votes)
    kernel_routing = case_maker(
        kernel_routing_forward, kernel_routing_backward, reference.kernel_routing
    )
    presence_loss = case_maker(
        presence_loss_forward, presence_loss_backward, reference.presence_loss
    )
    pose_loss = case_maker(pose_loss_forward, pose_loss_backward, reference.pose_loss)

    z, q = rng.standard_normal((2, 5, 2)) @ [1, 1j], np.exp(2j * np.pi * rng.random((2, 5)))
    V = {"V": 0.3 * rng.standard_normal((2, 5, 3, 4))}  # close enough together to agree a little
    a, targets = np.tri(2, 5, 3) / [[4], [5]], np.eye(3)[1:]
    return {
        "rigid_votes": rigid_votes(normal(rng, y=(2, 5, 3, 4)), z=z, q=q),
        "kernel_routing, 1 round": kernel_routing(V, iterations=1),
        "kernel_routing, 3, a part absent": kernel_routing(V, a=a),
        "presence_loss": presence_loss(uniform(rng, presence=(2, 3)), targets=targets),
        "pose_loss": pose_loss(V, a=a, targets=targets, **normal(rng, pose=(2, 4))),
    }


TINY = {"geometric": GeometricCapsNet(3, hidden=(6, 5), patch_size=3, training_parts=7, lam=0.5)}


def problem(model: GeometricCapsNet, rng: np.random.Generator) -> Problem:
    blots = np.kron(rng.random((2, 4, 5, 1)) < 0.5, np.ones((1, 3, 3, 1)))  # noise has no edges
    return *noisy_start(model, rng), blots, np.eye(model.classes)[[0, -1]]
