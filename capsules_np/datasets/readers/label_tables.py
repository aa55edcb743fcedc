"""Image files whose labels are in a table of file names."""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from capsules_np._errors import InputError, PathError, blamed_on
from capsules_np.datasets.readers.files import files_under, image_folders, is_image
from capsules_np.datasets.readers.folders import BATCH, list_folders, split_folders
from capsules_np.datasets.readers.image_files import Labelled, Listing
from capsules_np.datasets.readers.names import parse
from capsules_np.datasets.readers.source import Options, not_used
from capsules_np.datasets.readers.table import (
    INDEX_NAME,
    LABEL_NAMES,
    Columns,
    Row,
    is_number,
    not_utf8,
    read_text,
)

WIDEST = 200  # columns; a wider table holds pixels
Entry = tuple[Path, str, str | None]  # an image file, its label, and its split


class ImageIndex:
    """Finds an image by a name or a path, with or without its suffix, even from another machine."""

    def __init__(self, root: Path, depth: int) -> None:
        self.root, self.images = root, list(filter(is_image, files_under(root, depth)))
        self._files = defaultdict[str, list[Path]](list)
        for file in self.images:
            keys = _endings(str(file.relative_to(root)))
            keys += [key.rpartition(".")[0] for key in keys]
            if file.stem.isdecimal():
                keys.append(file.stem.lstrip("0") or "0")  # spreadsheets drop leading zeros
            if len(numbers := re.findall(r"\d+", file.stem)) > 1:
                keys.append("|".join(numbers))  # input_1_10_3.jpg is also known as 1|10|3
            for key in set(keys):
                self._files[key].append(file)

    def find(self, cell: str) -> list[Path]:
        """Every image that the cell could name."""
        keys = _endings(cell)
        if is_image(Path(keys[-1])):  # the files may have been converted to another format since
            keys += [key.rpartition(".")[0] for key in keys]
        return next((self._files[key] for key in keys if key in self._files), [])

    def split_of(self, path: Path) -> str | None:
        """The split that is named nearest to the end of the path."""
        splits = (parse(part).split for part in reversed(path.relative_to(self.root).parts))
        return next(filter(None, splits), None)


def _endings(path: str) -> list[str]:
    """For a/b/c, these are a/b/c, b/c and c."""
    parts = re.split(r"[/\\]+", unicodedata.normalize("NFC", path.strip()).casefold())
    return ["/".join(parts[k:]) for k in range(len(parts))]


@dataclass(frozen=True)
class LabelTable:
    path: Path
    file_names: list[str]
    others: Columns
    notes: list[str]


def list_tables(
    index: ImageIndex, paths: list[Path], options: Options, notes: list[str]
) -> Listing | None:
    """The images as these tables label them, or None if the tables add nothing to the folders."""
    has_classes = not options.label_column and _has_class_folders(index)
    tables = []
    for path in paths:
        with blamed_on(path):
            if table := _label_table(path, index, options.encoding, has_classes):
                tables.append(table)
    if has_classes:
        return _beside_class_folders(tables, index, options.class_depth, notes)

    splits, label_of, tables_of = defaultdict[str, Labelled](dict), Labelled(), []
    for table in sorted(tables, key=lambda table: index.split_of(table.path) != "train"):
        for file, label, split in _entries(table, index, options.label_column):
            if file not in label_of:
                label_of[file] = splits[split or "train"][file] = label
                tables_of.append((table.path, split or "train"))
            elif label_of[file] != label:
                raise PathError(file, f"has two labels, {label_of[file]} and {label}; keep one")
    order = [split for split in ("train", "test", "validation") if split in splits]
    if not order:
        return None
    notes += [f"{table.path.name}: {line}" for table in tables for line in table.notes]
    notes += not_used(f"the {split} split" for split in order[2:]) + _unlabelled(index, label_of)
    used = dict.fromkeys(path for path, split in tables_of if split in order[:2])
    split_from = " and ".join(str(path.relative_to(index.root)) for path in used)
    return Listing(splits[order[0]], splits[order[1]] if len(order) > 1 else {}, split_from)


