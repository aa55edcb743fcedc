"""Stacked capsule autoencoders and their constellations (Kosiorek et al., 2019).

Here is how each is trained and scored. Both are unsupervised: training sees no label.
"""

from functools import partial

from capsules_np.datasets.dataset import Split
from capsules_np.papers.clustering import cluster_accuracy, k_means_on_scenes, matched_accuracy
from capsules_np.papers.entry import Entry, Settings, Task, no_targets
from capsules_np.papers.scae.constellation import ConstellationAutoencoder
from capsules_np.papers.scae.model import StackedCapsuleAutoencoder
from capsules_np.papers.scae.scenes import constellation_dataset

RESTARTS = 50  # of k-means: with ten, it often misses the tightest clusters, and loses a digit
MOST_CLUSTERED = 10_000  # images, whose pixels k-means must hold all at once


def _on_points(test: Split) -> float:
    return matched_accuracy(k_means_on_scenes(test.images, test.labels), test.labels)


def _on_pixels(test: Split) -> float:
    test = test.take(slice(None, None, -(-len(test) // MOST_CLUSTERED)))
    return cluster_accuracy(test.pixels().reshape(len(test), -1), test.labels)


CONSTELLATION = Entry(
    ConstellationAutoencoder,
    Settings(epochs=2, learning_rate=3e-3, shift=0, shard_size=64),
    Task(
        "accuracy on points",
        matched_accuracy,
        no_targets,
        constellation_dataset,
        baseline=("k-means, told the number of objects", _on_points),
    ),
    sizes={"all_or_none": True},
)
SCAE = Entry(
    StackedCapsuleAutoencoder,
    Settings(epochs=20, learning_rate=2e-3, shift=0, shard_size=64),
    Task(
        "clustering accuracy",
        partial(cluster_accuracy, restarts=RESTARTS),
        no_targets,
        baseline=("k-means on the pixels", _on_pixels),
    ),
    sizes={
        "parts": 16,
        "objects": 24,
        "width": 64,
        "pose_sigma": 0.3,
        # So small that the objects hardly pull on the parts. Adam gives them full steps anyway.
        "object_weight": 1e-3,
        "sparsity_weight": 1e-3,
        "independent": True,
        "noise": 2.0,
        "redraw_every": 4,
        "objects_from": 0.5,
    },
    idle=("blocks", "heads"),
    fixed_shards=True,
)
