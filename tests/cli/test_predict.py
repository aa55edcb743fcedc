import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from capsules_np.inference.classify import classify_file
from capsules_np.plots.predictions import predictions_figure
from capsules_np.training import load_bundled, load_checkpoint


def enlarged(digit, side):
    return np.asarray(Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC)) / 255


def on_sheet(ink, size, rng):
    sheet, (top, left) = np.zeros(size), (rng.integers(side - len(ink)) for side in size)
    sheet[top : top + len(ink), left : left + len(ink)] = ink
    return sheet


def image(pixels):
    return Image.fromarray(np.rint(255 * np.clip(pixels, 0, 1)).astype(np.uint8))


def crop(picture):
    return picture.crop(picture.point(lambda value: value > 60).getbbox())


def photo(digit, path, rng):
    ink = on_sheet(enlarged(digit, 170), (240, 320), rng)[:, :, None]
    rows, columns = np.indices((240, 320)) / 320
    light = 0.95 - 0.45 * columns - 0.5 * (rows - rng.random()) ** 2 - 0.12 * (rows > columns + 0.3)
    paper = light[:, :, None] * [1, 0.95, 0.85] * (1 - ink * [0.75, 0.7, 0.35])
    exif = Image.Exif()
    exif[0x0112] = 6  # "turn me a quarter clockwise"
    image(np.rot90(paper + rng.normal(0, 0.03, paper.shape))).save(path, "JPEG", exif=exif)


def alpha_only(digit, path, rng):
    layers = np.dstack([np.full((140, 140, 3), rng.integers(2)), enlarged(digit, 140)])
    image(layers).save(path, "PNG")


def thin_pen(digit, path, rng):
    """Wears the strokes down to their middle lines (Zhang and Suen's thinning)."""
    ink = np.pad(enlarged(digit, 112) > 0.4, 1)
    ring = [(1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1)]
    for step in range(24):
        p = np.array([np.roll(ink, shift, (0, 1)) for shift in ring])
        count, rises = p.sum(axis=0), (~p & np.roll(p, -1, axis=0)).sum(axis=0)
        north, east, south, west = np.roll(p[::2], 2 * (step % 2), axis=0)
        inner = (north & east & south) | (east & south & west)
        ink = ink & ~((count >= 2) & (count <= 6) & (rises == 1) & ~inner)
    image(1 - enlarged(255 * ink.astype(np.uint8), 300)).save(path, "PNG")


def small_on_sheet(digit, path, rng):
    sheet = on_sheet(enlarged(digit, 56), (700, 900), rng)
    sheet[rng.integers(700, size=3), rng.integers(900, size=3)] = 1  # dust
    image(1 - sheet).save(path, "BMP")


