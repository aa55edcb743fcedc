"""The check cases of the capsule autoencoders: each operation, and a tiny whole model."""

from typing import Any

import numpy as np

from capsules_np._cases import Case, Problem, case_maker, noisy_start, normal, uniform
from capsules_np.papers.scae import reference
from capsules_np.papers.scae.competing import CompetingCapsuleAutoencoder
from capsules_np.papers.scae.competing_losses import (
    part_mixture_backward,
    part_mixture_forward,
    sparsity_loss_backward,
    sparsity_loss_forward,
)
from capsules_np.papers.scae.constellation import ConstellationAutoencoder
from capsules_np.papers.scae.matching_loss import matching_loss_backward, matching_loss_forward
from capsules_np.papers.scae.model import StackedCapsuleAutoencoder
from capsules_np.papers.scae.object_losses import (
    object_mixture_backward,
    object_mixture_forward,
    prior_loss_backward,
    prior_loss_forward,
)
from capsules_np.papers.scae.pixel_mixture import pixel_mixture_backward, pixel_mixture_forward
from capsules_np.papers.scae.poses import (
    affine_pose_backward,
    affine_pose_forward,
    object_votes_backward,
    object_votes_forward,
)


def operation_cases(rng: np.random.Generator) -> dict[str, Case]:
    affine_pose = case_maker(affine_pose_forward, affine_pose_backward, reference.affine_pose)
    pixel_mixture = case_maker(
        pixel_mixture_forward, pixel_mixture_backward, reference.pixel_mixture
    )
    object_votes = case_maker(object_votes_forward, object_votes_backward, reference.object_votes)
    part_mixture = case_maker(part_mixture_forward, part_mixture_backward, reference.part_mixture)
    object_mixture = case_maker(
        object_mixture_forward, object_mixture_backward, reference.object_mixture
    )
    prior_loss = case_maker(prior_loss_forward, prior_loss_backward, reference.prior_loss)
    sparsity_loss = case_maker(
        sparsity_loss_forward, sparsity_loss_backward, reference.sparsity_loss
    )
    matching_loss = case_maker(
        matching_loss_forward, matching_loss_backward, reference.matching_loss
    )

    drawn = uniform(rng, T=(2, 3, 4, 5), d=(2, 3))
    parts = normal(rng, x=(2, 5, 4)) | uniform(rng, d=(2, 5))
    scene = normal(rng, x=(3, 5, 2)) | {"present": np.tri(3, 5, 2)}
    return {
        "affine_pose": affine_pose(normal(rng, z=(2, 4, 6))),
        "pixel_mixture": pixel_mixture(drawn, **uniform(rng, x=(2, 4, 5))),
        "object_votes": object_votes(normal(rng, OV=(5, 4, 2, 3), OP=(4, 6, 2, 3))),
        "object_votes, for points": object_votes(normal(rng, OV=(5, 4, 2, 3), OP=(4, 6, 2, 1))),
        "part_mixture": part_mixture(parts | normal(rng, V=(2, 3, 5, 4), z=(2, 3, 5)), sigma=0.8),
        "object_mixture": object_mixture(
            uniform(rng, x=(2, 5, 4), d=(2, 5), V=(2, 3, 5, 4), a=(2, 3), sigma=(3, 5))
        ),
        "prior_loss": prior_loss(uniform(rng, a=(3, 4)), rho=0.3),
        "sparsity_loss": sparsity_loss(uniform(rng, a=(3, 4))),
        "matching_loss": matching_loss(normal(rng, V=(3, 5, 2), z=(3, 5)), **scene),
        "matching_loss, all or none": matching_loss(
            normal(rng, V=(3, 5, 2), z=(3, 5)), **scene, owner=np.array([0, 0, 1, 1, 2])
        ),
    }


_STACKED: dict[str, Any] = {
    "parts": 3,
    "template_size": 3,
    "hidden": 4,
    "objects": 2,
    "width": 4,
    "noise": 1,
    "pose_sigma": 0.55,
    # Larger than in training, or the objects' gradients would be lost in rounding.
    "object_weight": 1,
    "sparsity_weight": 0.05,
    "objects_from": 0,
}
TINY = {
    "constellation": ConstellationAutoencoder(corners=(3, 2), width=4, blocks=1, heads=2),
    "scae": StackedCapsuleAutoencoder((4, 5, 1), **_STACKED, redraw_every=2),
    "competing-scae": CompetingCapsuleAutoencoder((4, 5, 1), **_STACKED),
}


def problem(model: Any, rng: np.random.Generator) -> Problem:
    # A Set Transformer starts with small weights, whose gradients would be lost in rounding.
    start = noisy_start(model, rng, 0.4)
    if isinstance(model, ConstellationAutoencoder):
        points = sum(model.corners)
        x = np.dstack([rng.standard_normal((2, points, 2)), np.tri(2, points, points - 2)])
    else:
        x = rng.random((2, *model.image_shape))
    return *start, x, np.empty((2, 0))
