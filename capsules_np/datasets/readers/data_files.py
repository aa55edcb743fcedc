"""The files of arrays and of tables that a folder holds."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from capsules_np._errors import InputError
from capsules_np.datasets.images import SUFFIXES
from capsules_np.datasets.readers.idx import IDX_ENDING
from capsules_np.datasets.readers.names import Name, parse
from capsules_np.datasets.readers.table_text import FEWEST_PIXELS, TABLE_SUFFIXES
from capsules_np.datasets.readers.tree import visible
from capsules_np.datasets.readers.unpacking import bare_name, unpacked


@dataclass(frozen=True)
class DataFile:
    path: Path
    title: str  # its path from the folder
    kind: str  # "idx", "arrays" or "table"
    name: Name
    numbers: tuple[str, ...]  # in its name, as in train_2.csv
    holds_images: bool


def kind_of(path: Path) -> str | None:
    if path.suffix.lower() in (".npy", ".npz"):
        return "arrays"
    if bare_name(path).suffix.lower() in TABLE_SUFFIXES:
        return "table"
    return "idx" if IDX_ENDING.search(path.name) else None


def is_emnist(path: Path) -> bool:
    """Its own files are stored transposed. Pictures and arrays made from them may be either way."""
    if kind_of(path) == "idx":
        return any(part.lower().startswith("emnist") for part in path.absolute().parts[-2:])
    subsets = "balanced|byclass|bymerge|digits|letters|mnist"
    return kind_of(path) == "table" and bool(re.match(f"(?i)emnist.({subsets})", path.name))


def data_file(path: Path, root: Path) -> DataFile:
    kind = kind_of(path) or "table"
    stem = IDX_ENDING.sub("", path.name) if kind == "idx" else bare_name(path).stem
    name = parse(stem)
    if not name.split and path.parent != root:
        name = replace(name, split=parse(path.parent.name).split)
    images = _is_wide(path) and name.role != "y" if kind == "table" else name.role != "y"
    numbers = tuple(re.findall(r"\d+", stem.replace("t10k", "")))
    return DataFile(path, path.relative_to(root).as_posix(), kind, name, numbers, images)


def data_files(root: Path) -> list[DataFile]:
    """Those in the folder, in a folder for a split, or in a folder of their own name."""
    paths = []
    for path in visible(root):
        if not path.is_dir():
            paths.append(path)
        elif parse(path.name).split or kind_of(path):
            inner = [file for file in visible(path) if kind_of(file) and file.is_file()]
            paths += inner if len(inner) <= 4 else []  # more are a file for each image
    # An archive and what it unpacked to are one file. The shortest path is the plainest.
    distinct: dict[object, DataFile] = {}
    for path in sorted(filter(kind_of, paths), key=lambda path: len(str(path))):
        file = data_file(path, root)
        distinct.setdefault((file.kind, file.name, file.numbers), file)
    return sorted(distinct.values(), key=lambda file: file.title)


def _is_wide(table: Path) -> bool:
    """Whether its first lines look like rows of pixels."""
    try:
        with unpacked(table) as stream:
            head = stream.read(1 << 18).replace(b"\0", b"").lower()
    except InputError:
        return True  # reading it will say what is wrong
    numbers, lines = len(re.findall(rb"[,;\t \"][-.]?\d", head)), len(head.splitlines())
    names_files = any(head.count(suffix.encode()) > lines / 2 for suffix in SUFFIXES)
    return numbers > FEWEST_PIXELS * max(1, lines / 2) and (
        not names_files or numbers > 200 * lines
    )
