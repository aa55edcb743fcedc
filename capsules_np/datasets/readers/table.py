"""A CSV or TSV file with an image on each row."""

import re
from operator import itemgetter
from pathlib import Path

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import InputError
from capsules_np.datasets.readers.named_arrays import Named
from capsules_np.datasets.readers.names import SPLITS, parse
from capsules_np.datasets.readers.source import NoLabelsError, Options
from capsules_np.datasets.readers.table_grid import Table, check_width, table_of
from capsules_np.datasets.readers.table_labels import label_columns, labels_of, titles
from capsules_np.datasets.readers.table_layout import Columns, columns_of, pixel_order
from capsules_np.datasets.readers.table_text import number, read_table_text
from capsules_np.datasets.shapes import by, likely_size


def read_pixels(path: Path, options: Options, notes: list[str]) -> Array:
    """A flat row for each image. Any labels are passed over."""
    return _cells(*_opened(path, options, notes), notes)[0]


def read_table(path: Path, options: Options, notes: list[str], *, alone: bool) -> list[Named]:
    """Its images and labels, split by split if a column says which. `alone`, it needs labels."""
    table, columns = _opened(path, options, notes)
    if alone and not columns.labels:
        raise _no_labels(table, len(columns.pixels))
    x, others = _cells(table, columns, notes)
    arrays = {"x": x}
    if labels := columns.labels:
        # One-hot columns that are numbered on from the pixels have no names of their own.
        names = [table.names[c] for c in (columns.pixels[0], *labels)] if table.names else []
        own = names[1:] if len({re.sub(r"\d+", "", name) for name in names}) > 1 else None
        arrays["y"] = labels_of(
            [(line, cells[: len(labels)]) for line, cells in others], own, notes
        )
    if columns.split is None:
        return [Named(path.name, parse(key), array) for key, array in arrays.items()]

    split_of = {word: parse(word).split for word in {cells[-1] for _, cells in others}}
    for line, cells in others:
        if not split_of[cells[-1]]:
            raise InputError(f"row {line} has {cells[-1]!r} for its split; make it train or test")
    splits = np.array([split_of[cells[-1]] for _, cells in others])
    return [
        Named(f"the {split} rows of {path.name}", parse(f"{key} {split}"), array[splits == split])
        for split in SPLITS
        for key, array in arrays.items()
        if split in split_of.values()
    ]


def read_labels(path: Path, images: int, options: Options, notes: list[str]) -> Array:
    """A table of labels alone, in the order of that many images."""
    rows, names = list(read_table_text(path, options.encoding, notes).rows()), None
    if len(rows) == images + 1:
        first = rows[0][1]
        # pandas calls a column that has no name 0.
        if first[-1] == "0" or all(cells[-1] != first[-1] for _, cells in rows[1:]):
            notes.append(f"Row {rows[0][0]} is read as the header.")
            names, rows = [cell.strip() for cell in first], rows[1:]
    if len(rows) != images:
        raise InputError(f"has {len(rows):,} rows; it needs one for each of {images:,} images")
    width = len(names or rows[-1][1])
    for line, cells in rows:
        check_width(line, len(cells), width)
    columns = label_columns(rows, names, list(range(width)), options.label_column) or [width - 1]
    chosen = [(line, [cells[c] for c in columns]) for line, cells in rows]
    return labels_of(chosen, names and [names[c] for c in columns], notes)


def _opened(path: Path, options: Options, notes: list[str]) -> tuple[Table, Columns]:
    table = table_of(read_table_text(path, options.encoding, notes).with_cells_spread(), notes)
    columns = columns_of(table, options)
    if labels := columns.labels:
        last = f"s {labels[0] + 1} to {labels[-1] + 1}, one-hot"
        notes.append(f"The labels are in column{last if labels[1:] else f' {labels[0] + 1}'}.")
    if spare := sorted(set(range(table.width)) - {*columns.pixels, *labels, columns.split}):
        notes.append(f"Column(s) not used: {titles(spare, table.names)}.")
    return table, columns


def _no_labels(table: Table, pixels: int) -> NoLabelsError:
    problem = f"has {pixels} pixels in each row, and no labels; `capsules-np predict` can label it"
    ends_vary = any(len(set(table.column(c))) > 1 for c in (0, table.width - 1))
    if not table.names and ends_vary and (size := likely_size(pixels - 1)):
        problem += (
            f". If a column is labels after all, give the size of the other {pixels - 1} pixels "
            f"with a flag such as --image-size {by(size)}"
        )
    return NoLabelsError(problem)


def _cells(
    table: Table, columns: Columns, notes: list[str]
) -> tuple[Array, list[tuple[int, list[str]]]]:
    """The pixels; and each row's cells for the labels, then for the split."""
    pixels = columns.pixels
    order = pixel_order([table.names[c] for c in pixels]) if table.names else []
    if order != sorted(order):
        pixels = [pixels[k] for k in order]
        notes.append("The pixels are put in the order of the numbers in the header.")
    kept = columns.labels + ([] if columns.split is None else [columns.split])
    x, others, pick = np.empty((len(table), len(pixels)), np.float32), [], itemgetter(*pixels)
    for row, (line, cells) in enumerate(table.rows()):
        x[row] = _numbers(pick(cells), line)
        others.append((line, [cells[c] for c in kept]))
    if x.min() >= 0 and x.max() <= 255 and (x == x.astype(np.uint8)).all():
        x = x.astype(np.uint8)
    return x, others


def _numbers(cells: tuple[str, ...], line: int) -> Array:
    try:
        values = np.array(cells, np.float64)
    except ValueError:
        values = np.array([number(cell) for cell in cells], np.float64)
    if not (fine := np.abs(values) < 1e30).all():
        raise InputError(
            f"row {line} has {cells[fine.argmin()][:30]!r} where a pixel should be; mend it"
        )
    return values
