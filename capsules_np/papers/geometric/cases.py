"""The check cases of the geometric network: each operation, and a tiny whole model."""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from capsules_np._cases import Case, Problem, case_maker, noisy_start, normal, uniform
from capsules_np.papers.geometric import loss, poses, reference, routing, votes
from capsules_np.papers.geometric.model import GeometricCapsNet


def _maker(module: ModuleType, name: str) -> Callable[..., Case]:
    forward, backward = (getattr(module, f"{name}_{way}") for way in ("forward", "backward"))
    return case_maker(forward, backward, getattr(reference, name))


def operation_cases(rng: np.random.Generator) -> dict[str, Case]:
    z, q = rng.standard_normal((2, 5, 2)) @ [1, 1j], np.exp(2j * np.pi * rng.random((2, 5)))
    V = {"V": 0.3 * rng.standard_normal((2, 5, 3, 4))}  # close enough together to agree a little
    a, targets = np.tri(2, 5, 3) / [[4], [5]], np.eye(3)[1:]
    centre = np.array([0.5, -1, 0.9, 1.2])  # a pose of size 1.5
    sized, expected = (
        {"V": centre + V["V"]},
        {"P": centre + 0.3 * rng.standard_normal((2, 5, 3, 4))},
    )
    weights, true = uniform(rng, a=(2, 5), t=(2, 5, 3)), centre + 0.2 * rng.standard_normal((2, 4))
    kernel_routing = _maker(routing, "kernel_routing")
    similarity_routing = _maker(routing, "similarity_routing")
    return {
        "rigid_votes": _maker(votes, "rigid_votes")(normal(rng, y=(2, 5, 3, 4)), z=z, q=q),
        "similarity_votes": _maker(votes, "similarity_votes")(
            normal(rng, y=(2, 6, 3, 5), M=(2, 6, 4))
        ),
        "kernel_routing, 1 round": kernel_routing(V, iterations=1),
        "kernel_routing, 3, a part absent": kernel_routing(V, a=a),
        "similarity_routing, 1 round": similarity_routing(sized | weights, iterations=1),
        "similarity_routing, 3": similarity_routing(sized | weights, epsilon=0.2),
        "pose_distance": _maker(poses, "pose_distance")(sized | expected),
        "mean_pose": _maker(poses, "mean_pose")(sized | uniform(rng, weight=(2, 5, 3))),
        "top_down": _maker(poses, "top_down")(sized | expected, lam=1.5),
        "presence_loss": _maker(loss, "presence_loss")(
            uniform(rng, presence=(2, 3)), targets=targets
        ),
        "pose_loss": _maker(loss, "pose_loss")(V, a=a, targets=targets, **normal(rng, pose=(2, 4))),
        "similarity_loss": _maker(loss, "similarity_loss")(sized, pose=true, a=a, targets=targets),
        "part_loss": _maker(loss, "part_loss")(
            normal(rng, b=(2, 5)), real=np.tri(2, 5, 1), weight=a
        ),
    }


TINY = {
    "geometric": GeometricCapsNet(
        3, hidden=(4,), patch_size=3, training_parts=7, lam=0.5, context=0.6
    )
}


def problem(model: GeometricCapsNet, rng: np.random.Generator) -> Problem:
    blots = np.kron(rng.random((2, 4, 5, 1)) < 0.5, np.ones((1, 3, 3, 1)))  # noise has no edges
    return *noisy_start(model, rng), blots, np.eye(model.classes)[[0, -1]]
