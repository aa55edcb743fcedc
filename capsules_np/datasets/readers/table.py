"""What all tables share: from bytes to rows of cells, and from columns of cells to labels."""

import codecs
import csv
import math
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import InputError
from capsules_np.datasets.labels import check_digits
from capsules_np.datasets.readers.files import unpacked, unpacks_to_over
from capsules_np.datasets.readers.names import parse
from capsules_np.datasets.readers.source import some

MAX_TABLE_BYTES = 2 << 30
LABEL_NAMES = {"label", "labels", "class", "target", "y", "digit", "category"}
INDEX_NAME = re.compile(r"(?i)|index|idx|id|unnamed: ?0(\.\d)?")
MISSING = ("", "NA", "N/A", "#N/A", "nan", "NaN", "null", "NULL")
ALSO_WORDS = ("NA", "null", "NULL")  # a syllable in many scripts, and German for 0
Header = list[str] | None
Row = tuple[int, list[str]]  # its line in the file, and its cells


def not_utf8(what: str) -> str:
    return (
        f"is not UTF-8 text, so {what} cannot be read; save it as UTF-8, or name its encoding "
        "with --encoding: cp1252 (western Europe), cp1250 (central Europe), cp1251 (Cyrillic), "
        "shift_jis (Japanese), gbk or big5 (Chinese), or cp949 (Korean)"
    )


