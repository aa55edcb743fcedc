"""MATLAB's .mat files, which affNIST, SVHN and EMNIST come in."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np._errors import InputError
from capsules_np._files import check_claimed_size, reading
from capsules_np.datasets.readers.files import is_transposed
from capsules_np.datasets.readers.names import parse
from capsules_np.datasets.readers.source import Options, some


def read_mat(path: Path, options: Options, notes: list[str]) -> Params:
    """Every variable and every field of a struct, with the images along the first axis."""
    arrays, unreadable = {}, []
    for name, value in _fields(_load(path), None):
        if name in arrays:
            raise InputError(f"has several fields called {name}; save each data set on its own")
        if (array := _plain_array(value)) is None:
            unreadable.append(name)
        else:
            arrays[name] = array
    no_images = all(array.ndim < 2 for array in arrays.values())
    if any(no_images or (parse(name).role and not parse(name).rest) for name in unreadable):
        raise InputError(
            f"keeps {some(unreadable)} in cell arrays, struct arrays or sparse matrices, which are "
            "not read; save the images as one full array, with the labels beside it. For "
            "Omniglot, use its folders of PNG files, with --class-depth 2"
        )
    arrays = {name: _images_first(name, arrays) for name in arrays}

    if "X" in arrays and arrays["X"].shape[1:] == (32, 32, 3) and "y" in arrays:
        y = arrays["y"]
        if 10 in y.flat and np.isin(y, range(1, 11)).all():
            arrays["y"] = y % 10
            notes.append("The label 10 is read as the digit 0, as SVHN means it.")
    # Omniglot's chardata.mat has the alphabet one-hot, and numbers the characters within each.
    for alphabets in ("target", "testtarget"):
        if {alphabets, alphabets + "char"} <= arrays.keys() and options.class_depth != 1:
            pairs = zip(arrays[alphabets].argmax(-1), arrays.pop(alphabets + "char"), strict=True)
            arrays[alphabets] = np.array([f"{a + 1:02}/{int(c):02}" for a, c in pairs])
            notes.append("Each character is a class. For the alphabets, give --class-depth 1.")
    is_flat = any(a.ndim == 2 and parse(name).role == "x" for name, a in arrays.items())
    if is_flat and not is_transposed(path) and "label_int" not in arrays:  # affNIST's are rows
        notes.append("Flat images are read row by row. For MATLAB's own order, give --transpose.")
    return arrays


def _load(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    with reading(path) as file:
        try:
            check_claimed_size(path, path.stat().st_size)
            check_claimed_size(path, _compressed_variables_size(file))
            variables = loadmat(file, simplify_cells=True)
        except InputError:
            raise
        except NotImplementedError:
            raise InputError(
                "is in MATLAB's version 7.3 format, which SciPy does not read; load it in MATLAB "
                "or Octave, and save it again with save('data.mat', '-v7')"
            ) from None
        except Exception as error:  # SciPy's reader raises many kinds
            raise InputError(
                f"is not a .mat file, or is truncated or damaged ({error}); fetch it again"
            ) from error
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _compressed_variables_size(file: IO[bytes]) -> int:
    """What they claim to unpack to, which SciPy cannot tell for a struct without reading it.

    After a header of 128 bytes, each variable starts with a tag of its type and its size.
    Type 15 is compressed, and unpacks to a variable with a tag of its own.
    """
    tag, total = struct.Struct(">II" if file.read(128).endswith(b"MI") else "<II"), 0
    while len(head := file.read(tag.size)) == tag.size:
        (kind, size), start = tag.unpack(head), file.tell()
        if kind == 15:
            total += tag.unpack(zlib.decompressobj().decompress(file.read(1024), tag.size))[1]
        elif kind != 14:  # not a variable, so the file has another format
            break
        file.seek(start + size)
    return total


def _fields(variables: dict[str, Any], split: str | None) -> Iterator[tuple[str, Any]]:
    """Of a struct's name only the split is kept, so dataset.train.images becomes train_images."""
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _fields(value, parse(name).split or split)
        else:
            yield (f"{split}_{name}" if split else name), value


def _plain_array(value: Any) -> Array | None:
    """Numbers or words as an array, and None for anything else."""
    if not isinstance(value, np.ndarray | str | int | float):
        return None
    array = np.atleast_1d(value)
    if array.dtype.kind in "OU" and all(isinstance(item, str) for item in array.flat):
        return np.char.rstrip(array.astype(str))  # MATLAB pads words to one length
    return None if array.dtype.hasobject else array


def _images_first(name: str, arrays: Params) -> Array:
    """MATLAB's users often count images along the last axis. The number of labels shows which."""
    array = arrays[name]
    same_split = {n: a for n, a in arrays.items() if parse(n).split == parse(name).split}
    labels = [a for n, a in same_split.items() if parse(n).role == "y"]
    counts = {max(a.shape) for a in labels or [a for a in same_split.values() if a.ndim == 1]}
    first, last = array.shape[0] in counts, array.shape[-1] in counts
    # These two are known to come last: SVHN's (height, width, colour, image), and affNIST's.
    known = (array.ndim == 4 and array.shape[2] <= 4) or "label_int" in arrays
    if array.ndim > 1 and first and last and not known:
        raise InputError(
            f"has {name} of shape {array.shape}, whose images could run along its first axis or "
            "its last; save it with numpy.savez, with the images along the first"
        )
    return np.moveaxis(array, -1, 0) if last else array
