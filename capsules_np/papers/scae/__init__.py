"""Stacked capsule autoencoders and their constellations (Kosiorek et al., 2019).

Here is how each is trained and scored. Both are unsupervised: training sees no label.
"""

import math

from capsules_np._arrays import Array
from capsules_np.datasets.dataset import Dataset
from capsules_np.datasets.split import Split
from capsules_np.papers.clustering import cluster_accuracy, k_means_on_scenes, matched_accuracy
from capsules_np.papers.entry import Entry, Settings
from capsules_np.papers.scae.competing import CompetingCapsuleAutoencoder
from capsules_np.papers.scae.constellation import ConstellationAutoencoder
from capsules_np.papers.scae.model import StackedCapsuleAutoencoder
from capsules_np.papers.scae.scenes import constellation_dataset
from capsules_np.papers.tasks import GeneratedScenes, Unsupervised

RESTARTS = 50  # of k-means: with ten, it often misses the tightest clusters, and loses a digit
MOST_CLUSTERED = 10_000  # images, whose pixels k-means must hold all at once


class GroupingPoints(GeneratedScenes):
    metric = "accuracy on points"

    def generate(self) -> Dataset:
        return constellation_dataset()

    def score(self, predictions: Array, labels: Array) -> float:
        return matched_accuracy(predictions, labels)

    def baseline(self, test: Split) -> tuple[str, float]:
        groups = k_means_on_scenes(test.images, test.labels)
        return "k-means, told the number of objects", matched_accuracy(groups, test.labels)


class Clustering(Unsupervised):
    metric = "clustering accuracy"

    def score(self, predictions: Array, labels: Array) -> float:
        return cluster_accuracy(predictions, labels, restarts=RESTARTS)

    def baseline(self, test: Split) -> tuple[str, float]:
        test = test.take(slice(None, None, math.ceil(len(test) / MOST_CLUSTERED)))
        pixels = test.pixels().reshape(len(test), -1)
        return "k-means on the pixels", cluster_accuracy(pixels, test.labels)


CONSTELLATION = Entry(
    ConstellationAutoencoder,
    Settings(epochs=2, learning_rate=3e-3, shift=0, shard_size=64),
    GroupingPoints(),
    any_shard_size=True,
)
SCAE = Entry(
    StackedCapsuleAutoencoder,
    Settings(epochs=20, learning_rate=2e-3, shift=0, shard_size=64),
    Clustering(),
)
COMPETING_SCAE = Entry(
    CompetingCapsuleAutoencoder,
    Settings(epochs=2, learning_rate=3e-3, shift=0),
    Clustering(),
    bundled=False,
)
