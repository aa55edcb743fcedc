"""Listing folders, telling files apart by their names, and opening compressed ones."""

import bz2
import gzip
import lzma
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from capsules_np._errors import InputError, PathError
from capsules_np._files import DAMAGE, RUN_FILES, reading
from capsules_np.datasets.images import SUFFIXES

IDX_ENDING = re.compile(r"(?i)(idx\d[-._](ubyte|int)|[-._]ubyte|\.idx\d?\b).*")
DEEPEST = 8  # folders within folders; without a limit, a link to a parent would never end


def visible(folder: Path) -> list[Path]:
    """The folder's contents in order, without hidden files and what `train` has written there."""
    try:
        names = sorted(os.listdir(folder))
        paths = (folder / name for name in names if not name.startswith((".", "__MACOSX")))
        return [path for path in paths if not _left_by_a_run(path)]
    except OSError as error:
        where = error.filename or folder
        raise PathError(where, f"cannot be read ({error.strerror}); check its rights") from error


def _left_by_a_run(path: Path) -> bool:
    if path.name.removesuffix(".partial") in RUN_FILES:
        return path.name != "report.png" or path.with_name("model.npz").exists()
    inside = os.listdir(path) if path.is_dir() else []
    return bool(inside) and all(_left_by_a_run(path / name) for name in inside)


def subfolders(folder: Path) -> list[Path]:
    return [path for path in visible(folder) if path.is_dir()]


def files_under(folder: Path, depth: int = DEEPEST) -> Iterator[Path]:
    for path in visible(folder):
        yield from files_under(path, depth - 1) if depth and path.is_dir() else [path]


def image_folders(folder: Path) -> list[Path]:
    """The subfolders that have an image somewhere inside."""
    return [inner for inner in subfolders(folder) if any(map(is_image, files_under(inner)))]


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def kind_of(path: Path) -> str | None:
    """One of "numpy", "mat", "table" and "idx", if its name is that of a file of data."""
    if kind := {".npy": "numpy", ".npz": "numpy", ".mat": "mat"}.get(path.suffix.lower()):
        return kind
    if unpacked_name(path).suffix.lower() in (".csv", ".tsv", ".txt"):
        return "table"
    return "idx" if IDX_ENDING.search(path.name) else None


def is_table(path: Path) -> bool:
    return kind_of(path) == "table"


def holds_arrays(path: Path) -> bool:
    return kind_of(path) in ("numpy", "mat", "idx")


def is_transposed(path: Path) -> bool:
    """True for EMNIST's own files and Omniglot's chardata.mat, but not for NumPy copies of them."""
    names = r"(?i)emnist.(balanced|byclass|bymerge|digits|letters|mnist)|chardata\.mat"
    return kind_of(path) != "numpy" and bool(re.match(names, path.name))


def _open_zip(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if len(names) != 1:
        raise PathError(file.name, f"is an archive of {len(names):,} files; unpack it")
    return archive.open(names[0])


OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


def unpacked_name(path: Path) -> Path:
    return Path(path.stem if path.suffix.lower() in OPENERS else path.name)


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed as its suffix says."""
    suffix = path.suffix.lower()
    with reading(path) as file:
        if suffix not in OPENERS:
            yield file
            return
        try:
            yield OPENERS[suffix](file)
        except InputError:
            raise
        except (*DAMAGE, lzma.LZMAError) as error:
            raise PathError(
                path,
                f"is not a {suffix} file, or is truncated or damaged ({error}); if it is already "
                f"unpacked, take {suffix} off its name, and otherwise fetch it again",
            ) from error


def unpacks_to_over(path: Path, limit: int) -> bool:
    """Whether the file is larger than `limit` once unpacked. None of it is kept in memory."""
    with unpacked(path) as stream:
        if path.stat().st_size > limit:
            return True
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                return archive.getinfo(stream.name).file_size > limit
        # The other formats declare no size that can be relied on. Seeking stops at their end.
        return path.suffix.lower() in OPENERS and stream.seek(limit + 1) > limit
