"""Which reader suits a path. Start here."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from capsules_np._errors import InputError, PathError, blamed_on
from capsules_np._files import reading
from capsules_np.datasets.readers.file_sets import data_file, data_files, read_arrays, read_file_set
from capsules_np.datasets.readers.files import (
    DEEPEST,
    OPENERS,
    files_under,
    image_folders,
    is_image,
    is_table,
    is_transposed,
    kind_of,
    subfolders,
    visible,
)
from capsules_np.datasets.readers.folders import list_folders, split_folders
from capsules_np.datasets.readers.image_files import read_listing
from capsules_np.datasets.readers.label_tables import ImageIndex, list_tables
from capsules_np.datasets.readers.named_arrays import named, source_of
from capsules_np.datasets.readers.other_formats import refusal_for
from capsules_np.datasets.readers.pixel_tables import read_pixels, read_table
from capsules_np.datasets.readers.source import Options, Source, not_used, some


def read_source(path: Path, options: Options) -> Source:
    """The labelled images in a file or a folder."""
    if options.class_depth is not None and options.class_depth < 1:
        raise InputError(f"--class-depth must be at least 1, not {options.class_depth}")
    with blamed_on(path):
        return _read_folder(path, options, []) if path.is_dir() else _read_file(path, options)


def read_unlabelled(path: Path, options: Options) -> Source:
    """The rows of one table of pixels, in order. Any labels are passed over, and y is zeros."""
    notes: list[str] = []
    with blamed_on(path):
        x, others = read_pixels(path, options, notes)
    if others.cells:
        notes.append(f"Column(s) not used: {others.titles(others.cells)}.")
    return Source(x, np.zeros(len(x), int), notes=tuple(notes), transposed=is_transposed(path))


def _read_file(path: Path, options: Options) -> Source:
    with reading(path):  # a wrong path is the first thing to report
        if problem := refusal_for(path):
            raise InputError(problem)
    if is_image(path):
        raise InputError(
            "is one image; give --data a folder, or read it with `capsules-np predict`"
        )
    file, notes = data_file(path, path.parent), list[str]()
    if path.suffix.lower() in (".npz", ".mat"):
        arrays = read_arrays(path, options, notes)
        if len(arrays) != 1:
            source = source_of(named(arrays), options.label_column, notes)
            return replace(source, transposed=is_transposed(path))
    elif file.kind == "table":
        # It may lie in a large folder, such as the user's home, so images are sought less deep.
        tables = [] if file.holds_images else [path]
        if labelled := _labelled_by_tables(path.parent, tables, options, notes, depth=3):
            return labelled
        found = read_table(path, options, notes, needs_labels=True)
        return replace(source_of(found, None, notes), transposed=is_transposed(path))
    # It is only a part of a data set, whose other files are beside it.
    others = [other for other in data_files(path.parent) if other != file]
    return read_file_set([file, *others], options, [], file)


def _read_folder(root: Path, options: Options, notes: list[str], depth: int = DEEPEST) -> Source:
    files, folders, splits = data_files(root), image_folders(root), split_folders(root)
    if any(file.kind == "idx" for file in files):
        return read_file_set(files, options, notes)
    if source := _labelled_by_tables(root, _tables_near(root), options, notes, DEEPEST):
        return source
    has_classes = any(map(image_folders, splits)) if splits else len(folders) > 1
    # Beside a folder of images, a .mat file holds annotations, as in Stanford Dogs.
    with_images = [f for f in files if f.holds_images and not (f.kind == "mat" and folders)]
    if with_images and not has_classes:
        return read_file_set(files, options, notes)
    if depth and (inner := _wrapped_folder(root, bool(splits))):
        notes += not_used(path.name for path in visible(root) if path != inner)
        with blamed_on(inner):
            return _read_folder(inner, options, notes, depth - 1)
    if folders or any(map(is_image, visible(root))):
        return read_listing(root, list_folders(root, options.class_depth, notes), options, notes)
    _check_formats(root)
    raise InputError(
        "holds no data set; it needs a folder of images for each class, images with a table of "
        "their labels, tables of pixels, or .npz, .npy, .mat or IDX files"
    )


def _tables_near(root: Path) -> list[Path]:
    """Those in the folder or one level down. A sample_submission.csv has made-up labels."""
    paths = visible(root)
    for folder in subfolders(root):
        inner = list(filter(is_table, visible(folder)))
        paths += inner if len(inner) <= 4 else []  # more would be a file for each image
    return [p for p in paths if is_table(p) and p.is_file() and "submission" not in p.name.lower()]


def _labelled_by_tables(
    root: Path, tables: list[Path], options: Options, notes: list[str], depth: int
) -> Source | None:
    if not tables or not (index := ImageIndex(root, depth)).images:
        return None
    listing = list_tables(index, tables, options, notes)
    return read_listing(root, listing, options, notes) if listing else None


def _wrapped_folder(root: Path, has_splits: bool) -> Path | None:
    """The folder within that holds the data set, if `root` merely wraps it."""
    folders = subfolders(root)
    holders = [f for f in folders if any(is_image(p) or _is_data(p) for p in files_under(f))]
    holders = holders or [f for f in folders if "mat" in map(kind_of, files_under(f))]
    if len(holders) == 1:
        inside = visible(holders[0])
        is_class = any(map(is_image, inside)) and not any(map(_is_data, inside))
        return None if is_class and not image_folders(holders[0]) else holders[0]
    data_sets = [] if has_splits else list(filter(_is_data_set, holders))
    if len(data_sets) == 1 and len(holders) == 2:  # the other holds pictures for a README, say
        return data_sets[0]
    if data_sets:
        raise InputError(
            f"holds more than one data set; give --data one, such as {some(data_sets)}"
        )
    return None


def _is_data(path: Path) -> bool:
    is_file = kind_of(path) not in (None, "mat") and path.is_file()
    return is_file and data_file(path, path.parent).holds_images


def _is_data_set(folder: Path, depth: int = DEEPEST) -> bool:
    """True if it has splits or arrays of its own, as the folder of a class does not."""
    if any(map(is_image, visible(folder))):
        return False
    if any(f.holds_images and (f.name.split or f.name.role) for f in data_files(folder)):
        return True
    if any(len(image_folders(split)) > 1 for split in split_folders(folder)):
        return True
    inner = subfolders(folder)
    return depth > 0 and len(inner) <= 2 and any(_is_data_set(f, depth - 1) for f in inner)


def _check_formats(root: Path) -> None:
    """Refuse a folder whose data is in an archive, or in a format that is not read."""
    for path in files_under(root, 3):
        if problem := refusal_for(path):
            raise PathError(path, problem)
        if path.suffix.lower() in (*OPENERS, ".tar", ".tgz", ".7z", ".rar") and not kind_of(path):
            raise PathError(path, "is an archive; unpack it")
