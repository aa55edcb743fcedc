"""MNIST's digits, redrawn as people photograph and draw them, and then read by `predict`.

By default there are ten seeded pictures of each kind. That shows when a kind breaks, and is too few
to measure accuracy: docs/pictures.md has the command for that.
"""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

PAPERS = [(1, 1, 1), (1, 1, 1), (1, 0.96, 0.86), (0.9, 0.94, 1), (1, 0.95, 0.55), (1, 0.75, 0.8)]
PENS = [(0.1, 0.1, 0.1), (0.2, 0.25, 0.65), (0.85, 0.2, 0.25), (0.15, 0.5, 0.3), (0.55, 0.55, 0.55)]
RULES = [(0.55, 0.7, 0.9), (0.6, 0.6, 0.6), (0.6, 0.8, 0.65), (0.65, 0.55, 0.85), (0.9, 0.65, 0.5)]


def pick(options, rng):
    return np.array(options[rng.integers(len(options))])


def scaled(x, height, width):
    image = Image.fromarray(x.astype(np.float32))
    return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))


def clouds(shape, cells, rng):
    return scaled(rng.standard_normal(np.broadcast_to(cells, 2)), *shape)


def middle_line(ink):
    """Zhang and Suen's thinning."""
    ring = [(1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1)]
    for step in range(20):
        p = np.array([np.roll(ink, shift, (0, 1)) for shift in ring])
        count, rises = p.sum(axis=0), (~p & np.roll(p, -1, axis=0)).sum(axis=0)
        north, east, south, west = np.roll(p[::2], 2 * (step % 2), axis=0)
        inner = (north & east & south) | (east & south & west)
        ink = ink & ~((count >= 3) & (count <= 6) & (rises == 1) & ~inner)
    return ink


def written(digit, size, rng, pen=None):
    """The digit `size` pixels tall and cropped, redrawn with a pen of this share of its size."""
    side = round(1.4 * size)
    if pen is None and rng.random() < 0.25:  # a marker: the strokes as they are
        ink = np.clip(scaled(digit / digit.max(), side, side) * 4 - 1.3, 0, 1)
    else:
        pen = pen or rng.uniform(0.02, 0.08)
        line = middle_line(np.pad(scaled(digit / digit.max(), 110, 110) > 0.45, 1))
        distance = scaled(ndimage.distance_transform_edt(~line), side, side) * side / 112
        ink = np.clip(max(pen * size / 2, 0.7, 0.5 * side / 112) + 0.5 - distance, 0, 1)
    return ink[np.ix_(*(ndimage.binary_fill_holes(ink.any(axis)) for axis in (1, 0)))]


def placed(ink, shape, rng):
    sheet = np.zeros(shape, np.float32)
    top, left = ((shape[k] - ink.shape[k]) * rng.uniform(0.15, 0.85) for k in (0, 1))
    sheet[int(top) :, int(left) :][: ink.shape[0], : ink.shape[1]] = ink
    return sheet


