import bz2
import gzip
import lzma
import re
import tracemalloc
import zipfile

import numpy as np
import pytest

from capsules_np._errors import InputError
from capsules_np.datasets import load_dataset
from capsules_np.datasets.readers import Options, read_unlabelled


@pytest.fixture(scope="module")
def digits(mnist):
    return mnist.test.images[:60, 2::3, 2::3].reshape(60, 81), mnist.test.labels[:60]


def table(digits, *, last=False, header=None, index=False, delimiter=",", cell=str, label=str):
    x, y = digits
    rows = [
        [*map(cell, pixels), label(k)] for pixels, k in zip(x.tolist(), y.tolist(), strict=True)
    ]
    if header:
        rows.insert(0, [*(f"{header[0]}{k}" for k in range(81)), header[1]])
    rows = rows if last else [[row[-1], *row[:-1]] for row in rows]
    if index:
        rows = [["" if header and k == 0 else str(3 * k), *row] for k, row in enumerate(rows)]
    return "".join(delimiter.join(row) + "\n" for row in rows)


def load(text, tmp_path, encoding="utf-8", **options):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return load_dataset(tmp_path / "t.csv", hold_out=False, **options)


def assert_is(data, digits):
    assert np.array_equal(data.train.images.reshape(60, -1), digits[0])
    assert [data.classes[k] for k in data.train.labels] == list(map(str, digits[1]))


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("header", [None, ("pixel", "label"), ("p", "Ziffer"), ("", "kind")])
def test_any_arrangement_of_columns(last, index, header, digits, tmp_path):
    assert_is(load(table(digits, last=last, index=index, header=header), tmp_path), digits)


@pytest.mark.parametrize("header", [None, ("pixel", "label")])
@pytest.mark.parametrize(
    ("style", "change", "encoding"),
    [
        ({"delimiter": "\t"}, str, "utf-16"),
        ({"delimiter": " "}, str, "utf-8"),
        ({"delimiter": ";", "cell": lambda v: f"{v},0"}, str, "utf-8-sig"),
        ({"cell": lambda v: f'"{v},00"', "label": lambda k: f"{k:.3e}"}, str, "utf-8"),
        ({}, lambda text: text.replace("\n", "\r\n\r\n") + ",,,\r\n", "utf-8"),
        ({}, lambda text: text.replace("\n", ",\r"), "utf-8"),
        ({}, lambda text: re.sub(r"(?m)^(\d.*)$", r"\1,", text), "utf-8"),
        ({}, lambda text: "Digits,2024,3\n" + text, "utf-8"),
        ({"delimiter": " "}, lambda text: "60\n81\n" + text, "utf-8"),
        ({}, lambda text: "60,9,9\n" + text, "utf-8"),
        ({}, lambda text: text + "Total" + ",999" * 81, "utf-8"),
        ({"delimiter": " "}, lambda text: text.replace("label", "# label"), "utf-8"),
        ({}, lambda text: "Chiffres écrits, 2024\n\n" + text, "cp1252"),
        ({"delimiter": ";"}, lambda text: "Digits" + ";" * 81 + "\n" + text, "utf-8"),
    ],
)
def test_any_dialect(style, change, encoding, header, digits, tmp_path):
    assert_is(load(change(table(digits, header=header, **style)), tmp_path, encoding), digits)


def test_columns_that_were_sorted_by_name_are_put_back(digits, tmp_path):
    cells = np.array([row.split(",") for row in table(digits, header=("p", "label")).splitlines()])
    assert_is(load("\n".join(map(",".join, cells[:, cells[0].argsort()])), tmp_path), digits)


def test_a_header_of_numbers_is_noted(digits, tmp_path):
    data = load(",".join(map(str, range(82))) + "\n" + table(digits), tmp_path)
    assert_is(data, digits)
    assert "Row 1 is read as the header." in data.notes


@pytest.mark.parametrize("last", [False, True])
def test_words_for_labels(last, digits, tmp_path):
    data = load(table(digits, last=last, label=lambda k: f'"{"ab"[k % 2]}, b"'), tmp_path)
    assert data.classes == ("a, b", "b, b") and np.array_equal(data.test.labels, digits[1] % 2)


def test_a_true_ambiguity_names_its_flag(rng, tmp_path):
    cells = rng.integers(2, size=(40, 25))
    text = "\n".join(",".join(map(str, row)) for row in cells)
    with pytest.raises(InputError, match=r"24 pixels .* --image-size"):
        load(text, tmp_path)
    with pytest.raises(InputError, match="--label-column first or"):
        load(text, tmp_path, image_size=(4, 6))
    for choice, column in (("first", 0), ("last", 24), ("8", 7)):
        data = load(text, tmp_path, image_size=(4, 6), label_column=choice)
        assert np.array_equal(data.train.labels, cells[:, column])
        assert np.array_equal(data.train.images.reshape(40, 24), np.delete(cells, column, axis=1))


