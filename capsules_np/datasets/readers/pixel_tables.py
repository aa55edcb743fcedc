"""A CSV or TSV file with an image on each row."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import InputError
from capsules_np.datasets.images import SUFFIXES
from capsules_np.datasets.readers.files import unpacked
from capsules_np.datasets.readers.named_arrays import Named
from capsules_np.datasets.readers.names import parse
from capsules_np.datasets.readers.source import Options
from capsules_np.datasets.readers.table import (
    INDEX_NAME,
    Columns,
    Header,
    Row,
    Text,
    check_width,
    is_number,
    named_column,
    number,
    read_text,
)
from capsules_np.datasets.shapes import Shape, by, likely_size, misfit, shape_for, shapes_to_try

FEWEST_PIXELS = 9
TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum")


@dataclass(frozen=True)
class Grid:
    """The rows below the titles and the header."""

    header: Header
    values: Array  # (rows, columns), with NaN for each cell that is no number
    first_is_unique: bool  # no two rows start with the same cell, so that column may be an index


class _Outline(NamedTuple):
    """What is kept of a row besides its numbers. All of its cells would take too much memory."""

    line: int
    size: int
    first: str
    last: str


def holds_pixels(path: Path) -> bool:
    """Whether a table's first lines are long rows of numbers, and not names of image files."""
    try:
        with unpacked(path) as stream:
            head = stream.read(1 << 18).replace(b"\0", b"").lower()  # UTF-16 has the zeros
    except InputError:
        return True  # reading it will say what is wrong
    numbers, lines = len(re.findall(rb"[,;\t \"][-.]?\d", head)), len(head.splitlines())
    if any(head.count(suffix.encode()) > lines / 2 for suffix in SUFFIXES):
        return numbers > 200 * lines
    return numbers > FEWEST_PIXELS * max(1, lines / 2)


def read_table(path: Path, options: Options, notes: list[str], needs_labels: bool) -> list[Named]:
    """Its images and any labels, split by split if a column says which."""
    x, others = read_pixels(path, options, notes)
    labels, split_column = others.label_columns(options.label_column), others.split_column()
    arrays = {"x": x}
    if labels:
        arrays["y"] = np.array(others.labels(labels, notes))
        one_hot = f"s {labels[0] + 1} to {labels[-1] + 1}, one-hot"
        notes.append(f"The labels are in column{one_hot if labels[1:] else f' {labels[0] + 1}'}.")
    elif needs_labels:
        problem = (
            f"has {x.shape[1]} pixels in each row, and no labels; `capsules-np predict` can label "
            "it. If its labels are in another file, give the folder that holds both"
        )
        size = likely_size(x.shape[1] - 1)
        if size and not others.header and (x[:, [0, -1]] != x[0, [0, -1]]).any():
            problem += (
                f". If a column is labels after all, give the size of the other {x.shape[1] - 1} "
                f"pixels with a flag such as --image-size {by(size)}"
            )
        raise InputError(problem)
    if unused := [c for c in others.cells if c not in (*labels, split_column)]:
        notes.append(f"Column(s) not used: {others.titles(unused)}.")
    if split_column is None:
        return [Named(path.name, parse(role), array) for role, array in arrays.items()]
    splits = np.array([parse(cell).split for cell in others.cells[split_column]])
    return [
        Named(f"the {split} rows of {path.name}", parse(f"{role} {split}"), array[splits == split])
        for split in np.unique(splits)
        for role, array in arrays.items()
    ]


def read_labels(path: Path, images: int, options: Options, notes: list[str]) -> Array:
    """A table of labels alone, in the order of that many images."""
    text = read_text(path, options.encoding)
    rows, header = list(text.rows()), None
    if len(rows) == images + 1:
        line, first = rows[0]
        # A header is unlike every label, except that pandas calls a column with no name 0.
        if first[-1] == "0" or all(cells[-1] != first[-1] for _, cells in rows[1:]):
            notes.append(f"Row {line} is read as the header.")
            header, rows = [cell.strip() for cell in first], rows[1:]
    if len(rows) != images:
        raise InputError(f"has {len(rows):,} rows; it needs one for each of {images:,} images")
    width = len(header or rows[-1][1])
    columns = Columns(rows, range(width), header, width, text.garbled)
    labels = columns.label_columns(options.label_column) or [width - 1]
    return np.array(columns.labels(labels, notes))


