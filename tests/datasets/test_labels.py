"""Slips join their class, and classes that only look alike stay apart."""

import numpy as np
import pytest

from capsules_np._errors import InputError
from capsules_np.datasets.labels import checked_labels, numbered


def sizes(counts, **options):
    """The size of each class that these counts of labels give, and the notes."""
    y, notes = np.repeat(list(counts), list(counts.values())), []
    classes, (positions,) = numbered(checked_labels("y", y, len(y)), notes=notes, **options)
    return dict(zip(classes, np.bincount(positions).tolist(), strict=True)), notes


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"even": 98, "Even": 1, "even.": 1, "odd": 98, "ODD": 2}, {"even": 100, "odd": 100}),
        ({"cat": 5, "Cat": 1, "dog": 3, "dog ": 3}, {"cat": 6, "dog": 6}),
        ({"ankle boot": 50, "Ankle_boot": 2, "ankle-boot": 1}, {"ankle boot": 53}),
        ({"café": 20, "cafe\u0301": 1, "thé": 20}, {"café": 21, "thé": 20}),
        ({"odd": 20, "ｏｄｄ": 1}, {"odd": 21}),
        ({"A": 40, "a": 1, "B": 40}, {"A": 41, "B": 40}),
        ({"A": 10, "a": 1, "B": 10, "B.": 1}, {"A": 11, "B": 11}),
        ({"a": 40, "A": 30, "A.": 1}, {"a": 40, "A": 31}),
        ({"a": 9, "A": 9, "dot": 9, "Dot": 1}, {"a": 9, "A": 9, "dot": 10}),
        ({"3": 20, "3.": 1, "'3": 1, "4": 20}, {"3": 22, "4": 20}),
    ],
)
def test_a_rare_spelling_joins_the_usual_one(counts, expected):
    found, notes = sizes(counts)
    assert found == expected and "usual spelling" in notes[-1]


@pytest.mark.parametrize(
    "counts",
    [
        {"a": 50, "A": 50},
        {"o": 2749, "O": 24983},
        {"a": 12, "A": 188},
        {"a": 2, "A": 3, "b": 1, "B": 4},
        {"e": 44, "E": 22, "j": 1, "J": 30},
        {"letter a": 100, "letter A": 15},
        {r"\xi": 250, r"\Xi": 35},
        {"+": 90, "-": 2, ".": 1, ",": 30, "(": 40, ")": 1},
        {"C": 90, "C++": 2, "C#": 1},
        {"15": 90, "1.5": 2, "5": 90, ".5": 1, "1": 90, "-1": 1, "1-5": 1},
        {"0": 30, "1": 30, "O": 25, "l": 20},
        {"0": 30, "1": 30, "A": 30, "O": 1},
    ],
)
def test_classes_that_look_alike_stay_apart(counts):
    assert sizes(counts)[0] == counts


@pytest.mark.parametrize("counts", [{"cat": 100, "Cat": 30}, {"A": 20, "a": 2}, {"A": 4, "a": 1}])
def test_what_cannot_be_told_is_refused(counts):
    with pytest.raises(InputError, match="could be one class or two"):
        sizes(counts)


@pytest.mark.parametrize("word", ["O", "l", "1O"])
def test_a_letter_among_digits_is_refused(word):
    with pytest.raises(InputError, match=rf"y\[40\] has the label '{word}'"):
        sizes({"0": 20, "1": 20, word: 1})


def test_a_trained_models_classes_are_kept():
    assert sizes({"a": 40, "A": 1}, known=("a", "A"))[0] == {"a": 40, "A": 1}
    assert sizes({"Cat": 9, "cat": 1}, known=("Cat", "dog"))[0] == {"Cat": 10}


def test_numbers_come_in_order_of_value_and_then_words():
    classes, positions = numbered(np.array(["b", "10", "-1"]), np.array(["2", "b"]), notes=[])
    assert classes == ("-1", "2", "10", "b")
    assert [y.tolist() for y in positions] == [[3, 2, 0], [1, 3]]


def test_both_unicode_forms_of_an_accent_are_one_class():
    labels = np.array(["caf\u00e9", "cafe\u0301", "tea"] * 10)
    assert len(numbered(labels, notes=[])[0]) == 2
