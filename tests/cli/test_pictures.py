"""Digits drawn with a few arcs and lines, in the kinds of picture that are easy to misread."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from capsules_np.cli import predict
from capsules_np.inference.classify import classify_file
from capsules_np.plots.predictions import predictions_figure
from capsules_np.training import load_bundled


def oval(x, y, a, b, start=0, stop=360):
    angles = np.radians(np.linspace(start, stop, 40))
    return np.c_[x + a * np.cos(angles), y + b * np.sin(angles)].tolist()


SHAPES = [  # strokes, in a box 10 high
    [oval(3, 5, 3, 5)],
    [[(3.4, 0), (2.6, 10)]],
    [[*oval(3, 2.6, 2.6, 2.6, 180, 400), (0.2, 10), (6.4, 10)]],
    [oval(2.8, 2.4, 2.6, 2.4, -150, 90), oval(2.8, 7.4, 3, 2.6, -90, 150)],
    [[(1.2, 0), (0, 6), (6.4, 6)], [(5, 0.4), (4.6, 10)]],
    [[(5.8, 0), (1.2, 0), *oval(2.8, 7, 3, 3, -130, 150)]],
    [oval(4.6, 7.4, 4.6, 7.4, 180, 270), oval(2.8, 7.4, 2.8, 2.6)],
    [[(0, 0), (6, 0), (2.2, 10)]],
    [oval(3, 2.3, 2.3, 2.3), oval(3, 7.3, 2.8, 2.7)],
    [oval(2.8, 2.6, 2.7, 2.6), [(5.5, 2.6), (4.6, 10)]],
]
TWO_IN_PIECES = [[(0, 0), (6, 0)], [(5.6, 2.4), (3, 5.8)], [(1.6, 7.6), (0, 10), (5, 10)]]


def drawn(page, strokes, left, top, height, pen, colour="navy"):
    for stroke in strokes:
        points = [(left + x * height / 10, top + y * height / 10) for x, y in stroke]
        ImageDraw.Draw(page).line(points, colour, pen, joint="curve")
    return page


def shaded(strokes):
    page = np.asarray(drawn(Image.new("RGB", (300, 400), "silver"), strokes, 110, 140, 120, 3))
    rows, columns = np.indices((400, 300, 1))[:2]
    light = 1 - 0.5 * np.clip((rows + columns / 2 - 120) / 400, 0, 1) ** 1.5
    return Image.fromarray(
        np.uint8(page * light + np.random.default_rng(0).normal(0, 1.5, light.shape))
    )


def ruled(strokes, squared=False):
    page = Image.new("RGB", (300, 400), "wheat")
    for at in range(15, 400, 38):
        ImageDraw.Draw(page).line([(0, at), (300, at + 8)], "steelblue", 3)
        if squared:
            ImageDraw.Draw(page).line([(at, 0), (at - 10, 400)], "steelblue", 3)
    return drawn(page, strokes, 100, 110, 150, 3)


def over_a_line(strokes, ends=(0, 200)):
    page = drawn(Image.new("RGB", (200, 220), "khaki"), strokes, 60, 30, 125, 8, "darkslategrey")
    ImageDraw.Draw(page).line([(ends[0], 198), (ends[1], 194)], "seagreen", 6)
    return page


def close_up(strokes):
    page = drawn(Image.new("RGB", (90, 108), "linen"), strokes, 14, 4, 100, 8)
    return Image.fromarray(np.uint8(page * np.linspace(1, 0.65, 90)[:, None]))


KINDS = {
    "shaded": shaded,
    "ruled": ruled,
    "squared": lambda strokes: ruled(strokes, squared=True),
    "over a line": over_a_line,
    "underlined": lambda strokes: over_a_line(strokes, (10, 190)),
    "close up": close_up,
    "bold on black": lambda s: drawn(Image.new("L", (140, 140)), s, 36, 15, 110, 18, "white"),
}


def read(cli, *pictures):
    for k, picture in enumerate(pictures):
        picture.save(f"{k}.png")
    status, out, _ = cli("predict", "--json", *(f"{k}.png" for k in range(len(pictures))))
    assert status == 0
    return json.loads(out)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_all_ten_are_read(kind, cli):
    results = read(cli, *map(KINDS[kind], SHAPES))
    assert [result["label"] for result in results] == list(range(10))
    assert not any(result["several"] for result in results)


def test_every_piece_of_a_broken_digit_is_kept(tmp_path):
    page = drawn(Image.new("L", (280, 280), "white"), TWO_IN_PIECES, 80, 40, 200, 12, "black")
    page.save(tmp_path / "2.png")
    reading = classify_file(load_bundled(), str(tmp_path / "2.png"), {}, [])[0]
    assert ndimage.label(reading.seen[:, :, 0] > 0.5)[1] == 3
    assert reading.label == "2" and not reading.several


@pytest.mark.parametrize(
    ("number", "step"),
    [
        ("42", (150, 0)),
        ("10", (80, 0)),
        ("11", (40, 0)),
        ("2026", (80, 0)),
        ("73", (0, 125)),
        ("17", (130, 130)),
    ],
)
def test_several_digits_are_sent_to_parse(number, step, cli):
    page = Image.new("RGB", tuple(120 + len(number) * np.array(step) + 100), "white")
    for k, digit in enumerate(number):
        drawn(page, SHAPES[int(digit)], 60 + k * step[0], 60 + k * step[1], 100, 7)
    (result,) = read(cli, page)
    assert result["several"] and result["doubtful"] and "capsules-np parse" in result["note"]
    assert cli("predict", "0.png")[1] == "0.png: several digits; `capsules-np parse` reads each\n"


def test_a_scanners_dark_edge_does_not_hide_faint_writing(cli):
    page = Image.new("L", (700, 1000), 245)
    for k in range(6):
        drawn(page, SHAPES[2 + k], 100 + 30 * k, 200, 24, 1, 170)
    ImageDraw.Draw(page).line([(350, 0), (650, 0)], 20)
    assert read(cli, page)[0]["several"]


@pytest.mark.slow
def test_digits_that_touch_get_no_confident_label(cli):
    pages = [Image.new("RGB", (240, 200), "white") for _ in range(10)]
    for k, page in enumerate(pages):
        drawn(drawn(page, SHAPES[3], 60, 50, 100, 7), SHAPES[k], 117, 50, 100, 7)
    assert all(r["doubtful"] and "several digits" in r["note"] for r in read(cli, *pages))


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "renamed.jpg"])
@pytest.mark.parametrize("brands", [b"heic\0\0\0\0mif1heic", b"mif1\0\0\0\0mif1heix"])
def test_heic_is_named(name, brands, cli):
    Path(name).write_bytes(b"\0\0\0\x18ftyp" + brands + bytes(99))
    status, _, err = cli("predict", name)
    assert status == 2 and f"{name}: is a HEIC" in err and "heif-convert" in err


def test_thumbnails_are_kept_only_for_a_plot(cli, monkeypatch):
    kept = []

    def spy(*args, **keywords):
        kept.append(classify_file(*args, **keywords))
        return kept[-1]

    monkeypatch.setattr(predict, "classify_file", spy)
    shaded(SHAPES[3]).save("3.png")
    assert cli("predict", "3.png")[0] == cli("predict", "3.png", "--plot", "seen.png")[0] == 0
    assert kept[0][0].original is None and kept[1][0].original.shape == (200, 150, 3)


@pytest.mark.filterwarnings("ignore:Glyph .* missing")
@pytest.mark.parametrize(
    "classes",
    ["零一二三四五六七八九", [f"Tomato_leaf_{k}_" * 2 + "with_a_fault" for k in range(10)]],
)
def test_the_figure_tells_classes_apart(classes, tmp_path):
    shaded(SHAPES[3]).save(tmp_path / "三.png")
    trained = load_bundled()
    trained = replace(trained, data=replace(trained.data, classes=tuple(classes)))
    figure = predictions_figure(
        trained, [classify_file(trained, str(tmp_path / "三.png"), {}, [])[0]]
    )
    figure.savefig(tmp_path / "figure.png")
    bars = figure.axes[2]
    ticks = max(bars.get_xticklabels(), bars.get_yticklabels(), key=len)
    names = [tick.get_text() for tick in ticks]
    in_any_font = {name.encode("ascii", "replace") for name in names}
    assert len(in_any_font) == 10 and bars.get_title().startswith(names[3])


def test_a_model_of_any_size_is_given_mnists(tmp_path):
    class AnySize:
        def predict(self, params, state, x):
            return np.eye(10)[[x.shape[3]]]

    shaded(SHAPES[3]).save(tmp_path / "3.png")
    trained = load_bundled()
    trained = replace(trained, model=AnySize(), data=replace(trained.data, preparation="resize"))
    reading = classify_file(trained, str(tmp_path / "3.png"), {}, [])[0]
    assert reading.seen.shape == (28, 28, 1) and reading.label == "1"


def test_a_table_gets_a_label_for_each_row(cli, mnist):
    header = ",".join(f"pixel{k}" for k in range(784))
    rows = mnist.test.images[:6].reshape(6, -1)
    np.savetxt("test.csv", rows, "%d", ",", header=header, comments="")
    status, out, _ = cli("predict", "test.csv", "--json")
    assert status == 0 and [row["label"] for row in json.loads(out)] == list(mnist.test.labels[:6])
