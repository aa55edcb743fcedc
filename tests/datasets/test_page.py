"""Pages of many digits, and pages of none."""

import numpy as np
import pytest
from scipy import ndimage

from capsules_np.datasets.images import Picture
from capsules_np.pictures.page import CrowdedError, ink_on_page


def page_of(pixels):
    return ink_on_page(Picture(np.clip(pixels, 0, 255).astype(np.uint8)[:, :, None], 255, None))


def in_a_grid(digits, pitch):
    side = round(len(digits) ** 0.5)
    cells = np.pad(digits, [(0, 0), (0, pitch - 28), (0, pitch - 28)])
    return np.block([list(row) for row in cells.reshape(side, side, pitch, pitch)])


@pytest.mark.parametrize(
    ("pitch", "labels", "angles"),
    [(75, range(10), range(360)), (28, range(10), [0]), (28, [1, 7], [90])],
    ids=["large and turned", "dense", "lying down"],
)
@pytest.mark.slow
def test_400_digits_are_all_kept(pitch, labels, angles, mnist, rng):
    digits = mnist.train.images[np.isin(mnist.train.labels, labels)][:400, :, :, 0]
    turned = [ndimage.rotate(x, rng.choice(angles), reshape=False, order=1) for x in digits]
    sheet = in_a_grid(np.array(turned), pitch)
    page = page_of(255 - sheet)
    assert page.scale == 1
    rows, columns = np.nonzero(sheet > 160)
    found = page.ink[rows - round(page.top), columns - round(page.left)] > 0.3
    cell = rows // pitch * 20 + columns // pitch
    assert (np.bincount(cell, found) / np.bincount(cell)).min() > 0.8


@pytest.mark.parametrize("side", [28, 100, 400])
def test_noise_is_no_page(side, rng):
    shape = (side, side)
    noises = (
        rng.integers(256, size=shape),
        rng.normal(180, 15, shape),
        255 * (rng.random(shape) < 0.05),
    )
    assert [page_of(noise) for noise in noises] == [None] * 3


@pytest.mark.slow
def test_thousands_of_digits_are_refused(mnist):
    with pytest.raises(CrowdedError, match="cut it into pieces"):
        page_of(in_a_grid(mnist.train.images[:2500, :, :, 0], 28))