def grid(shape, degrees):
    """Rows and columns from the middle, in units of the longer side, and turned."""
    r, c = (np.indices(shape, np.float32) - np.float32(shape)[:, None, None] / 2) / max(shape)
    cos, sin = np.float32([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    return cos * r + sin * c, cos * c - sin * r


def lines(shape, pitch, rng, squared):
    """What the rules let through: tilted, in perspective, a little curled and unevenly printed."""
    r, c = grid(shape, rng.normal(0, 4))
    r = (r + rng.normal(0, 0.03) * c**2) / (1 + rng.normal(0, 0.08) * c)
    c = c / (1 + rng.normal(0, 0.08) * r)
    width, side = max(0.8, pitch * rng.uniform(0.015, 0.07)), max(shape)

    def stripes(t, pitch):
        away = np.abs((t * side + rng.uniform(0, pitch)) % pitch - pitch / 2)
        return np.clip(width / 2 + 0.5 - away, 0, 1)

    cover = np.maximum(stripes(r, pitch), squared * stripes(c, pitch))
    cover = cover * rng.uniform(0.4, 1.1) * (1 + 0.1 * clouds(shape, 12, rng))
    margin = stripes(c, 1.2 * side) * (rng.random() < 0.5)
    through = 1 - cover[:, :, None] * (1 - pick(RULES, rng))
    return through * (1 - margin[:, :, None] * [0.1, 0.55, 0.5])


def light(shape, rng):
    """A slope, darker corners, the edge of a shadow, and the shadow of a hand or a phone."""
    r, c = grid(shape, rng.uniform(0, 360))
    lit = np.exp(rng.uniform(0, 0.7) * r - rng.uniform(0, 0.6) * (r**2 + c**2))
    for _ in range(rng.integers(3)):
        r, c = grid(shape, rng.uniform(0, 360))
        inside = np.minimum(r - rng.uniform(-0.2, 0.3), rng.uniform(0.05, 0.6) - abs(c))
        lit = lit * (1 - rng.uniform(0.05, 0.22) * (1 + np.tanh(inside / rng.uniform(0.008, 0.08))))
    return (lit / lit.max() * rng.uniform(0.6, 1))[:, :, None]


def photograph(ink, rng, share=(0.25, 0.75), paper=None, desk=False, side=None):
    size = max(ink.shape)
    short = side or round(size / rng.uniform(*share))
    shape = tuple(rng.permutation([short, round(short * rng.uniform(1, 1.5))]))
    pressure = np.clip(0.9 + 0.12 * clouds(ink.shape, 6, rng), 0.5, 1)
    cover = placed(ink * pressure, shape, rng)
    for _ in range(rng.integers(5)):  # dust
        cover[rng.integers(shape[0]) :, rng.integers(shape[1]) :][:2, :2] = rng.random()
    x = pick(PAPERS, rng) * (1 - cover[:, :, None] * (1 - pick(PENS, rng)))
    x *= 1 + 0.006 * clouds(shape, 60, rng)[:, :, None]
    if paper:
        x *= lines(shape, max(14, size * rng.uniform(0.2, 0.9)), rng, paper == "squared")
    if desk:
        sides = rng.integers(short // 10, short // 2, (2, 2)) * (rng.random((2, 2)) < 0.75)
        sheet = np.pad(np.dstack([x, np.ones(shape)]), [*sides, (0, 0)]).astype(np.float32)
        sheet = ndimage.rotate(sheet, rng.normal(0, 4), reshape=False, order=1)
        shape = sheet.shape[:2]
        grain = 1 + rng.uniform(0, 0.15) * clouds(shape, rng.permutation([6, 90]), rng)
        wood = pick([(0.55, 0.35, 0.2), (0.8, 0.62, 0.4), (0.15, 0.15, 0.17), (0.5, 0.5, 0.5)], rng)
        x = sheet[:, :, :3] + (1 - sheet[:, :, 3:]) * grain[:, :, None] * wood
    x = ndimage.gaussian_filter(x * light(shape, rng), (*[rng.uniform(0.4, 1.1)] * 2, 0))
    return x + rng.normal(0, rng.uniform(0.003, 0.02), (*shape, 1))


def drawing(ink, rng, share=(0.3, 0.97)):
    shape = (round(max(ink.shape) / rng.uniform(*share)),) * 2
    schemes = [((1, 1, 1), (0, 0, 0)), ((0, 0, 0), (1, 1, 1)), ((1, 1, 1), (1, 0.8, 0))]
    schemes += [((0.15, 0.3, 0.2), (0.9, 0.9, 0.9)), ((0.95, 0.95, 0.9), (0, 0, 1))]
    ground, pen = pick(schemes, rng)
    return ground + placed(ink, shape, rng)[:, :, None] * (pen - ground)


def screenshot(ink, rng):
    canvas = image(drawing(ink, rng, (0.4, 0.8)))
    (left, right), (top, bottom) = rng.integers(40, 50 + canvas.width // 2, (2, 2))
    size = (left + canvas.width + right, top + canvas.height + bottom)
    dark = rng.random() < 0.3
    window = Image.new("RGB", size, "#222222" if dark else str(pick(["white", "#e4e4e8"], rng)))
    window.paste(canvas, (left, top))
    draw, text = ImageDraw.Draw(window), "white" if dark else "black"
    if rng.random() < 0.6:
        draw.rectangle([left, top, size[0] - right, size[1] - bottom], None, "grey", 2)
    draw.rectangle([0, 0, size[0], 24], str(pick(["#3060b0", "#cccccc", "#444444"], rng)))
    draw.text((8, 6), "File  Edit  View  Untitled 1", text)
    draw.rectangle([left, size[1] - 32, left + 60, size[1] - 10], None, text)
    draw.text((left + 14, size[1] - 27), "Clear", text)
    return np.asarray(window) / 255


def broken(ink, rng):
    """A pen that skips, or chalk."""
    if rng.random() < 0.3:
        return ink * (clouds(ink.shape, np.array(ink.shape) // 2 + 1, rng) > -0.3)
    points, at = np.argwhere(ink > 0.5), np.indices(ink.shape)
    for point in points[rng.integers(len(points), size=rng.integers(1, 4))]:
        ink = ink * (np.hypot(*(at - point[:, None, None])) > max(ink.shape) * 0.05)
    return ink


def together(inks, gap, rng, stacked=False):
    """In a row or a column. With no gap, each is pushed along until it touches the last."""
    inks = [ink.T if stacked else ink for ink in inks]
    height, size = max(len(ink) for ink in inks), max(inks[0].shape)
    row, left = np.zeros((round(1.2 * height), 3 * size * len(inks))), 0
    for k, ink in enumerate(inks):
        band = row[(height - len(ink)) // 2 + rng.integers(len(row) - height + 1) :][: len(ink)]
        for _ in range(size if k and not gap else 0):
            if left == 0 or (band[:, left : left + ink.shape[1]] * ink).max() > 0.5:
                break
            left -= 1
        spot = band[:, left : left + ink.shape[1]]
        spot[:] = np.maximum(spot, ink)
        left += ink.shape[1] + round(gap * size)
    row = row[:, : np.flatnonzero(row.any(axis=0))[-1] + 1]
    return row.T if stacked else row


def anyhow(ink, rng):
    if rng.random() < 0.4:
        return drawing(ink, rng)
    return photograph(ink, rng, (0.5, 0.8), paper=[None, None, "ruled"][rng.integers(3)])


def image(pixels):
    return Image.fromarray(np.rint(255 * np.clip(pixels, 0, 1)).astype(np.uint8))


def usual(digit, rng, pen=None):
    return written(digit, rng.integers(60, 180), rng, pen)


def on_any_paper(ink, rng, **how):
    return photograph(ink, rng, paper=[None, "ruled", "squared"][rng.integers(3)], **how)


SINGLE = {
    "shade": lambda d, rng: photograph(usual(d, rng), rng),
    "ruled": lambda d, rng: photograph(usual(d, rng), rng, paper="ruled"),
    "squared": lambda d, rng: photograph(usual(d, rng), rng, paper="squared"),
    "desk": lambda d, rng: on_any_paper(usual(d, rng), rng, desk=True, share=(0.35, 0.6)),
    "small": lambda d, rng: on_any_paper(written(d, rng.integers(35, 80), rng), rng, side=900),
    "thin": lambda d, rng: anyhow(written(d, rng.integers(120, 260), rng, pen=0.008), rng),
    "broken": lambda d, rng: anyhow(broken(usual(d, rng, rng.uniform(0.02, 0.07)), rng), rng),
    "drawing": lambda d, rng: drawing(usual(d, rng), rng),
    "screenshot": lambda d, rng: screenshot(written(d, rng.integers(100, 220), rng), rng),
}
SEVERAL = {
    "apart": lambda inks, rng: together(inks, rng.uniform(0.05, 0.8), rng),
    "touching": lambda inks, rng: together(inks, 0, rng),
    "stacked": lambda inks, rng: together(inks[:2], rng.uniform(0.05, 0.5), rng, stacked=True),
    "stacked and touching": lambda inks, rng: together(inks[:2], 0, rng, stacked=True),
}


def several(kind, digits, rng):
    size, pen = rng.integers(50, 110), rng.uniform(0.03, 0.11)
    chosen = digits[rng.integers(len(digits), size=pick([2, 2, 2, 3, 4], rng))]
    inks = [written(digit, size * rng.uniform(0.85, 1.15), rng, pen) for digit in chosen]
    return anyhow(SEVERAL[kind](inks, rng), rng)


def read(cli, pictures):
    files = []
    for k, pixels in enumerate(pictures):
        files.append(f"{k}.jpg")
        image(pixels).save(files[-1], quality=85)
    status, out, _ = cli("predict", "--json", *files)
    assert status == 0
    return json.loads(out)


def known_miss(request, reason):
    request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


@pytest.fixture
def count(request):
    return request.config.getoption("digits") // 10


@pytest.fixture
def rng(kind):
    """Other digits for each kind."""
    return np.random.default_rng([*SINGLE, *SEVERAL].index(kind))


@pytest.mark.parametrize("kind", SINGLE)
@pytest.mark.slow
def test_one_digit_is_read(kind, cli, mnist, rng, count, request):
    if (kind, count) == ("shade", 10):
        known_miss(request, "8 of 10: the model misreads the same two as plain MNIST images")
    if (kind, count) == ("desk", 30):
        known_miss(request, "26 of 30, as docs/pictures.md says")
    digits = mnist.test.take(rng.permutation(len(mnist.test))[:count])
    results = read(cli, (SINGLE[kind](digit, rng) for digit in digits.images[..., 0]))
    labels = [-1 if result["several"] else result["label"] for result in results]
    right = np.mean(labels == digits.labels)
    doubtful = np.mean([result["doubtful"] for result in results])
    told = np.mean([result["several"] for result in results])
    print(f"{kind}: {right:.1%} of {count} right, {doubtful:.1%} doubtful, {told:.1%} several")
    assert right >= 0.9


@pytest.mark.parametrize("kind", SEVERAL)
@pytest.mark.slow
def test_several_digits_get_no_confident_label(kind, cli, mnist, rng, count, request):
    if kind == "stacked and touching":
        known_miss(request, "these often pass for one digit, as docs/pictures.md says")
    results = read(cli, (several(kind, mnist.test.images[..., 0], rng) for _ in range(count)))
    told = np.mean([result["several"] for result in results])
    confident = np.mean([not result["doubtful"] for result in results])
    print(f"{kind}: {told:.1%} of {count} called several, {confident:.1%} given a confident label")
    assert confident <= 0.1
    if (kind, count) == ("touching", 30):
        known_miss(request, "23 of 30; the others are called doubtful")
    assert told >= 0.8
