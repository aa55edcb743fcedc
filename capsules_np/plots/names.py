"""Class names that can be told apart in a figure, however long they are."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile


def plain(text: str, longest: int) -> str:
    """Text that matplotlib will draw as it is, in at most `longest` characters."""
    text = "".join(c if c.isprintable() else "?" for c in _without_middle(text, longest))
    return text.replace("$", r"\$")  # a bare $ would start a formula


def class_names(classes: Sequence[str], longest: int) -> tuple[str, ...]:
    """A different label for each class.

    A label gets its class's number if it is the same as another. So does a label that is not
    ASCII, since the font may draw each of its letters as an empty box.
    """
    names = _shortened(list(classes), longest) if max(map(len, classes)) > longest else classes
    labels = [plain(name, longest) for name in names]
    counts = Counter(labels)
    return tuple(
        label if counts[label] == 1 and name.isascii() else f"{label} #{k + 1}"
        for k, (name, label) in enumerate(zip(classes, labels, strict=True))
    )


def _shortened(names: list[str], longest: int) -> list[str]:
    """Drop the words that all share, then each name's middle. Repeat for any that then clash."""
    words = [re.findall(r"[^\W\d_]+[\W_]*|\d+[\W_]*|[\W_]+", name) for name in names]
    spare = min(map(len, words)) - 1
    head = min(_shared(words), max(0, spare))
    tail = min(_shared([name[::-1] for name in words]), max(0, spare - head))
    cores = ["".join(name[head : len(name) - tail]) for name in words]
    short = [_without_middle("…" * (head > 0) + core + "…" * (tail > 0), longest) for core in cores]
    clashes = defaultdict[str, list[int]](list)
    for k, name in enumerate(short):
        clashes[name].append(k)
    for group in (group for group in clashes.values() if 1 < len(group) < len(names)):
        for k, name in zip(group, _shortened([names[k] for k in group], longest), strict=True):
            short[k] = name
    return short


def _shared(words: list[list[str]]) -> int:
    """How many words at the start are the same in all."""
    return len(list(takewhile(lambda nth: len(set(nth)) == 1, zip(*words, strict=False))))


def _without_middle(name: str, longest: int) -> str:
    start = (longest - 1) // 2
    return name if len(name) <= longest else f"{name[:start]}…{name[start + 1 - longest :]}"
