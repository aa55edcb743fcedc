"""Reading .npz files without trusting them, and writing files whole or not at all."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, BinaryIO

import numpy as np

from capsules_np._arrays import Params
from capsules_np._errors import InputError, PathError

MAX_BYTES = 4 << 30  # the most that one file may unpack to
RUN_FILES = ("model.npz", "metrics.json", "report.png", ".training")
DAMAGE = (zipfile.BadZipFile, zlib.error, TokenError, EOFError, ValueError, RuntimeError, OSError)


def check_claimed_size(path: Path, size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise PathError(
            path,
            f"claims to hold {size / 2**30:,.1f} GB, over the limit of "
            f"{limit >> 30} GB; if it is not damaged, use a part of it",
        )


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise PathError(path, f"cannot be read ({error.strerror}); check the path") from error
    with file:
        yield file


def _holds_objects(stream: IO[bytes]) -> bool:
    npy = np.lib.format
    short = npy.read_magic(stream) == (1, 0)
    return (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(stream)[2].hasobject


def read_npz(path: Path) -> Params:
    """Every array in the file. Nothing is ever unpickled."""
    arrays = {}
    with reading(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = [m for m in archive.infolist() if m.filename.endswith(".npy")]
                check_claimed_size(path, sum(member.file_size for member in members))
                for member in members:
                    with archive.open(member) as stream:
                        if _holds_objects(stream):
                            raise PathError(
                                path,
                                "holds pickled objects, which are never loaded; "
                                "save arrays of numbers or strings instead",
                            )
                        stream.seek(0)
                        array = np.lib.format.read_array(stream, allow_pickle=False)
                    arrays[member.filename.removesuffix(".npy")] = array
        except InputError:
            raise
        except (*DAMAGE, MemoryError) as error:
            raise PathError(
                path,
                f"is not an .npz file, or is truncated or damaged ({error}); "
                "check the path, or fetch the file again",
            ) from error
    return arrays


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename: a crash leaves the old file or the new one, never half."""
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
