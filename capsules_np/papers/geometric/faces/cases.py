"""The check cases of the face network: each operation, and a tiny whole model."""

import numpy as np

from capsules_np._cases import Case, Problem, case_maker, noisy_start, normal, uniform
from capsules_np.papers.geometric.faces import reference
from capsules_np.papers.geometric.faces.model import FaceCapsNet
from capsules_np.papers.geometric.faces.presence import (
    whole_presence_backward,
    whole_presence_forward,
)
from capsules_np.papers.geometric.faces.scenes import scenes
from capsules_np.papers.geometric.faces.upper_votes import (
    roles_of,
    upper_votes_backward,
    upper_votes_forward,
)


def operation_cases(rng: np.random.Generator) -> dict[str, Case]:
    upper_votes = case_maker(upper_votes_forward, upper_votes_backward, reference.upper_votes)
    presence = case_maker(whole_presence_forward, whole_presence_backward, reference.whole_presence)
    role = roles_of(np.array([[0, 1, 0, 4], [3, 2, -1, 0]]))
    near = normal(rng, V=(2, 6, 5, 4), P=(2, 5, 4))
    V, P = (np.array([0.5, -1, 0.9, 1.2]) + 0.3 * x for x in near.values())
    c, inside = uniform(rng, c=(2, 6, 5))["c"] / 5, rng.random((2, 3, 5)) < 0.6
    return {
        "upper_votes": upper_votes(normal(rng, W=(6, 3, 5), M=(2, 4, 4)), role=role),
        "whole_presence": presence(
            {"V": V, "c": c, "P": P}, inside=inside, N=np.arange(2, 7), penalty=1.5
        ),
    }


# A wide kernel and large weights, so that the upper layer's share of each gradient is not lost.
TINY = {"faces": FaceCapsNet((2,), 2, 3, lam=0.05, whole_weight=2.0, whole_pose_weight=0.5)}


def problem(model: FaceCapsNet, rng: np.random.Generator) -> Problem:
    both = scenes(("face", "house"), 2, rng)
    return *noisy_start(model, rng), both.images.astype(float), both.labels[:, 0].astype(float)