@pytest.mark.parametrize(
    ("row", "spoil", "cause"),
    [
        (0, lambda row: row[:30], "row 1 has"),
        (7, lambda row: row + ",1", "row 8 has 83 cells, where most have 82"),
        (59, lambda row: row[:50], "row 60 has"),
        (0, lambda row: row.replace(",0,", ",x,", 1), "row 1 has 'x' where a pixel"),
        (9, lambda row: row.replace(",0,", ",nan,", 1), "row 10 has 'nan'"),
        (9, lambda row: row.replace(",0,", ",,", 1), "row 10 has ''"),
        (4, lambda row: row[1:], "row 5 has no label"),
        (4, lambda row: "NA" + row[1:], "row 5 has no label"),
        (4, lambda row: "O" + row[1:], "row 5 has the label 'O'"),
        (4, lambda row: "l" + row[1:], "row 5 has the label 'l'"),
        (58, lambda row: '"' + row, "unclosed quote"),
    ],
)
def test_a_spoilt_row_is_named(row, spoil, cause, digits, tmp_path):
    rows = table(digits).splitlines()
    rows[row] = spoil(rows[row])
    with pytest.raises(InputError, match=f"t.csv: .*{cause}"):
        load("\n".join(rows), tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n\n", "is empty"),
        ("\x1f\0\b", "not a table"),
        ("Dear all", "not a table"),
        ("y,a,b,c,d", "no rows"),
    ],
)
def test_a_foreign_file_is_named(text, cause, tmp_path):
    with pytest.raises(InputError, match=f"t.csv: .*{cause}"):
        load(text, tmp_path)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("gbk", "零 一 二 三"),
        ("gbk", "猫 狗 飞机 汽车"),
        ("shift_jis", "あ い う え"),
        ("shift_jis", "ゼロ イチ ニ サン"),
        ("cp1252", "zéro un deux trois"),
        ("cp1251", "ноль один два три"),
        ("utf-8", "KA NA GA ন"),
        ("utf-8-sig", "null eins zwei fünf"),
        ("utf-16", "零 一 two 三"),
    ],
)
def test_class_names_need_unicode_or_the_flag(encoding, names, digits, tmp_path):
    text, flags = table(digits, label=lambda k: names.split()[k % 4]), {}
    if not encoding.startswith("utf"):
        with pytest.raises(InputError, match=r"is not UTF-8 .* --encoding: cp1252 .* shift_jis"):
            load(text, tmp_path, encoding)
        assert np.array_equal(read_unlabelled(tmp_path / "t.csv", Options()).x, digits[0])
        flags = {"encoding": encoding}
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    data = load_dataset(tmp_path / "t.csv", hold_out=False, **flags)
    found = [data.classes[k] for k in data.train.labels]
    assert found == [names.split()[k % 4] for k in digits[1]]


@pytest.mark.parametrize("encoding", ["shift_jis", "gbk", "big5"])
def test_ascii_labels_need_no_flag_whatever_surrounds_them(encoding, digits, tmp_path):
    """The second byte of some of these characters is a backslash, a bracket or a letter."""
    words = "表能十功也院"
    header, *rows = table(digits, header=(words, "label")).splitlines()
    text = "\n".join([words, f"{header},{words}", *(f'{row},"{words}"' for row in rows)])
    assert_is(load(text, tmp_path, encoding), digits)


def test_a_wrong_encoding_is_named(digits, tmp_path):
    (tmp_path / "t.csv").write_bytes(table(digits, label=lambda k: f"класс {k}").encode("cp1251"))
    for encoding, cause in (("utf-8", "is not utf-8 text"), ("klingon", "no encoding called")):
        with pytest.raises(InputError, match=cause):
            load_dataset(tmp_path / "t.csv", encoding=encoding)


def write_packed(path, raw):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(path.stem, raw)
    else:
        module = {".gz": gzip, ".bz2": bz2, ".xz": lzma}[path.suffix]
        path.write_bytes(module.compress(raw))
    return path


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zip"])
def test_compression_is_told_by_the_suffix(suffix, digits, tmp_path):
    path = write_packed(tmp_path / f"t.csv{suffix}", table(digits).encode())
    assert_is(load_dataset(path, hold_out=False), digits)
    (tmp_path / "t.csv").write_bytes(path.read_bytes())
    with pytest.raises(InputError, match=r"if it is compressed, add \.gz"):
        load_dataset(tmp_path / "t.csv")
    for raw in (path.read_bytes()[:-30], table(digits).encode()):
        path.write_bytes(raw)
        with pytest.raises(InputError, match=f"truncated .* take {suffix} off its name"):
            load_dataset(path)


@pytest.mark.parametrize("suffix", [".gz", ".zip", ""])
def test_a_table_over_the_limit_is_refused_without_being_kept(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr("capsules_np.datasets.readers.table.MAX_TABLE_BYTES", 16 << 20)
    path, raw = tmp_path / f"t.csv{suffix}", (b"0," * 81 + b"0\n") * 110_000
    write_packed(path, raw) if suffix else path.write_bytes(raw)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="over the limit"):
            load_dataset(path)
        assert tracemalloc.get_traced_memory()[1] < 12 << 20
    finally:
        tracemalloc.stop()
