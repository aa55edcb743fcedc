"""The face of lesson 1, learned: edges make eyes, noses and mouths, and those make faces.

`drawings` and `scenes` make the data. Then read `upper_votes`, `presence`, `wholes` and `model`.
`training_view` finds the parts in training, and `found_parts` finds them on a page.
"""

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.dataset import Dataset
from capsules_np.papers.entry import Entry, Settings
from capsules_np.papers.geometric.faces.model import FaceCapsNet
from capsules_np.papers.geometric.faces.scenes import face_dataset
from capsules_np.papers.geometric.poses import pose_distance_forward
from capsules_np.papers.tasks import GeneratedScenes

NEAR = 0.25**2  # a pose distance: a quarter of the radius, or 14 degrees, or 28% in size


def matches(found: Array, truth: Array) -> Array:
    """Which wholes that were found (f, 5 or more) are which true ones (t, 5), as (f, t)."""
    found, truth = found[found[:, 0] >= 0], truth[truth[:, 0] >= 0]
    D, _ = pose_distance_forward(*np.broadcast_arrays(found[:, None, 1:5], truth[:, 1:5]))
    return np.asarray((D < NEAR) & (found[:, :1] == truth[:, 0]))


def read_right(found: Array, truth: Array) -> bool:
    """Whether every whole of a scene was found once, in its pose, and nothing else was."""
    same = matches(found, truth)
    return bool((same.sum(axis=0) == 1).all() and same.any(axis=1).all())


class FindingWholes(GeneratedScenes):
    metric = "accuracy on scenes"

    def generate(self) -> Dataset:
        return face_dataset()

    def targets(self, x: Array, labels: Array, classes: int, rng: np.random.Generator) -> Array:
        return labels[:, 0]

    def score(self, predictions: Array, labels: Array) -> float:
        return float(
            np.mean([read_right(*scene) for scene in zip(predictions, labels, strict=True)])
        )


FACES = Entry(
    FaceCapsNet,
    Settings(epochs=40, batch_size=16, learning_rate=6e-3, shift=0, validation=False),
    FindingWholes(),
)
