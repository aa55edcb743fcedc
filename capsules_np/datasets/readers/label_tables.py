"""Images whose labels are in a table of file names."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from capsules_np._errors import InputError, PathError, blamed_on
from capsules_np.datasets.readers.folders import list_folders, split_folders
from capsules_np.datasets.readers.image_files import Labelled, Listing
from capsules_np.datasets.readers.image_index import JOIN, ImageIndex, split_of
from capsules_np.datasets.readers.names import parse
from capsules_np.datasets.readers.source import Options, not_used
from capsules_np.datasets.readers.table_grid import check_width
from capsules_np.datasets.readers.table_labels import (
    LABEL_NAMES,
    Names,
    label_columns,
    labels_of,
    split_column,
    titles,
)
from capsules_np.datasets.readers.table_layout import INDEX_NAME
from capsules_np.datasets.readers.table_text import Row, number, read_table_text
from capsules_np.datasets.readers.tree import image_folders, is_image

WIDEST = 200  # columns; a wider table holds pixels
BATCH = re.compile("(?<![a-zA-Z])(?i:part|batch|chunk|shard|fold|folder|dir)(?![a-z])")
Entry = tuple[Path, str, str | None]  # a file, its label, and its split


@dataclass(frozen=True)
class FileTable:
    path: Path
    names: Names
    rows: list[Row]
    files: int  # the column of file names
    notes: list[str]


def file_table(path: Path, index: ImageIndex, options: Options) -> FileTable | None:
    """The table, if one of its columns names the images, or its first few do together."""
    notes: list[str] = []
    try:
        with blamed_on(path):
            text = read_table_text(path, options.encoding, notes)
            if any(len(cells) > WIDEST for _, cells in islice(text.with_cells_spread().rows(), 5)):
                return None
            rows = list(text.rows())
    except InputError:
        if parse(path.stem).role == "y" and len(image_folders(index.root)) < 2:
            raise
        return None  # a stray file need not be a table at all
    for k in range(1, 5):
        if table := _naming_images(path, _with_a_name_from(rows, k), index, notes):
            notes += [f"The images are known by the numbers in columns 1 to {k}."] * (k > 1)
            return table
    return None


def _with_a_name_from(rows: list[Row], k: int) -> list[Row]:
    """Chinese MNIST has a column for each of the numbers in a file's name."""
    return [(line, [JOIN.join(cells[:k]), *[""] * (k - 1), *cells[k:]]) for line, cells in rows]


def _naming_images(
    path: Path, rows: list[Row], index: ImageIndex, notes: list[str]
) -> FileTable | None:
    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0] if rows else 0
    full = [cells for _, cells in rows if len(cells) == width]

    def evidence(c: int) -> tuple[bool, bool, bool, int]:
        found = {cells[c] for cells in full if index.find(cells[c], path)}
        enough = len(found) > max(1, min(len(full) - 1, len(index.images)) / 2)
        with_suffix = any(is_image(Path(cell.strip())) for cell in found)
        return enough, with_suffix, not INDEX_NAME.fullmatch(full[0][c]), len(found)

    scores = [evidence(c) for c in range(width)]
    if width < 2 or not max(scores)[0]:
        return None
    files = scores.index(max(scores))

    def is_data(cells: list[str]) -> bool:
        cell = cells[files].strip() if files < len(cells) else ""
        named = is_image(Path(cell)) or number(cell) is not None or index.find(cell, path)
        return len(cells) == width and bool(named)

    first = next(k for k, (_, cells) in enumerate(rows) if is_data(cells))
    above = [cells for _, cells in rows[:first] if len(cells) == width]
    names = [cell.strip("# ") for cell in above[-1]] if above else None
    return FileTable(path, names, rows[first:], files, notes)


def list_tables(
    root: Path, tables: list[FileTable], index: ImageIndex, options: Options, notes: list[str]
) -> Listing | None:
    """None if they add nothing to what the folders say."""
    if not options.label_column and _has_class_folders(root, index):
        return _beside_class_folders(root, tables, index, notes)
    entries, sources, said = list[Entry](), [], []
    for table in sorted(tables, key=lambda table: split_of(table.path, root) != "train"):
        with blamed_on(table.path):
            found = _entries(table, index, options.label_column)
        entries += found
        sources += [(table.path.relative_to(root), {split for *_, split in found})] if found else []
        said += [f"{table.path.name}: {line}" for line in table.notes]
    if not entries:
        return None

    label_of, splits = dict[Path, str](), defaultdict[str | None, Labelled](list)
    for file, label, split in entries:
        if file not in label_of:
            splits[split or "train"].append((file, label))
        if label_of.setdefault(file, label) != label:
            raise PathError(file, f"has two labels, {label_of[file]} and {label}; keep one")
    order = [split for split in ("train", "test", "validation") if split in splits]
    notes += said + not_used(f"the {split} split" for split in order[2:])
    notes += _unlabelled(index, label_of)
    test = splits[order[1]] if order[1:] else []
    used = [str(path) for path, parts in sources if parts - set(order[2:])]
    return Listing(splits[order[0]], test, " and ".join(used))


