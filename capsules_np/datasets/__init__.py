"""Data sets. They are made in one direction, and in this order:

readers         a file or a folder gives arrays, as they were stored
load            chooses the `preprocessing` for them, and applies it
record          what a checkpoint keeps of that, to treat new images in the same way
augment         changes training images at random
"""

from capsules_np.datasets.augment import random_shift
from capsules_np.datasets.dataset import Dataset
from capsules_np.datasets.load import load_dataset
from capsules_np.datasets.split import Split

__all__ = ["Dataset", "Split", "load_dataset", "random_shift"]