@dataclass(frozen=True)
class Text:
    lines: list[str]
    delimiter: str
    garbled: bool  # it is in an unknown encoding, so only its ASCII can be trusted

    def rows(self) -> Iterator[Row]:
        """Every row that is not empty."""
        reader = csv.reader(
            (line + "\n" for line in self.lines),
            delimiter=self.delimiter,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    yield reader.line_num, cells
        except csv.Error as error:
            raise InputError(
                f"row {reader.line_num} cannot be read ({error}); look for an unclosed quote"
            ) from error


def read_text(path: Path, encoding: str | None) -> Text:
    if unpacks_to_over(path, MAX_TABLE_BYTES):
        raise InputError(
            f"is over the limit of {MAX_TABLE_BYTES >> 30} GB for a table; use a part of it, "
            "or save it with numpy.savez"
        )
    text = _decoded(path, encoding)
    if "\0" in text or any(character < "\t" for character in text[:1000]):
        raise InputError(
            "is not a table of text; if it is compressed, add .gz or the like to its name, if it "
            "is an archive, unpack it, and if it is UTF-16, give --encoding utf-16-le"
        )
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    sample = [line for line in lines if line.strip()][-50:]
    if not sample:
        raise InputError("is empty; it needs a row for each image")
    # Commas come late, since they may be decimal ones, and spaces last, as they may be in a cell.
    counts = {d: statistics.median(line.count(d) for line in sample) for d in "\t;, "}
    usual = [d for least in (3, 1) for d in "\t;," if counts[d] >= least]
    delimiter = usual[0] if usual else " " if counts[" "] else ","
    return Text(lines, delimiter, garbled=not encoding and "\ufffd" in text)


def _decoded(path: Path, encoding: str | None) -> str:
    """Unless an encoding is given, a byte that is not UTF-8 becomes the character U+FFFD."""
    with unpacked(path) as stream:
        raw = stream.read()
    default = "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        text = raw.decode(encoding or default, "strict" if encoding else "replace")
    except LookupError:
        raise InputError(f"there is no encoding called {encoding!r}; try gbk or cp1252") from None
    except UnicodeError:
        raise InputError(f"is not {encoding} text; give another --encoding, or none") from None
    return text.removeprefix("\ufeff")


def number(cell: str) -> float:
    """The cell's value, with a decimal point or a decimal comma. For a word, it is NaN."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def is_number(cell: str) -> bool:
    return not math.isnan(number(cell))


def check_width(line: int, size: int, width: int) -> None:
    if size != width:
        raise InputError(
            f"row {line} has {size} cells, where most have {width}; "
            "mend it, or fetch the file again if it was cut short"
        )


def named_column(choice: str | None, header: Header, width: int, garbled: bool) -> int | None:
    """The column that --label-column names or numbers, or else the one that is called "label"."""
    names = [name.lower() for name in header or []]
    if choice is None:
        found = [c for c, name in enumerate(names) if name in LABEL_NAMES]
        return found[0] if len(found) == 1 else None
    if choice in ("first", "last"):
        return None
    if choice.isdecimal() and 1 <= int(choice) <= width:
        return int(choice) - 1
    if choice.lower() in names:
        return names.index(choice.lower())
    if garbled and not choice.isascii():
        raise InputError(not_utf8("its header"))
    raise InputError(
        f"has no column {choice!r}; give --label-column first, last, a name in the header, "
        f"or a number from 1 to {width}"
    )


class Columns:
    """The cells of those columns that may hold the labels or the split."""

    def __init__(
        self, rows: Iterable[Row], keep: Iterable[int], header: Header, width: int, garbled: bool
    ) -> None:
        self.header, self.width, self.garbled = header, width, garbled
        self.lines: list[int] = []
        self.cells: dict[int, list[str]] = {c: [] for c in keep}
        for line, cells in rows:
            check_width(line, len(cells), width)
            self.lines.append(line)
            for c, column in self.cells.items():
                column.append(cells[c].strip())

    def titles(self, columns: Iterable[int]) -> str:
        return some((self.header and self.header[c]) or c + 1 for c in columns)

    def split_column(self) -> int | None:
        """The one that says "train" or "test" on each row."""
        for c, column in self.cells.items():
            splits = [parse(cell).split for cell in column]
            named = set(splits) - {None}
            if None not in splits and (len(named) > 1 or "train" in named):
                return c
            nearly_all = len(named) > 1 and splits.count(None) <= len(splits) / 10
            if None in splits and (nearly_all or (named and self.titles([c]).lower() == "split")):
                k = splits.index(None)
                raise InputError(
                    f"row {self.lines[k]} has {column[k]!r} for its split; make it train or test"
                )
        return None

    def label_columns(self, choice: str | None) -> list[int]:
        """The one that has the labels, or several that are one-hot, or none."""
        cells, split = self.cells, self.split_column()
        columns = [c for c in cells if c != split and any(cells[c])]
        named = named_column(choice, self.header, self.width, self.garbled)
        if named in cells:
            return [c for c in columns if c == named]
        if len(columns) == 1 and (choice or not self.header or len(self.lines) <= 10):
            return columns
        columns = [c for c in columns if len(set(cells[c])) < len(self.lines)]  # not ids
        binary = [c for c in columns if set(map(_bit, set(cells[c]))) <= {0, 1}]
        if len(binary) > 1 and (self._bits(binary).sum(axis=1) == 1).mean() > 0.9:
            return binary
        if choice in ("first", "last"):
            return columns[:1] if choice == "first" else columns[-1:]
        columns = [c for c in columns if len(set(cells[c])) > 1] or columns
        hinted = [c for c in columns if re.search("(?i)label|class", self.titles([c]))]
        columns = hinted or columns
        # A class's number and its name divide the rows alike, so either will do.
        combinations = len(set(zip(*(cells[c] for c in columns), strict=True)))
        if any(len(set(cells[c])) != combinations for c in columns):
            raise InputError(
                f"could have its labels in any of the columns {self.titles(columns)}; "
                "say which with --label-column"
            )
        return columns[:1]

    def labels(self, columns: list[int], notes: list[str]) -> list[str]:
        """The label of each row."""
        labels = self._one_hot(columns) if len(columns) > 1 else self._words(columns[0], notes)
        if self.garbled and not all(map(str.isascii, labels)):
            raise InputError(not_utf8("its labels"))
        check_digits(labels, lambda k: f"row {self.lines[k]}")
        return labels

    def _words(self, c: int, notes: list[str]) -> list[str]:
        counts = Counter(self.cells[c])
        classes = {word: count for word, count in counts.items() if word not in MISSING}
        for word in (word for word in counts if word in MISSING):
            same_case = any(w.isupper() if word.isupper() else w.islower() for w in classes)
            if word in ALSO_WORDS and same_case and 2 * counts[word] >= min(classes.values()):
                notes.append(f"{word} is read as a class, not as a missing label.")
                continue
            line = self.lines[self.cells[c].index(word)]
            rename = f", or rename {word} if it is a class" if word else ""
            raise InputError(f"row {line} has no label; add one, or remove the row{rename}")
        whole = {word: str(int(number(word))) for word in counts if number(word).is_integer()}
        return [whole.get(word, word) for word in self.cells[c]]  # 3.0 is 3

    def _bits(self, columns: list[int]) -> Array:
        return np.array([list(map(_bit, self.cells[c])) for c in columns]).T

    def _one_hot(self, columns: list[int]) -> list[str]:
        bits = self._bits(columns)
        if (wrong := bits.sum(axis=1) != 1).any():
            line = self.lines[wrong.argmax()]
            raise InputError(f"row {line} does not have exactly one 1 among its labels; mend it")
        names = [self.header[c] if self.header else str(k) for k, c in enumerate(columns)]
        # The columns label_cat and label_dog, or y0 and y1, share a prefix that names no class.
        prefixes = {re.sub(r"\d+$|(?<=_)[^_]+$", "", name) for name in names}
        prefix = prefixes.pop() if len(prefixes) == 1 else ""
        return [names[k].removeprefix(prefix) for k in bits.argmax(axis=1)]


def _bit(cell: str) -> float:
    return {"true": 1, "false": 0}.get(cell.lower(), number(cell))
