"""A toy GLOM (Hinton, 2021): how it is trained and scored."""

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.dataset import Split
from capsules_np.papers.clustering import k_means, matched_accuracy
from capsules_np.papers.entry import Entry, Settings, Task
from capsules_np.papers.glom.model import Glom
from capsules_np.papers.glom.worms import WORMS, together, worm_dataset


def islands(embeddings: Array) -> Array:
    """Split each scene's cells into as many groups as it has worms, by their embeddings."""
    return k_means(embeddings, WORMS, np.random.default_rng(0))


def island_accuracy(embeddings: Array, worm: Array) -> float:
    return matched_accuracy(islands(embeddings), worm)


def _on_places(test: Split) -> float:
    return island_accuracy(test.images[..., :2], test.labels)


GLOM = Entry(
    Glom,
    Settings(epochs=4, batch_size=32, learning_rate=8e-3, shift=0),
    Task(
        "accuracy on cells",
        island_accuracy,
        lambda x, worm, rng: together(x, worm),
        worm_dataset,
        baseline=("k-means on their places", _on_places),
    ),
    sizes={"longest": 3, "change_weight": 3.0},
)
