"""From a file or a folder to arrays, as they are stored. `find.py` is the place to start."""

from capsules_np.datasets.readers.files import holds_arrays, is_table
from capsules_np.datasets.readers.find import read_source, read_unlabelled
from capsules_np.datasets.readers.idx import read_idx
from capsules_np.datasets.readers.source import Options, Source

__all__ = [
    "Options",
    "Source",
    "holds_arrays",
    "is_table",
    "read_idx",
    "read_source",
    "read_unlabelled",
]
