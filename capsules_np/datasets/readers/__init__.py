"""A reader for each way in which people store a data set."""

from pathlib import Path

import numpy as np

from capsules_np.datasets.readers.data_files import is_emnist, kind_of
from capsules_np.datasets.readers.find import read_source
from capsules_np.datasets.readers.idx import read_idx
from capsules_np.datasets.readers.source import Options, Source
from capsules_np.datasets.readers.table import read_pixels

__all__ = ["Options", "Source", "read_idx", "read_source"]


def is_table(path: Path) -> bool:
    return kind_of(path) == "table"


def holds_arrays(path: Path) -> bool:
    return kind_of(path) in ("arrays", "idx")


def read_unlabelled(path: Path, options: Options) -> Source:
    notes: list[str] = []
    x = read_pixels(path, options, notes)
    return Source(x, np.zeros(len(x), int), notes=tuple(notes), transposed=is_emnist(path))
