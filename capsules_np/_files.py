"""Reading .npz files without trusting them, and writing files whole or not at all."""

import os
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import IO, BinaryIO

import numpy as np

from capsules_np._arrays import Params
from capsules_np._errors import InputError, PathError

MAX_BYTES = 4 << 30  # the most that one file may unpack to
# A checkpoint may be shared, so it has only its data's name. DATA_PATH, beside it, has the rest.
CHECKPOINT, METRICS, REPORT = "model.npz", "metrics.json", "report.png"
DATA_PATH, LOCK = "data-path.txt", ".training"
RUN_FILES = (CHECKPOINT, METRICS, REPORT, DATA_PATH, LOCK)
RENAME_TRIES, RENAME_PAUSE = 50, 0.1  # seconds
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
        _rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _rename(old: Path, new: Path) -> None:
    """On Windows, a rename fails while a virus scanner or other program has the file open."""
    for _ in range(RENAME_TRIES):
        with suppress(PermissionError):
            old.replace(new)
            return
        time.sleep(RENAME_PAUSE)
    old.replace(new)


def check_replaceable(path: Path, is_ours: Callable[[Path], bool], kind: str) -> None:
    """Refuse to write over a file that holds anything but this `kind` of file of our own."""
    if path.is_dir():
        raise PathError(path, "is a folder; give the name of a file")
    if path.exists() and path.stat().st_size and not is_ours(path):
        raise PathError(
            path, f"exists, and is not {kind}, so it is left as it is; choose another name"
        )
