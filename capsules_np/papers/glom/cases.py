"""The check cases of GLOM: each operation, and a tiny whole model."""

import numpy as np

from capsules_np._cases import Case, Problem, case_maker, noisy_start, uniform
from capsules_np.papers.glom import reference
from capsules_np.papers.glom.losses import (
    change_loss_backward,
    change_loss_forward,
    island_loss_backward,
    island_loss_forward,
)
from capsules_np.papers.glom.model import Glom


def operation_cases(rng: np.random.Generator) -> dict[str, Case]:
    island_loss = case_maker(island_loss_forward, island_loss_backward, reference.island_loss)
    change_loss = case_maker(change_loss_forward, change_loss_backward, reference.change_loss)
    return {
        "island_loss": island_loss(uniform(rng, L=(2, 5, 3)), same=rng.random((2, 5, 5)) < 0.4),
        "change_loss": change_loss(uniform(rng, L=(4, 2, 3, 5, 6))),
    }


TINY = {"glom": Glom(width=4, hidden=6, iterations=2, reach=2, longest=2, change_weight=0.5)}


def problem(model: Glom, rng: np.random.Generator) -> Problem:
    return *noisy_start(model, rng), rng.standard_normal((2, 7, 5)), rng.random((2, 2, 7, 7)) < 0.4
