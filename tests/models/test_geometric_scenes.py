"""The pyramid, and the scenes that the geometric network trains on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from capsules_np.models import GeometricCapsNet
from capsules_np.papers.geometric import pens, reference
from capsules_np.papers.geometric.model import UNIT
from capsules_np.papers.geometric.parts import find_parts
from capsules_np.papers.geometric.pyramid import in_picture, next_level, pyramid
from capsules_np.papers.geometric.strays import arcs
from capsules_np.papers.geometric.training_scenes import scenes_from, shuffled


@pytest.fixture
def ink(mnist):
    return np.pad(mnist.train.pixels(slice(40))[..., 0], ((0, 0), (8, 8), (8, 8)))


def test_a_level_matches_plain_loops(rng):
    ink = rng.random((9, 13)) ** 3
    assert_allclose(next_level(ink[None])[0], reference.next_level(ink), atol=1e-12)


def test_a_hairline_keeps_its_edges_and_its_position_on_every_level():
    rows, columns = np.indices((400, 400))
    ring = abs(np.hypot(rows - 180, columns - 210) - 120) < 0.5
    levels = list(pyramid(ring[None].astype(np.float32), 8))
    assert len(levels) == 8
    for scale, level in levels:
        assert find_parts(level).present.sum() > 2 * np.pi * 120 / scale
        z = in_picture(np.argwhere(level[0] > 0.5) @ [1j, 1], scale)
        assert np.abs(abs(z - (210 + 180j)) - 120).max() < 1.2 * scale


def test_a_thin_pen_stays_on_the_strokes_and_cuts_none(ink):
    line = pens.skeleton(ink)
    assert (ink[line > 0] > 0.45).all() and line.sum() < 0.5 * (ink > 0.45).sum()
    for bold, thin in zip(ink, line, strict=True):
        pieces = [ndimage.label(x > 0.45, np.ones((3, 3)))[1] for x in (bold, thin)]
        assert pieces[0] == pieces[1]


def test_only_straight_strokes_get_an_upstroke(ink, mnist, rng):
    changed = (pens.with_upstrokes(ink, 1, rng) != ink).any(axis=(1, 2))
    ones = mnist.train.labels[:40] == 1
    assert not changed[~ones].any() and changed[ones].mean() > 0.5


def test_a_scene_has_the_size_that_it_is_labelled_with(ink, rng):
    scenes = scenes_from(ink, rng, sizes=(0.6, 1.3), distortion=0, pens=0, neighbours=1)
    ratio = np.sqrt(pens.moments(scenes.own)[0] / pens.moments(ink)[0])
    assert_allclose(ratio, scenes.size, rtol=0.03)
    assert np.ptp(scenes.size) > 0.5 and scenes.others.any(axis=(1, 2)).all()


def test_an_objects_parts_lie_round_its_pose_and_the_view_repeats(mnist):
    model, x = GeometricCapsNet(10), mnist.train.pixels(slice(32))
    view = model.training_view(x)
    distance = abs(view.parts.z - UNIT * (view.pose[:, :2] @ [1, 1j])[:, None]) / view.pose[:, 2:3]
    assert np.quantile(distance[view.real], 0.95) < 12
    assert view.real[:, :24].mean() > 0.95 and not view.real[:, 24:].any()
    assert np.array_equal(model.training_view(x).patches, view.patches)


@pytest.mark.parametrize("shape", [(1, 5, 9, 1), (3, 40, 12, 3), (7, 1, 1, 1)])
def test_any_batch_of_any_images_gives_finite_scenes(shape, rng):
    for _ in range(4):
        view = GeometricCapsNet(2).training_view(rng.random(shape, np.float32))
        assert np.isfinite(view.patches).all() and np.isfinite(view.pose).all()


def test_shuffling_keeps_the_ink(ink, rng):
    digit = ink[0, 8:-8, 8:-8]
    pieces = shuffled(digit, rng)
    assert np.array_equal(np.sort(pieces, None), np.sort(digit, None)) and (pieces != digit).any()


def test_stray_strokes_keep_off_the_middle(ink, rng):
    strays = arcs(ink, np.full(40, 22 + 22j), 0.5, rng)
    assert not strays[:, 19:26, 19:26].any() and 10 < strays.any(axis=(1, 2)).sum() < 30
