"""The check cases of the ordinary network: each operation, and a tiny whole model."""

import numpy as np

from capsules_np._cases import Case, case_maker, normal
from capsules_np.papers.cnn import reference
from capsules_np.papers.cnn.model import CNN
from capsules_np.papers.cnn.operations import (
    cross_entropy_loss_backward,
    cross_entropy_loss_forward,
    max_pool_backward,
    max_pool_forward,
)


def operation_cases(rng: np.random.Generator) -> dict[str, Case]:
    max_pool = case_maker(max_pool_forward, max_pool_backward, reference.max_pool)
    cross_entropy_loss = case_maker(
        cross_entropy_loss_forward, cross_entropy_loss_backward, reference.cross_entropy_loss
    )
    return {
        "max_pool": max_pool(normal(rng, x=(2, 5, 6, 3))),
        "cross_entropy_loss": cross_entropy_loss(normal(rng, logits=(3, 4)), targets=np.tri(3, 4)),
    }


TINY = {"cnn": CNN((11, 14, 2), 3, channels=(3, 4), kernel=3, hidden=5)}
