"""A data set in files of arrays or tables of pixels: one or two files for each split."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np._errors import InputError, blamed_on
from capsules_np._files import DAMAGE, check_claimed_size, read_npz, reading
from capsules_np.datasets.readers.files import (
    IDX_ENDING,
    is_transposed,
    kind_of,
    unpacked_name,
    visible,
)
from capsules_np.datasets.readers.idx import read_idx
from capsules_np.datasets.readers.mat import read_mat
from capsules_np.datasets.readers.named_arrays import Named, named, source_of
from capsules_np.datasets.readers.names import Name, best_of, parse
from capsules_np.datasets.readers.pixel_tables import holds_pixels, read_labels, read_table
from capsules_np.datasets.readers.source import Options, Source, not_used, some


@dataclass(frozen=True)
class DataFile:
    """Two are equal if they are the same data, as an archive and what it unpacked to are."""

    kind: str
    name: Name
    numbers: tuple[str, ...]  # in its name, as in train_2.csv
    path: Path = field(compare=False)
    title: str = field(compare=False)  # its path from the data set's folder
    holds_images: bool = field(compare=False)


def data_file(path: Path, root: Path) -> DataFile:
    kind = kind_of(path) or "table"
    stem = IDX_ENDING.sub("", path.name) if kind == "idx" else unpacked_name(path).stem
    name = parse(stem)
    if not name.split and path.parent != root:
        name = replace(name, split=parse(path.parent.name).split)
    holds_images = name.role != "y" and (kind != "table" or holds_pixels(path))
    numbers = tuple(re.findall(r"\d+", stem.replace("t10k", "")))
    return DataFile(kind, name, numbers, path, path.relative_to(root).as_posix(), holds_images)


def data_files(root: Path) -> list[DataFile]:
    """Those in the folder, in a folder for a split, or in a folder that is named like a file."""
    paths = []
    for path in visible(root):
        if not path.is_dir():
            paths.append(path)
        elif parse(path.name).split or kind_of(path):
            inner = [file for file in visible(path) if kind_of(file) and file.is_file()]
            paths += inner if len(inner) <= 4 else []  # more would be a file for each image
    shortest_first = sorted(filter(kind_of, paths), key=lambda path: len(str(path)))
    distinct = dict.fromkeys(data_file(path, root) for path in shortest_first)
    return sorted(distinct, key=lambda file: file.title)


def read_arrays(path: Path, options: Options, notes: list[str]) -> Params:
    """The arrays in any file but a table. The one array of an .npy or IDX file has the key ""."""
    if kind_of(path) == "idx":
        return {"": read_idx(path)}
    if kind_of(path) == "mat":
        return read_mat(path, options, notes)
    return {"": _read_npy(path)} if path.suffix.lower() == ".npy" else read_npz(path)


def _read_npy(path: Path) -> Array:
    with reading(path) as file:
        check_claimed_size(path, path.stat().st_size)
        if b"'|O'" in file.readline(1000):  # the header's name for the type `object`
            raise InputError("holds pickled objects, which are never loaded; save numbers or words")
        file.seek(0)
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except (*DAMAGE, MemoryError) as error:
            raise InputError(
                f"is not an .npy file, or is truncated or damaged ({error}); save it again"
            ) from error


def read_file_set(
    files: list[DataFile], options: Options, notes: list[str], chosen: DataFile | None = None
) -> Source:
    """`chosen` says which data set is meant, if the files make up several."""
    first = _training_file(files, chosen)
    image_files = [file for file in files if file.holds_images and file.kind == first.kind]
    label_files = [file for file in files if file.name.role == "y"]
    images = {first.name.split or "train": first}
    for split in ("test", "validation") if "train" in images else ():
        if file := _partner(first, image_files, split):
            images[split] = file
    for split in ("train", "test"):
        if split not in images and (file := _partner(first, label_files, split)):
            raise InputError(f"has the labels {file.title}, but not their images; add those")

    found, used = list[Named](), set(images.values())
    for split, file in images.items():
        arrays, label_file = _read(file, options, notes), _partner(file, label_files, split)
        if file.kind == "table" and (found or label_file):
            arrays = [item for item in arrays if item.role == "x" or not _are_ids(item, found)]
        if label_file and arrays and all(item.role != "y" for item in arrays):
            arrays += _read(label_file, options, notes, len(arrays[0].array))
            used.add(label_file)
        found += arrays
    notes += not_used(file.title for file in files if file not in used)
    source = source_of(found, options.label_column, notes)
    return replace(source, transposed=is_transposed(first.path))


def _training_file(files: list[DataFile], chosen: DataFile | None) -> DataFile:
    def rank(file: DataFile) -> tuple[int, ...]:
        other_kind = chosen is not None and file.kind != chosen.kind
        split = ("train", None, "test", "validation").index(file.name.split)
        kind = ("idx", "numpy", "table", "mat").index(file.kind)
        return other_kind, file.kind == "mat", split, kind, file != chosen, bool(file.name.rest)

    files = [file for file in files if not chosen or file.name.rest == chosen.name.rest]
    best = best_of([file for file in files if file.holds_images], rank)
    if not best:
        raise InputError(f"has labels, in {some(f.title for f in files)}, but no images for them")
    if len(best) > 1:
        raise InputError(
            f"holds several data sets; give --data one of {some(file.path for file in best)}. "
            "If they are one, put train or test in their names, and images or labels"
        )
    return best[0]


def _partner(file: DataFile, others: list[DataFile], split: str) -> DataFile | None:
    """Of the others, the one that belongs to this split of the same data set as `file`."""

    def belongs(other: DataFile) -> bool:
        ours, theirs = set(file.name.rest), set(other.name.rest)
        return (other.name.split or "train") == split and (ours <= theirs or theirs <= ours)

    def rank(other: DataFile) -> tuple[bool, ...]:
        names = other.name.rest != file.name.rest, other.name.split != file.name.split
        return *names, other.kind != file.kind, other.numbers != file.numbers

    best = best_of(list(filter(belongs, others)), rank)
    if len(best) > 1:
        raise InputError(f"has {some(f.title for f in best)} for {file.title}; keep one of them")
    return best[0] if best else None


def _read(file: DataFile, options: Options, notes: list[str], images: int = 0) -> list[Named]:
    """The file's arrays. Each takes its split from the file's name, unless it has its own."""
    own_notes, split = list[str](), file.name.split
    with blamed_on(file.path):
        if file.kind != "table":
            arrays = named(read_arrays(file.path, options, own_notes))
        elif file.holds_images:
            arrays = read_table(file.path, options, own_notes, needs_labels=False)
        else:
            arrays = named({"": read_labels(file.path, images, options, own_notes)})
    notes += [f"{file.title}: {line}" for line in own_notes]
    if len(arrays) == 1:
        return [Named(file.title, Name(split, "x" if file.holds_images else "y"), arrays[0].array)]
    where = "" if file.kind == "table" else f" in {file.title}"
    return [
        Named(item.title + where, replace(item.name, split=item.name.split or split), item.array)
        for item in arrays
    ]


def _are_ids(labels: Named, earlier: list[Named]) -> bool:
    """In place of labels, a competition's test table may number its rows, or repeat one value."""
    classes = {label for item in earlier if item.role == "y" for label in item.array.flat}
    values = set(labels.array.flat)
    return len(values) in (1, len(labels.array)) and not values <= classes