def _label_table(
    path: Path, index: ImageIndex, encoding: str | None, has_classes: bool
) -> LabelTable | None:
    """The table, if it names the images. A text file beside them need not be a table at all."""
    try:
        text = read_text(path, encoding)
        if any(len(cells) > WIDEST for _, cells in islice(text.rows(), 5)):
            return None
        rows = list(text.rows())
    except InputError:
        if parse(path.stem).role == "y" and not has_classes:
            raise
        return None
    widths = Counter(len(cells) for _, cells in rows)
    width = max(widths, key=widths.__getitem__, default=0)
    naming = _file_name_columns([row for row in rows if len(row[1]) == width], index)
    if not naming:
        # Garbled names would match no image. A README.txt, though, may be in any encoding.
        may_be_labels = path.suffix.lower() != ".txt" or len(rows) >= len(index.images)
        ascii_names = all(file.name.isascii() for file in index.images)
        if text.garbled and may_be_labels and not ascii_names and not has_classes:
            raise InputError(not_utf8("its file names"))
        return None

    def file_name(cells: list[str]) -> str:
        return "|".join(cells[c].strip() for c in naming)

    def is_data(cells: list[str]) -> bool:
        name = file_name(cells) if len(cells) == width else ""
        return is_image(Path(name)) or is_number(name) or bool(index.find(name))

    first = next(k for k, (_, cells) in enumerate(rows) if is_data(cells))
    above = [cells for _, cells in rows[:first] if len(cells) == width]
    header = [cell.strip("# ") for cell in above[-1]] if above else None
    rows = [row for row in rows[first:] if len(row[1]) == width or not has_classes]
    others = Columns(
        rows, (c for c in range(width) if c not in naming), header, width, text.garbled
    )
    notes = []
    if len(naming) > 1:
        notes.append(f"The images are known by the numbers in columns 1 to {len(naming)}.")
    return LabelTable(path, [file_name(cells) for _, cells in rows], others, notes)


def _file_name_columns(rows: list[Row], index: ImageIndex) -> list[int]:
    """The column that names the images, or the first few that do together, as in Chinese MNIST."""
    width = len(rows[0][1]) if rows else 0

    def evidence(columns: list[int]) -> tuple[bool, bool, bool, int]:
        names = {"|".join(cells[c].strip() for c in columns) for _, cells in rows}
        found = list(filter(index.find, names))
        enough = len(found) > max(1, min(len(rows) - 1, len(index.images)) / 2)
        with_suffix = any(is_image(Path(name)) for name in found)
        return enough, with_suffix, not INDEX_NAME.fullmatch(rows[0][1][columns[0]]), len(found)

    if width < 2:
        return []
    best = max(([c] for c in range(width)), key=evidence)
    several = [list(range(count)) for count in range(2, min(5, width))]
    return next((columns for columns in [best, *several] if evidence(columns)[0]), [])


def _entries(table: LabelTable, index: ImageIndex, choice: str | None) -> list[Entry]:
    """An entry for each row that has an image, or none if the table has no labels."""
    others, split_column = table.others, table.others.split_column()
    with blamed_on(table.path):
        if not (columns := others.label_columns(choice)):
            return []
        labels = others.labels(columns, table.notes)
    table.notes.append(f"The labels are in column {others.titles(columns)}.")

    entries, absent, split = [], [], index.split_of(table.path)
    for k, (line, name) in enumerate(zip(others.lines, table.file_names, strict=True)):
        if split_column is not None:
            split = parse(others.cells[split_column][k]).split
        files = index.find(name)
        if len(files) > 1:  # prefer those beside the table, of its split, and with that suffix
            files = [f for f in files if table.path.parent in f.parents] or files
            files = [f for f in files if index.split_of(f.parent) == split] or files
            files = [f for f in files if name.endswith(f.name)] or files
        if others.garbled and not name.isascii() and (len(files) != 1 or files[0].name not in name):
            raise PathError(table.path, not_utf8("its file names"))
        if len(files) > 1:
            raise PathError(
                table.path, f"row {line} could mean {files[0]} or {files[1]}; give its folder too"
            )
        if files:
            entries.append((files[0], labels[k], split or index.split_of(files[0].parent)))
        else:
            absent.append(line)
    if absent:
        table.notes.append(
            f"Skipped {len(absent):,} row(s) with no image, such as row {absent[0]}."
        )
    return entries


