"""The IDX files that MNIST and its relatives come in."""

import math
import struct
from pathlib import Path

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import PathError
from capsules_np._files import check_claimed_size
from capsules_np.datasets.readers.files import unpacked

DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


def read_idx(path: Path) -> Array:
    """Two zero bytes, a type, the number of axes, their sizes, then the values."""
    with unpacked(path) as stream:
        try:
            zeros, code, axes = struct.unpack(">HBB", stream.read(4))
            if zeros or code not in DTYPES or not 1 <= axes <= 4:
                raise PathError(
                    path,
                    "is not an IDX file; if it is compressed, add .gz or the like to its name, "
                    "and otherwise replace it with the original",
                )
            shape = struct.unpack(f">{axes}I", stream.read(4 * axes))
        except struct.error as error:
            raise PathError(path, "is truncated, within its header; fetch it again") from error
        size = math.prod(shape) * np.dtype(DTYPES[code]).itemsize
        check_claimed_size(path, size)
        values = stream.read(size + 1)
    if len(values) != size:
        problem = "is truncated" if len(values) < size else "is longer than its header says"
        raise PathError(path, f"{problem}, for an array of shape {shape}; fetch it again")
    return np.frombuffer(values, DTYPES[code]).reshape(shape)
