import json

import numpy as np
import pytest
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from capsules_np.datasets.scenes import placed
from capsules_np.papers.geometric.objects import THRESHOLD
from capsules_np.parsing import parse
from capsules_np.training import load_bundled

WHICH, DEGREES = np.array([0, 1, 4]), np.array([-50, 140, 65])  # a 7, a 2 and a 4


@pytest.fixture(scope="module")
def truth(mnist):
    at = np.array([18 + 20j, 60 + 24j, 38 + 58j])
    return placed(mnist.test.pixels(WHICH)[..., 0], mnist.test.labels[WHICH], at, DEGREES, 84)


def picture(ink, times=1):
    size = times * ink.shape[1], times * ink.shape[0]
    return Image.fromarray(np.uint8(255 * ink)).resize(size, Image.Resampling.BICUBIC)


def assert_matches(objects, truth, times=1):
    assert sorted(int(it["label"]) for it in objects) == sorted(truth.labels)
    for it in objects:
        k = truth.labels.tolist().index(int(it["label"]))
        at = (complex(it["x"], it["y"]) + 0.5 + 0.5j) / times - 0.5 - 0.5j
        assert abs(at - truth.place[k]) < 3 and THRESHOLD < it["presence"] <= 1
        assert 0.75 < it["size"] / times < 1.3
        period = 180 if truth.labels[k] == 0 else 360  # a 0 is the same either way up
        assert abs((it["degrees"] - truth.degrees[k] + period / 2) % period - period / 2) < 25


@pytest.mark.parametrize(("times", "dark", "suffix"), [(1, 0, "png"), (3, 1, "png"), (8, 1, "jpg")])
def test_each_digit_is_found_with_its_pose_in_the_pictures_pixels(times, dark, suffix, truth, cli):
    ink = truth.ink[:76]  # not square
    picture(0.9 - 0.7 * ink if dark else ink, times).save(f"scene.{suffix}")
    status, out, _ = cli("parse", f"scene.{suffix}", "--json")
    (entry,) = json.loads(out)
    assert status == 0 and entry["file"] == f"scene.{suffix}"
    assert all(
        list(it) == ["label", "x", "y", "degrees", "presence", "size"] for it in entry["objects"]
    )
    assert_matches(entry["objects"], truth, times)


def test_python_takes_a_file_or_pixels_and_answers_the_same_each_time(truth, tmp_path):
    picture(truth.ink).save(tmp_path / "scene.png")
    found = parse(tmp_path / "scene.png")
    assert_matches([vars(it) for it in found.objects], truth)
    assert parse(np.uint8(255 * truth.ink)).objects == found.objects
    assert np.mean(found.owner >= 0) > 0.8
    for k, it in enumerate(found.objects):
        assert np.abs(found.vote[found.owner == k] - complex(it.x, it.y)).max() < 6