def read_pixels(path: Path, options: Options, notes: list[str]) -> tuple[Array, Columns]:
    """A flat row of pixels for each image, and the table's other columns."""
    text = read_text(path, options.encoding)
    grid, skipped = _grid(text, notes)
    (count, width), header = grid.values.shape, grid.header
    named = named_column(options.label_column, header, width, text.garbled)
    for shape in shapes_to_try(options.image_size, options.row_shape):
        index = _index_columns(grid, shape, named)
        if pixels := _pixel_columns(grid, shape, index, named, options.label_column):
            break
    else:
        raise misfit(width - index - 1, options.image_size, options.row_shape)
    if header and (in_order := _in_numbered_order(pixels, header)) != pixels:
        notes.append("The pixels are put in the order of the numbers in the header.")
        pixels = in_order

    x = grid.values.take(pixels, axis=1)
    if np.isnan(x.min()):
        row, k = np.argwhere(np.isnan(x))[0]
        line, cells = next(islice(_spread_rows(text), skipped + row, None))
        cell = cells[pixels[k]][:30]
        raise InputError(f"row {line} has {cell!r} where a pixel should be; mend it")
    if x.min() >= 0 and x.max() <= 255 and (x == x.astype(np.uint8)).all():
        x = x.astype(np.uint8)

    others = sorted(set(range(index, width)) - set(pixels))
    if index:
        notes.append(f"The first {index} column(s) only number or name the rows.")
    if header and others and {_pattern(header[c]) for c in others} == {_pattern(header[pixels[0]])}:
        header = None  # the other columns are just numbered on from the pixels, so name no class
    body = islice(_spread_rows(text), skipped, skipped + count)
    rows = ((line, cells[:width]) for line, cells in body)
    return x, Columns(rows, others, header, width, text.garbled)


def _spread_rows(text: Text) -> Iterator[Row]:
    """The rows, with a column for each pixel even if they are all in one cell, as in FER-2013."""

    def parts_of(cell: str) -> list[str]:
        return re.findall(r"[^\s,;\[\]()]+", cell)

    packed = [
        (c, len(parts))
        for _, cells in islice(text.rows(), 10)
        for c, parts in enumerate(map(parts_of, cells))
        if len(parts) >= FEWEST_PIXELS and all(map(is_number, parts[:3] + parts[-3:]))
    ]
    for line, cells in text.rows():
        if packed and packed[0][0] < len(cells):
            c, size = packed[0]
            parts = parts_of(cells[c])
            if 0 < len(parts) < FEWEST_PIXELS and not is_number(parts[0]):  # the column's name
                parts = [f"pixel{k}" for k in range(size)]
            cells[c : c + 1] = parts or [""]
        yield line, cells


def _grid(text: Text, notes: list[str]) -> tuple[Grid, int]:
    """The table's body, and how many rows are above it."""
    rows, numbers = [], bytearray()
    for line, cells in _spread_rows(text):
        rows.append(_Outline(line, len(cells), cells[0].strip(), cells[-1].strip()))
        numbers += _values(cells).tobytes()
    widths = Counter(row.size for row in reversed(rows))
    width = max(widths, key=widths.__getitem__, default=0)
    if width < 4:
        raise InputError(
            "is not a table of images; each row needs a label, and the pixels or the name of an "
            "image file beside the table"
        )
    skipped, header = _titles_and_header(text, width, notes)
    start, rows = sum(row.size for row in rows[:skipped]), rows[skipped:]
    if not rows:
        raise InputError("has no rows of images; it needs a row for each")
    totals = [row for row in rows if TOTAL.fullmatch(row.first)]
    if len(rows) > 1 and totals == rows[-1:]:
        notes.append(f"Row {rows.pop().line} is read as totals, and left out.")
    for row in rows:
        check_width(row.line, row.size, width)
    values = np.frombuffer(numbers, np.float32)[start:][: len(rows) * width].reshape(-1, width)
    if not any(row.last for row in rows):  # each row ends in a delimiter
        values, width = values[:, :-1], width - 1
    if header:  # R gives no name to its index
        header = header[:width] if len(header) >= width else ["", *header]
    return Grid(header, values, len({row.first for row in rows}) == len(rows)), skipped


def _values(cells: list[str]) -> Array:
    try:
        values = np.array(cells, np.float64)
    except ValueError:
        values = np.array([number(cell) for cell in cells])
    return np.where(np.abs(values) < 1e30, values, np.nan).astype(np.float32)


def _titles_and_header(text: Text, width: int, notes: list[str]) -> tuple[int, Header]:
    """How many rows they take, and the header's names."""
    skipped = 0
    for line, cells in _spread_rows(text):
        cells = cells[1:] if cells[:1] == ["#"] and len(cells) != width else cells  # numpy.savetxt
        filled = [cell for cell in cells if cell.strip()]
        words = sum(not is_number(cell) for cell in filled)
        inner = _values(cells[2:-1])
        counts_up = len(inner) > 3 and inner[0] <= 2 and (np.diff(inner) == 1).all()  # pandas
        if len(filled) < width / 2 and (len(filled) <= 4 or words >= len(filled) / 2):
            notes.append(f"Row {line} is read as {'a title' if words else 'counts'}.")
            skipped += 1
        elif len(cells) in (width, width - 1) and (words > len(cells) / 2 or counts_up):
            notes.append(f"Row {line} is read as the header.")
            return skipped + 1, [cell.strip("# ") for cell in cells]
        else:
            break
    return skipped, None