def _unlabelled(index: ImageIndex, label_of: Labelled) -> list[str]:
    spare = [file for file in index.images if file not in label_of]
    return [f"Skipped {len(spare):,} image(s) that have no label, such as {f}." for f in spare[:1]]


def _has_class_folders(index: ImageIndex) -> bool:
    """Whether the images could be labelled without a table."""
    splits = split_folders(index.root)
    train = next((folder for folder in splits if splits[folder] == "train"), index.root)
    folders = {folder for folder in {f.parent for f in index.images} if train in folder.parents}
    folders = {  # Tiny ImageNet has train/CLASS/images
        f.parent if f.name == "images" and parse(f.parent.parent.name).split else f for f in folders
    }
    names = [parse(folder.name) for folder in folders if not BATCH.search(folder.name)]
    return sum(not name.split and (name.role != "x" or bool(name.rest)) for name in names) > 1


def _beside_class_folders(
    tables: list[LabelTable], index: ImageIndex, depth: int | None, notes: list[str]
) -> Listing | None:
    """The folders are the classes, but a table may label a test split that has no folders."""
    for table in tables:
        if index.split_of(table.path) in ("test", "validation"):
            if listing := _with_test_split(table, index, depth, notes):
                return listing
        elif _disagrees_with_folders(table, index):
            beside = image_folders(table.path.parent)
            if len(beside) == 1 and not parse(beside[0].name).split:  # images/00 may be a batch
                raise InputError(
                    f"could have its classes in its folders or in {table.path.name}, which "
                    "disagree; name the table's column with --label-column, or move the table out"
                )
            notes.append(
                f"The folders are read as the classes, though {table.path.name} disagrees with "
                "them. For its labels, name their column with --label-column."
            )
    return None


def _with_test_split(
    table: LabelTable, index: ImageIndex, depth: int | None, notes: list[str]
) -> Listing | None:
    """As in GTSRB: one column of the table has the names of the training split's folders."""
    if "train" not in split_folders(index.root).values():
        return None
    listing, others = list_folders(index.root, depth, []), table.others
    if listing.test:
        return None
    classes, columns = set(listing.train.values()), []
    if others.garbled and not all(map(str.isascii, classes)):
        raise PathError(table.path, not_utf8("its labels"))
    for c, cells in others.cells.items():
        name = others.header[c].lower() if others.header else "label"
        is_label = name in LABEL_NAMES or "label" in name or "class" in name
        words = set(cells)
        if is_label and len(words & classes) > max(1, len(words) / 2):
            columns.append(c)
    entries = _entries(table, index, str(columns[0] + 1)) if len(columns) == 1 else []
    test = {file: label for file, label, _ in entries if file not in listing.train}
    if not test:
        return None
    notes += [f"{table.path.name}: {line}" for line in table.notes]
    notes += _unlabelled(index, listing.train | test)
    return replace(listing, test=test, split_from=f"the class folders and {table.path.name}")


def _disagrees_with_folders(table: LabelTable, index: ImageIndex) -> bool:
    """True if it says that it has labels, and those and the folders divide the images unalike."""
    header = {name.lower() for name in table.others.header or []}
    if not header & LABEL_NAMES and parse(table.path.stem).role != "y":
        return False
    try:
        entries = _entries(table, index, None)
    except InputError:
        return False
    # The images in each label's commonest folder, and those with each folder's commonest label.
    by_label, by_folder = Counter[object](), Counter[object]()
    for (label, split, folder), n in Counter((y, s, f.parent) for f, y, s in entries).items():
        by_label[label, split] = max(by_label[label, split], n)
        by_folder[folder] = max(by_folder[folder], n)
    return max(by_label.total(), by_folder.total()) < 0.9 * len(entries)