def test_copies_of_one_digit_are_so_many_objects(mnist):
    objects = parse(np.tile(mnist.test.images[0, :, :, 0], (5, 6))).objects
    cells = {(int(it.y // 28), int(it.x // 28)) for it in objects if it.label == "7"}
    assert len(objects) == 30 and cells == set(np.ndindex(5, 6))


def test_a_large_digit_among_small_ones_is_not_cut_into_strokes(truth, mnist):
    page = np.pad(truth.ink, ((0, 0), (0, 84)))
    page[:, 84:] = np.asarray(picture(mnist.test.pixels(slice(1))[0, :, :, 0], 3)) / 255
    assert sorted(it.label for it in parse(page).objects) == ["2", "4", "7", "7"]


def test_digits_that_touch_are_pulled_apart(mnist):
    pair, at = mnist.test.take(np.array([1, 3])), np.array([18 + 24j, 35 + 24j])
    truth = placed(pair.pixels()[..., 0], pair.labels, at, np.zeros(2), 56)
    assert (truth.layers.min(axis=0) > 0.3).any()
    assert_matches([vars(it) for it in parse(truth.ink).objects], truth)


def test_a_blank_page_and_noise_have_no_object(rng, cli):
    pages = np.ones((60, 90)), rng.random((60, 90)), rng.random((200, 200)) < 0.5, np.ones((1, 1))
    for k, page in enumerate(pages):
        picture(page).save(f"{k}.png")
    status, out, _ = cli("parse", *(f"{k}.png" for k in range(4)), "--plot", "nothing.png")
    assert status == 0 and out.count(": no objects\n") == 4


@pytest.mark.slow
def test_no_kind_of_noise_is_taken_for_a_digit(rng):
    for share in (0.1, 0.3, 0.5):
        assert not any(parse(rng.random((56, 56)) < share).objects for _ in range(8))


@pytest.mark.slow
def test_nor_is_noise_that_is_blurred_or_enlarged(rng):
    for _ in range(4):
        blurred = picture(rng.random((84, 84)) < 0.5).filter(ImageFilter.GaussianBlur(1))
        grain = np.kron(rng.normal(220, 4, (50, 50)), np.ones((3, 3))).astype(np.uint8)
        assert not parse(np.asarray(blurred)).objects and not parse(grain).objects


def test_a_closely_written_number_is_not_one_long_stroke(mnist):
    five, at = mnist.train.take(np.array([0, 2, 5, 7, 15])), 20 + 17 * np.arange(5) + 50j
    objects = parse(placed(five.pixels()[..., 0], five.labels, at, np.zeros(5), 110).ink).objects
    assert (
        len({it.label for it in objects} & set("54237")) >= 3
        and max(it.size for it in objects) < 1.5
    )


def number(mnist, which, degrees=0, size=1, at=0j, side=110):
    """These test digits in a row, on a page whose middle is 0."""
    row, count = mnist.test.take(np.array(which)), len(which)
    along = 19 * (np.arange(count) - (count - 1) / 2) * np.exp(-1j * np.radians(degrees))
    at = size * (side * (0.5 + 0.5j) + at + along)
    images, angles = row.pixels()[..., 0], np.full(count, degrees)
    return placed(images, row.labels, at, angles, size * side, size).ink


@pytest.mark.parametrize(("degrees", "size"), [(0, 1), (90, 1), (180, 1), (0, 3), (-125, 2)])
def test_a_number_is_read_in_order_at_any_angle_and_size(degrees, size, mnist, cli):
    picture(1 - number(mnist, [35, 11, 12, 30], degrees, size)).save("2693.png")
    (entry,) = json.loads(cli("parse", "2693.png", "--json")[1])
    (found,) = entry["numbers"]
    assert list(found) == ["text", "x", "y", "degrees", "objects"] and found["text"] == "2693"
    assert [entry["objects"][k]["label"] for k in found["objects"]] == [2, 6, 9, 3]
    assert abs(complex(found["x"], found["y"]) / size - (55 + 55j)) < 3
    assert abs((found["degrees"] - degrees + 180) % 360 - 180) < 10


@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_numbers_come_line_by_line_and_a_lone_digit_is_one(quarter_turns, mnist):
    rows = {-45 - 40j: [0, 1, 4], 50 - 42j: [30, 35], -30 + 0j: [4, 30, 0], 10 + 45j: [35]}
    page = sum(number(mnist, which, at=at, side=170) for at, which in rows.items())
    found = parse(np.rot90(page, quarter_turns))
    assert [it.text for it in found.numbers] == ["724", "32", "437", "2"]


def test_a_number_says_which_way_up_its_digits_are(mnist):
    ink, at = number(mnist, [35, 11, 30]), np.s_[41:69, 47:63]
    flipped = ink.copy()
    flipped[at] = ink[at][::-1, ::-1]
    assert [parse(page).numbers[0].text for page in (ink, flipped)] == ["263", "293"]


def test_a_dash_is_no_digit_beside_a_number_but_a_rotated_digit_is(mnist):
    page = number(mnist, [0, 1, 4], at=-30j) + number(mnist, [30], 80, at=30 + 30j)
    dash = number(mnist, [2], 105, at=-30 + 30j)
    assert [it.text for it in parse(page + dash).numbers] == ["724", "3"]
    assert [it.text for it in parse(dash).numbers] == ["1"]


def test_a_line_one_pixel_wide_is_no_noise():
    drawing = Image.new("L", (120, 120), 255)
    ImageDraw.Draw(drawing).line([(30, 25), (85, 22), (52, 100)], 0)
    assert [it.label for it in parse(np.asarray(drawing)).objects] == ["7"]


def test_the_text_and_the_plot_show_the_objects(truth, cli):
    picture(truth.ink).save("scene $1.png")
    status, out, _ = cli("parse", "scene $1.png", "--plot", "parse.png")
    assert status == 0 and out.startswith("scene $1.png: 3 objects\n") and "  7 at x " in out
    assert np.ptp(np.asarray(Image.open("parse.png").convert("RGB")), axis=2).max() > 100  # colour


def test_the_text_lists_a_numbers_digits_under_it(mnist, cli):
    picture(number(mnist, [0, 1])).save("72.png")
    lines = cli("parse", "72.png")[1].splitlines()
    assert [line.partition(" at x ")[0] for line in lines[1:]] == ["  72", "    7", "    2"]


def test_a_broken_file_is_named_and_the_others_are_still_read(truth, cli, tmp_path):
    picture(truth.ink, 4).save("good.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "good.png").read_bytes()[:300])
    status, out, err = cli("parse", "cut.png", "missing.png", "good.png", "--json")
    assert status == 2 and [entry["file"] for entry in json.loads(out)] == ["good.png"]
    assert "cut.png: " in err and "missing.png: " in err


@pytest.mark.slow
@pytest.mark.parametrize("side", [21, 60])
def test_too_many_digits_are_refused_before_any_is_routed(side, mnist, cli, monkeypatch):
    monkeypatch.setattr("capsules_np.inference.parse.scene_of", None)
    picture(np.tile(mnist.test.pixels(slice(1))[0, :, :, 0], (side, side))).save("full.png")
    status, _, err = cli("parse", "full.png")
    assert status == 2 and "full.png" in err and "400 digits" in err


def test_another_model_and_a_plot_over_the_image_are_refused(truth, refused):
    picture(truth.ink).save("scene.png")
    load_bundled("cnn").save("cnn.npz")
    assert "geometric" in refused("parse", "scene.png", "--checkpoint", "cnn.npz")
    assert "one of the images" in refused("parse", "scene.png", "--plot", "scene.png")


@pytest.mark.parametrize(
    ("x", "cause"),
    [(np.zeros(9), "shape"), (np.zeros((2, 9, 9)), "shape"), (np.full((9, 9), np.nan), "finite")],
)
def test_an_array_that_is_no_image_is_refused(x, cause):
    with pytest.raises(ValueError, match=cause):
        parse(x)


def test_a_long_row_is_not_taken_for_one_large_stroke(mnist):
    row = np.hstack(mnist.test.pixels(slice(30))[:, :, 2:26, 0])
    assert len(parse(np.pad(row, 35)).objects) == 30


def test_predict_counts_digits_that_are_a_few_pixels_high(cli, mnist):
    row = np.pad(np.hstack(mnist.test.pixels(slice(4))[..., 0]), 10)
    picture(row).resize((66, 24), Image.Resampling.LANCZOS).save("small.png")
    assert "several digits" in cli("predict", "small.png")[1]


def test_a_closely_printed_row_is_not_taken_for_one_large_stroke():
    page = Image.new("L", (560, 180), 255)
    font = ImageFont.truetype(findfont("DejaVu Serif"), 64)
    ImageDraw.Draw(page).text((50, 50), "1234567890", 0, font)
    found = parse(np.asarray(page))
    assert found.numbers[0].text == "1234567890" and max(it.size for it in found.objects) < 4


def test_a_digit_that_is_the_same_either_way_up_points_as_its_number_does():
    page = Image.new("L", (260, 160), 255)
    for left in 70, 125, 180:
        ImageDraw.Draw(page).line([(left + 4, 40), (left - 4, 120)], 0, 6)
    found = parse(np.asarray(page))
    assert found.numbers[0].text == "111" and all(abs(it.degrees) < 30 for it in found.objects)
