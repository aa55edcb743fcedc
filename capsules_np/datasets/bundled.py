"""The files that ship with the package."""

from importlib.resources import files
from pathlib import Path


def bundled_folder() -> Path:
    """MNIST, the trained weights and the recorded results. In a checkout, this is data/."""
    return Path(str(files("capsules_np._data")))
