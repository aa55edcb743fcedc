"""A toy GLOM (Hinton, 2021): how it is trained and scored."""

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.dataset import Dataset
from capsules_np.datasets.split import Split
from capsules_np.papers.clustering import k_means, matched_accuracy
from capsules_np.papers.entry import Entry, Settings
from capsules_np.papers.glom.model import Glom
from capsules_np.papers.glom.worms import WORMS, together, worm_dataset
from capsules_np.papers.tasks import GeneratedScenes


def islands(embeddings: Array) -> Array:
    """Split each scene's cells into as many groups as it has worms, by their embeddings."""
    return k_means(embeddings, WORMS, np.random.default_rng(0))


def island_accuracy(embeddings: Array, worm: Array) -> float:
    return matched_accuracy(islands(embeddings), worm)


class GroupingCells(GeneratedScenes):
    metric = "accuracy on cells"

    def generate(self) -> Dataset:
        return worm_dataset()

    def targets(self, x: Array, labels: Array, classes: int, rng: np.random.Generator) -> Array:
        return together(x, labels)

    def score(self, predictions: Array, labels: Array) -> float:
        return island_accuracy(predictions, labels)

    def baseline(self, test: Split) -> tuple[str, float]:
        return "k-means on their positions", island_accuracy(test.images[..., :2], test.labels)


GLOM = Entry(
    Glom,
    Settings(epochs=4, batch_size=32, learning_rate=8e-3, shift=0),
    GroupingCells(),
    any_shard_size=True,
)
