"""Looking through folders."""

import os
from collections.abc import Iterator
from pathlib import Path

from capsules_np._errors import PathError
from capsules_np._files import RUN_FILES
from capsules_np.datasets.images import SUFFIXES

HIDDEN = (".", "__MACOSX")


def visible(folder: Path) -> list[Path]:
    """Hidden files are left out, and so is what `train` may have written here."""
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith(HIDDEN))
        return [folder / name for name in names if not _left_by_a_run(os.path.join(folder, name))]
    except OSError as error:
        where = error.filename or folder
        raise PathError(where, f"cannot be read ({error.strerror}); check its rights") from error


def _left_by_a_run(path: str) -> bool:
    folder, name = os.path.split(path)
    if name.removesuffix(".partial") in RUN_FILES:
        return name != "report.png" or os.path.exists(os.path.join(folder, "model.npz"))
    inside = os.listdir(path) if os.path.isdir(path) else []
    return bool(inside) and all(_left_by_a_run(os.path.join(path, entry)) for entry in inside)


def subfolders(folder: Path) -> list[Path]:
    return [path for path in visible(folder) if path.is_dir()]


def files_under(folder: Path, depth: int = 8) -> Iterator[Path]:
    """The depth bounds a link that loops."""
    for path in visible(folder):
        yield from files_under(path, depth - 1) if depth and path.is_dir() else [path]


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def image_folders(folder: Path) -> list[Path]:
    """The subfolders that have an image somewhere inside."""
    return [inner for inner in subfolders(folder) if any(map(is_image, files_under(inner)))]
