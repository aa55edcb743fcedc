"""Reading and augmenting images."""

from capsules_np.datasets.augment import random_shift
from capsules_np.datasets.dataset import Dataset, Split
from capsules_np.datasets.load import load_dataset

__all__ = [
    "Dataset",
    "Split",
    "load_dataset",
    "random_shift",
]
