"""Which of a table's columns are the pixels, and which the labels."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import InputError
from capsules_np.datasets.readers.source import Options
from capsules_np.datasets.readers.table_grid import EDGE, Table
from capsules_np.datasets.readers.table_labels import (
    is_one_hot,
    label_columns,
    named_label,
    split_column,
)
from capsules_np.datasets.readers.table_text import number
from capsules_np.datasets.shapes import Shape, misfit, shape_for, shapes_to_try

INDEX_NAME = re.compile(r"(?i)|index|idx|id|unnamed: ?0(\.\d)?")


@dataclass(frozen=True)
class Columns:
    pixels: list[int]
    labels: list[int]  # one, or several that are one-hot, or none
    split: int | None = None


def columns_of(table: Table, options: Options) -> Columns:
    choice = options.label_column
    for shape in shapes_to_try(options.image_size, options.row_shape):
        for layout in (_label_and_pixels, _named_pixels, _unnamed_pixels):
            if columns := layout(table, shape, choice):
                return columns
    raise misfit(
        table.width - _index_columns(table, options.image_size) - 1,
        options.image_size,
        options.row_shape,
    )


def _label_and_pixels(table: Table, shape: Shape | None, choice: str | None) -> Columns | None:
    """The usual table, perhaps after an index."""
    end = table.width
    label = named_label(choice, table.names, end)
    start = 0 if label == 0 else _index_columns(table, shape)
    if label == 1 and shape_for(end - 2, shape):
        start = 1  # whatever stands before the labels is no pixel
    if not shape_for(end - start - 1, shape):
        return None
    if label is None:
        label = _label_at_an_end(table, start, end - 1, choice)
    blank = not any(cells[label].strip() for _, cells in table.sample)
    return Columns([c for c in range(start, end) if c != label], [] if blank else [label])


def _named_pixels(table: Table, shape: Shape | None, choice: str | None) -> Columns | None:
    """The header names the pixels alike, whatever else the table holds."""
    kinds = [_kind(name) for name in table.names or []]
    counts = Counter(kinds)
    pixels = [c for c, kind in enumerate(kinds) if counts[kind] > max(EDGE, table.width / 5)]
    return _with_labels(table, pixels, choice) if shape_for(len(pixels), shape) else None


def _unnamed_pixels(table: Table, shape: Shape | None, choice: str | None) -> Columns | None:
    """Once an index and any words are put aside: pixels alone, or with a label, or one-hot."""
    everything = range(_index_columns(table, shape), table.width)
    last_rows = [cells for _, cells in table.sample[-3:]]
    numbers = [c for c in everything if any(number(row[c]) is not None for row in last_rows)]
    if (label := named_label(choice, table.names, table.width)) is not None:
        numbers = [c for c in numbers if c != label]
    if shape_for(len(numbers), shape):
        return _with_labels(table, numbers, choice)
    if label is None and shape_for(len(numbers) - 1, shape):
        label = _label_at_an_end(table, numbers[0], numbers[-1], choice)
        return _with_labels(table, [c for c in numbers if c != label], choice)
    for k in (k for k in range(2, len(numbers) // 2) if shape_for(len(numbers) - k, shape)):
        for pixels, labels in ((numbers[:-k], numbers[-k:]), (numbers[k:], numbers[:k])):
            if is_one_hot(table.sample, labels):
                return Columns(pixels, labels)
    return None


def _with_labels(table: Table, pixels: list[int], choice: str | None) -> Columns:
    others = sorted(set(range(table.width)) - set(pixels))
    split = split_column(table.sample, others)
    others = [c for c in others if c != split]
    return Columns(pixels, label_columns(table.sample, table.names, others, choice), split)


def _kind(name: str) -> str:
    return re.sub(r"\d+", "0", name.lower())


def _index_columns(table: Table, shape: Shape | None) -> int:
    """How many leading columns only number or name the rows."""
    column, names, width = table.column, table.names, table.width
    if names and INDEX_NAME.fullmatch(names[0]) and (names[0] or not shape_for(width - 1, shape)):
        return 2 if INDEX_NAME.fullmatch(names[1]) and not shape_for(width - 2, shape) else 1
    if shape_for(width - 1, shape):
        return 0
    return int(len(set(column(0))) == len(column(0)) and shape_for(width - 2, shape) is not None)


def _label_at_an_end(table: Table, first: int, last: int, choice: str | None) -> int:
    """Of the two end columns, the one that is unlike the pixels beside it."""
    if choice:
        return first if choice == "first" else last
    column, ends = table.column, {first: first + 1, last: last - 1}
    values = {
        c: np.array([number(cell) for cell in column(c)], float) for c in (*ends, *ends.values())
    }
    kinds = [_kind(name) for name in table.names or [""] * (last + 1)]
    whole = [c for c in ends if (values[c] == np.floor(values[c])).all()]
    unlike = {c: _difference(values[c], values[beside]) for c, beside in ends.items()}
    clearly = min(unlike.values()) + 0.25 + len(values[first]) ** -0.5
    evidence = (
        [c for c in ends if np.isnan(values[c]).mean() > 0.5],  # words
        [c for c, beside in ends.items() if kinds[c] != kinds[beside]],
        whole if not any(np.isnan(values[c]).any() for c in ends) else [],
        [c for c in ends if unlike[c] > clearly],
        [c for c in ends if len(set(column(c))) > 1],
    )
    for candidates in evidence:
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(
        "could have its labels in the first column or in the last; "
        "say which with --label-column first or --label-column last"
    )


def _difference(a: Array, b: Array) -> float:
    """How unlike two samples' distributions are, from 0 to 1 (Kolmogorov and Smirnov)."""
    both = np.concatenate([a, b])
    below_a, below_b = (np.searchsorted(np.sort(x), both, "right") for x in (a, b))
    return float(np.abs(below_a - below_b).max() / len(a))


def pixel_order(names: list[str]) -> list[int]:
    """The order of columns that are named alike and numbered, which a program may have sorted."""
    names = [name.lower() for name in names]
    # With two numbers in a name, only a header in alphabetical order shows that it was sorted.
    unsure = len(re.findall(r"\d+", names[0])) > 1 and names != sorted(names)
    if unsure or len(set(map(_kind, names))) > 1:
        return list(range(len(names)))
    return sorted(range(len(names)), key=lambda c: [float(k) for k in re.findall(r"\d+", names[c])])
