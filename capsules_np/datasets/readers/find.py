"""Which reader suits a path. Start here."""

from dataclasses import replace
from pathlib import Path

from capsules_np._errors import InputError, PathError, blamed_on
from capsules_np._files import read_npz, reading
from capsules_np.datasets.readers.data_files import (
    data_file,
    data_files,
    is_emnist,
    kind_of,
)
from capsules_np.datasets.readers.file_sets import read_file_set
from capsules_np.datasets.readers.folders import list_folders, split_folders
from capsules_np.datasets.readers.image_files import read_listing
from capsules_np.datasets.readers.image_index import ImageIndex
from capsules_np.datasets.readers.label_tables import file_table, list_tables
from capsules_np.datasets.readers.named_arrays import named, source_of
from capsules_np.datasets.readers.source import NoLabelsError, Options, Source, not_used, some
from capsules_np.datasets.readers.table import read_table
from capsules_np.datasets.readers.tree import (
    files_under,
    image_folders,
    is_image,
    subfolders,
    visible,
)
from capsules_np.datasets.readers.unpacking import PACKED, ZIP

PICKLE = "is a pickle, which is never loaded; save its images and labels with numpy.savez"
OTHER_FORMATS = {
    **dict.fromkeys((".pkl", ".pickle", ".p", ".pt", ".pth", ".meta"), PICKLE),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "is a spreadsheet; save it as CSV"),
    **dict.fromkeys(
        (".mat", ".h5", ".hdf5", ".parquet", ".arrow"),
        "is in a format that is not read; save its images and labels with numpy.savez",
    ),
}
DEEPEST = 6  # wrapping folders; it bounds a link that loops


def read_source(path: Path, options: Options) -> Source:
    if not path.is_dir():
        return _read_file(path, options)
    return _read_folder(path, options, [])


def _read_file(path: Path, options: Options) -> Source:
    with reading(path) as stream:
        zipped = stream.read(4) == ZIP
    if problem := OTHER_FORMATS.get(path.suffix.lower()):
        raise InputError(problem)
    if is_image(path):
        raise InputError(
            "is one image; give --data a folder, or read it with `capsules-np predict`"
        )
    file, notes = data_file(path, path.parent), list[str]()
    if path.suffix.lower() == ".npz" or (zipped and not path.suffix):
        if len(arrays := read_npz(path)) != 1:
            return source_of(named(arrays), options.label_column, notes)
    elif file.kind == "table":
        if not file.holds_images and (source := _by_tables(path.parent, [path], options, notes, 3)):
            return source
        try:
            source = source_of(read_table(path, options, notes, alone=True), None, notes)
            return replace(source, transposed=is_emnist(path))
        except NoLabelsError:
            beside = (other.name for other in data_files(path.parent))
            if not any(name.role == "y" and name.split == file.name.split for name in beside):
                raise
    # It is only a part of a data set, whose other files are beside it.
    twins = (file.kind, file.name, file.numbers)
    others = [f for f in data_files(path.parent) if (f.kind, f.name, f.numbers) != twins]
    return read_file_set([file, *others], options, [], file)


def _read_folder(root: Path, options: Options, notes: list[str], depth: int = DEEPEST) -> Source:
    files, folders, splits = data_files(root), image_folders(root), split_folders(root)
    if any(file.kind == "idx" for file in files):
        return read_file_set(files, options, notes)
    if source := _by_tables(root, _tables_near(root), options, notes):
        return source
    has_classes = any(map(image_folders, splits)) if splits else len(folders) > 1
    if any(file.holds_images for file in files) and not has_classes:
        return read_file_set(files, options, notes)
    if depth and (inner := _inner_set(root, bool(splits))):
        notes += not_used(path.name for path in visible(root) if path != inner)
        with blamed_on(inner):
            return _read_folder(inner, options, notes, depth - 1)
    if folders or any(map(is_image, visible(root))):
        return read_listing(root, list_folders(root, notes), options, notes)
    raise _nothing_in(root)


def _tables_near(root: Path) -> list[Path]:
    """A competition's sample_submission.csv has made-up labels."""
    inner = [[p for p in visible(folder) if kind_of(p) == "table"] for folder in subfolders(root)]
    paths = visible(root) + [path for few in inner if len(few) <= 4 for path in few]
    tables = [path for path in paths if kind_of(path) == "table" and path.is_file()]
    return [path for path in tables if "submission" not in path.name.lower()]


def _by_tables(
    root: Path, paths: list[Path], options: Options, notes: list[str], depth: int = 8
) -> Source | None:
    if not paths or not (index := ImageIndex(root, depth)).images:
        return None
    tables = [table for path in paths if (table := file_table(path, index, options))]
    listing = list_tables(root, tables, index, options, notes) if tables else None
    return read_listing(root, listing, options, notes) if listing else None


def _inner_set(root: Path, has_splits: bool) -> Path | None:
    """The folder that this one merely wraps."""
    holders = [
        f for f in subfolders(root) if any(is_image(p) or _is_data(p) for p in files_under(f))
    ]
    if len(holders) == 1:
        only = holders[0]
        is_class = any(map(is_image, visible(only))) and not any(map(_is_data, visible(only)))
        return None if is_class and not image_folders(only) else only
    if has_splits or not (sets := [folder for folder in holders if _is_a_set(folder)]):
        return None
    if len(sets) == 1 and len(holders) == 2:
        return sets[0]
    raise InputError(f"holds more than one data set; give --data one, such as {some(sets)}")


def _is_data(path: Path) -> bool:
    return bool(kind_of(path)) and path.is_file() and data_file(path, path.parent).holds_images


def _is_a_set(folder: Path, depth: int = DEEPEST) -> bool:
    """True if it has splits of its own, as no folder of one class has."""
    if any(map(is_image, visible(folder))):
        return False
    inner = subfolders(folder)
    return (
        any(
            file.holds_images and (file.name.split or file.name.role) for file in data_files(folder)
        )
        or any(len(image_folders(split)) > 1 for split in split_folders(folder))
        or (depth > 0 and 0 < len(inner) <= 2 and any(_is_a_set(f, depth - 1) for f in inner))
    )


def _nothing_in(root: Path) -> InputError:
    for path in files_under(root, 3):
        if problem := OTHER_FORMATS.get(path.suffix.lower()):
            return PathError(path, problem)
        if path.suffix.lower() in (*PACKED, ".tar", ".tgz", ".7z", ".rar") and not kind_of(path):
            return PathError(path, "is an archive; unpack it")
    return InputError(
        "holds no data set; it needs a folder of images for each class, images with a table of "
        "their labels, tables of pixels, or .npz, .npy or IDX files"
    )