def _beside_class_folders(
    root: Path, tables: list[FileTable], index: ImageIndex, notes: list[str]
) -> Listing | None:
    """The folders are the classes, but a table may label a test split that has no folders."""
    for table in tables:
        if split_of(table.path, root) in ("test", "validation"):
            if listing := _with_test_split(root, table, index, notes):
                return listing
        elif _calls_itself_labels(table) and _disagrees(table, index):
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
    root: Path, table: FileTable, index: ImageIndex, notes: list[str]
) -> Listing | None:
    if "train" not in split_folders(root).values() or (listing := list_folders(root, [])).test:
        return None
    trained, names = dict(listing.train), table.names
    classes, rows = set(trained.values()), table.rows
    columns = [
        c
        for c in range(len(rows[0][1]))
        if not names or re.search("label|class", name := names[c].lower()) or name in LABEL_NAMES
        if len(words := {"".join(cells[c : c + 1]).strip() for _, cells in rows}) > 1
        if words <= classes
    ]
    if len(columns) != 1:
        return None
    with blamed_on(table.path):
        entries = _entries(table, index, str(columns[0] + 1))
    if not (test := [(file, label) for file, label, _ in entries if file not in trained]):
        return None
    notes += [f"{table.path.name}: {line}" for line in table.notes]
    notes += _unlabelled(index, trained | dict(test))
    return replace(listing, test=test, split_from=f"the class folders and {table.path.name}")


def _unlabelled(index: ImageIndex, label_of: dict[Path, str]) -> list[str]:
    spare = [file for file in index.images if file not in label_of]
    return [f"Skipped {len(spare):,} image(s) that have no label, such as {f}." for f in spare[:1]]


def _entries(table: FileTable, index: ImageIndex, choice: str | None) -> list[Entry]:
    rows, names, width = table.rows, table.names, len(table.rows[0][1])
    for line, cells in rows:
        check_width(line, len(cells), width)
    others = [c for c in range(width) if c != table.files]
    split = split_column(rows, others)
    columns = label_columns(rows, names, [c for c in others if c != split], choice)
    if not any(cells[c].strip() for _, cells in rows for c in columns):
        return []
    chosen = [(line, [cells[c] for c in columns]) for line, cells in rows]
    labels = labels_of(chosen, names and [names[c] for c in columns], table.notes)
    table.notes.append(f"The labels are in column {titles(columns, names)}.")

    entries, absent, own_split = [], [], split_of(table.path, index.root)
    for (line, cells), label in zip(rows, labels.tolist(), strict=True):
        part = own_split if split is None else parse(cells[split]).split
        files = index.find(cells[table.files], table.path, part)
        if len(files) > 1:
            raise InputError(f"row {line} could mean {files[0]} or {files[1]}; give its folder too")
        entries += [(file, label, part or split_of(file.parent, index.root)) for file in files]
        absent += [] if files else [line]
    if absent:
        table.notes.append(
            f"Skipped {len(absent):,} row(s) with no image, such as row {absent[0]}."
        )
    return entries


def _calls_itself_labels(table: FileTable) -> bool:
    header = {name.lower() for name in table.names or []}
    return bool(header & LABEL_NAMES) or parse(table.path.stem).role == "y"


def _has_class_folders(root: Path, index: ImageIndex) -> bool:
    """Whether the images could be labelled without a table."""
    train = next((f for f, split in split_folders(root).items() if split == "train"), root)
    folders = {file.parent for file in index.images if train in file.parent.parents}
    folders = {  # Tiny ImageNet has train/CLASS/images
        f.parent if f.name == "images" and parse(f.parent.parent.name).split else f for f in folders
    }
    names = [parse(folder.name) for folder in folders if not BATCH.search(folder.name)]
    return sum(not (n.split or (n.role == "x" and not n.rest)) for n in names) > 1


def _disagrees(table: FileTable, index: ImageIndex) -> bool:
    """False if a label all but fixes the folder, or a folder the label."""
    try:
        entries = _entries(table, index, None)
    except InputError:
        return False
    by_label, by_folder = Counter[object](), Counter[object]()
    for (label, split, folder), n in Counter((y, s, f.parent) for f, y, s in entries).items():
        by_label[label, split] = max(by_label[label, split], n)
        by_folder[folder] = max(by_folder[folder], n)
    return max(by_label.total(), by_folder.total()) < 0.9 * len(entries)