def _index_columns(grid: Grid, shape: Shape | None, named: int | None) -> int:
    """How many columns at the start only number or name the rows."""
    header, width = grid.header, grid.values.shape[1]
    one_spare, two_spare = shape_for(width - 1, shape), shape_for(width - 2, shape)
    if named == 0:
        return 0
    if header and INDEX_NAME.fullmatch(header[0]) and (header[0] or not one_spare):
        return 2 if INDEX_NAME.fullmatch(header[1]) and not two_spare else 1
    before_labels = named == 1 and not np.isnan(grid.values[:, 0]).all()  # words may be splits
    return 1 if two_spare and not one_spare and (grid.first_is_unique or before_labels) else 0


def _pixel_columns(
    grid: Grid, shape: Shape | None, index: int, named: int | None, choice: str | None
) -> list[int]:
    """The columns that make an image of this shape, or of a square. There may be none."""
    values = grid.values
    columns = [c for c in range(index, values.shape[1]) if c != named]
    if header := grid.header:  # it may name the pixels alike, as pixel1, pixel2 and so on
        counts = Counter(map(_pattern, header))
        alike = [c for c in columns if counts[_pattern(header[c])] > max(4, len(header) / 5)]
        if shape_for(len(alike), shape):
            return alike

    mostly_numbers = np.isnan(values).mean(axis=0) <= 0.5
    numeric = [c for c in columns if mostly_numbers[c]]
    all_fit, one_spare = shape_for(len(numeric), shape), shape_for(len(numeric) - 1, shape)
    if one_spare and named is None and (numeric == columns or not all_fit):
        return numeric[1:] if _labels_come_first(grid, numeric, choice) else numeric[:-1]
    if all_fit:
        return numeric
    for k in range(2, len(numeric) // 2):  # the labels may be one-hot, in k columns at either end
        for pixels, labels in ((numeric[:-k], numeric[-k:]), (numeric[k:], numeric[:k])):
            if shape_for(len(pixels), shape):
                bits = values[:, labels]
                if np.isin(bits, (0, 1)).all() and (bits.sum(axis=1) == 1).mean() > 0.9:
                    return pixels
    return []


def _labels_come_first(grid: Grid, columns: list[int], choice: str | None) -> bool:
    """Of the two end columns, the labels are the one that is unlike the pixels beside it."""
    if choice:
        return choice == "first"
    first, second, next_to_last, last = (grid.values[:, columns[k]] for k in (0, 1, -2, -1))
    if not np.isnan([first, last]).any():
        whole = [bool((end == np.floor(end)).all()) for end in (first, last)]
        if whole[0] != whole[1]:
            return whole[0]
    lead = _difference(first, second) - _difference(last, next_to_last)
    if abs(lead) > 0.25 + len(first) ** -0.5:  # more than chance would give
        return lead > 0
    varies = [len(np.unique(end)) > 1 for end in (first, last)]
    if varies[0] != varies[1]:
        return varies[0]
    raise InputError(
        "could have its labels in the first column or in the last; "
        "say which with --label-column first or --label-column last"
    )


def _difference(a: Array, b: Array) -> float:
    """How unlike two samples' distributions are, from 0 to 1: the Kolmogorov-Smirnov statistic."""
    both = np.concatenate([a, b])
    below_a, below_b = (np.searchsorted(np.sort(x), both, "right") for x in (a, b))
    return float(np.abs(below_a - below_b).max() / len(a))


def _pattern(name: str) -> str:
    """What pixel1 and Pixel25 have in common."""
    return re.sub(r"\d+", "0", name.lower())


def _in_numbered_order(pixels: list[int], header: list[str]) -> list[int]:
    """A program that sorts columns by name puts pixel10 before pixel2. This undoes it."""
    names = [header[c].lower() for c in pixels]
    # With two numbers in a name, as in 3x14, only alphabetical order shows that they were sorted.
    two_numbers = len(re.findall(r"\d+", names[0])) > 1
    if len(set(map(_pattern, names))) > 1 or (two_numbers and names != sorted(names)):
        return pixels
    return sorted(pixels, key=lambda c: [float(k) for k in re.findall(r"\d+", header[c])])