FORMS = {
    "light on dark": lambda digit, path, rng: Image.fromarray(digit).save(path, "PNG"),
    "dark on paper": lambda digit, path, rng: image(0.9 - 0.7 * enlarged(digit, 200)).save(
        path, "PNG"
    ),
    "16-bit": lambda digit, path, rng: Image.fromarray(60000 - 200 * digit.astype(np.uint16)).save(
        path, "PNG"
    ),
    "palette": lambda digit, path, rng: (
        image(1 - enlarged(digit, 90)[:, :, None] * [0, 1, 1]).quantize(4).save(path, "GIF")
    ),
    "tight crop": lambda digit, path, rng: ImageOps.invert(crop(image(enlarged(digit, 84)))).save(
        path, "PNG"
    ),
    "sheet on a desk": lambda digit, path, rng: image(
        np.pad(0.9 - 0.7 * enlarged(digit, 160), (25, 8), constant_values=0.15)
    ).save(path, "PNG"),
    "photo": photo,
    "alpha only": alpha_only,
    "thin pen": thin_pen,
    "small on a sheet": small_on_sheet,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_redrawn_digits_are_read(form, cli, mnist, rng, request):
    digits = mnist.test.take(slice(request.config.getoption("digits")))
    files = [f"Écrit {k}.IMG" for k in range(len(digits))]
    for digit, file in zip(digits.images[..., 0], files, strict=True):
        FORMS[form](digit, file, rng)
    status, out, _ = cli("predict", "--json", *files)
    results = json.loads(out)
    assert status == 0 and [result["file"] for result in results] == files
    right = np.mean([result["label"] for result in results] == digits.labels)
    print(f"{form}: {right:.1%}")
    assert right >= 0.97


def test_blank_doubtful_and_bad_files_do_not_lose_the_rest(cli, mnist, rng):
    Image.fromarray(mnist.test.images[0, :, :, 0]).save("seven.png")
    image(np.ones((50, 60))).save("white.png")
    image(np.linspace(0.5, 0.9, 300) + rng.normal(0, 0.03, (200, 300))).save("paper.jpg")
    Image.new("RGBA", (9, 9)).save("clear.png")
    image(np.indices((40, 40)).sum(axis=0) % 8 < 2).save("stripes.png")
    image(np.pad(np.maximum(np.eye(30), np.eye(30)[::-1]), 9)).save("cross.png")
    good = ["seven.png", "white.png", "paper.jpg", "clear.png", "cross.png", "stripes.png"]
    status, out, err = cli("predict", *good, "--plot", "seen.png")
    assert status == 0 and "bundled small weights" in err and Image.open("seen.png").height > 1000
    verdicts = [line.split(": ")[1] for line in out.splitlines()]
    assert verdicts[0].startswith("7 (0.9") and verdicts[1:4] == ["blank"] * 3
    assert "doubtful" in verdicts[4] and "several digits" in verdicts[5]

    Path("cut.png").write_bytes(Path("seven.png").read_bytes()[:99])
    status, out, err = cli("predict", "cut.png", "gone.png", *good, "--json")
    assert status == 2 and "cut.png: is not an image" in err and "gone.png: cannot be read" in err
    results = json.loads(out)
    assert [r["label"] for r in results[:4]] == [7, None, None, None]
    assert results[4]["doubtful"] and results[4]["label"] == np.argmax(results[4]["scores"])


def test_a_picture_that_claims_to_be_huge_is_refused(cli):
    Image.new("L", (4, 4)).save("huge.png")
    png = bytearray(Path("huge.png").read_bytes())
    png[16:24] = struct.pack(">II", 10_000, 9_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    Path("huge.png").write_bytes(png)
    status, _, err = cli("predict", "huge.png")
    assert status == 2 and "huge.png: has over 80,000,000 pixels" in err


def test_bad_flags(refused):
    assert "one of the images" in refused("predict", "a.png", "--plot", "./a.png")
    assert "must end in" in refused("predict", "a.png", "--plot", "a.txt")
    assert "does not exist" in refused("predict", "a.png", "--plot", "no/a.png")
    assert "does not classify" in refused("predict", "a.png", "--model", "scae")


@pytest.mark.report
@pytest.mark.slow
def test_own_data_is_only_resized_and_names_stay_plain(cli, toy_arrays):
    names = np.array(["$\\x$", "mid_dle", "é"])
    x, y = toy_arrays["x_train"], toy_arrays["y_train"]
    np.savez("bars.npz", x=x // 16, y=names[y])
    assert cli("train", "--data", "bars.npz", "--batch-size", 8, "--out", "run")[0] == 0
    trained = load_checkpoint("run/model.npz")
    assert (trained.data.preparation, load_bundled().data.preparation) == ("resize", "mnist")

    Image.fromarray(x[0]).resize((80, 72)).convert("RGB").save("$\\y$.png")
    Image.fromarray(x[1] // 16).save("raw.png")
    readings = [classify_file(trained, file, {}, [])[0] for file in ("$\\y$.png", "raw.png")]
    assert [reading.label for reading in readings] == list(names[:2])
    assert np.allclose(readings[1].seen[:, :, 0], x[1] // 16 / 15)
    predictions_figure(trained, readings).savefig("figure.png")
