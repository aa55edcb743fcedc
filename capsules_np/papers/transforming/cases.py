"""A tiny transforming auto-encoder to check. It has no operations of its own."""

import numpy as np

from capsules_np._cases import Problem, noisy_start
from capsules_np.papers.transforming.model import TransformingAutoencoder

TINY = {
    "transforming": TransformingAutoencoder(
        (7, 8, 1),
        capsules=3,
        recognition=2,
        generation=4,
        shared=(5, 6),
        ink_weight=0.1,
    )
}


def problem(model: TransformingAutoencoder, rng: np.random.Generator) -> Problem:
    params, state = noisy_start(model, rng)
    params["pose.b"][:, 2] /= 10  # a p near 1 has almost no gradient left to check
    params["patches.w"] += 0.001 * np.sign(params["patches.w"])  # away from the kink of |w|
    return params, state, rng.random((2, *model.image_shape)), np.array([[1, -2], [0, 3]])
