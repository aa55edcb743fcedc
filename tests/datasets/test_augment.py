import numpy as np

from capsules_np.datasets import random_shift
from capsules_np.datasets.augment import random_rotation, rotations, transform
from capsules_np.layers import reference
from capsules_np.layers.warp import sampled


def test_shifts_reach_every_offset_and_move_channels_together(rng):
    x = np.zeros((400, 7, 9, 2), np.float32)
    x[:, 3, 4] = 1, 2
    shifted = random_shift(x, rng, pixels=2)
    _, rows, columns = np.nonzero(shifted[..., 0])
    assert set(zip(rows - 3, columns - 4, strict=True)) == {
        (r, c) for r in range(-2, 3) for c in range(-2, 3)
    }
    assert shifted.dtype == x.dtype and np.array_equal(shifted[..., 1], 2 * shifted[..., 0])


def test_what_leaves_one_edge_does_not_return_at_the_other(rng):
    x = np.zeros((50, 6, 6, 1))
    x[:, 0] = 1
    assert not random_shift(x, rng, pixels=2)[:, 3:].any()


def test_a_quarter_turn_is_clockwise_and_keeps_the_channels(rng):
    x = rng.random((2, 5, 5, 3))
    turned = transform(x, rotations(np.array([90, 0])))
    assert np.allclose(turned, [np.rot90(x[0], -1), x[1]])


def test_random_rotations_keep_within_their_limits(rng):
    x = np.zeros((300, 21, 21, 1))
    x[:, 10, 17] = 1
    turned = random_rotation(x, rng, degrees=20, scale=0.2)[..., 0]
    rows, columns = np.indices((21, 21)) - 10
    centres = (turned * (columns + 1j * rows)).sum(axis=(1, 2)) / turned.sum(axis=(1, 2))
    assert 18 < np.degrees(np.abs(np.angle(centres))).max() < 22
    assert 0.17 < np.abs(np.abs(centres) / 7 - 1).max() < 0.23


def test_sampling_equals_the_plain_loops_inside_the_image_and_beyond_it(rng):
    images, (rows, columns) = rng.random((3, 5, 7)), rng.uniform(-3, 9, (2, 3, 200))
    assert np.allclose(sampled(images, rows, columns), reference.bilinear(images, rows, columns))


def test_elastic_distortion_is_smooth_and_as_large_as_asked(rng):
    ramp = np.broadcast_to(np.arange(28, dtype=np.float32)[:, None], (400, 28, 28, 1))
    moved = (random_rotation(ramp, rng, degrees=0, scale=0, elastic=0.8) - ramp)[:, 5:-5, 5:-5]
    assert moved.dtype == np.float32 and 0.75 < moved.std() < 0.85
    assert np.diff(moved, axis=2).std() < 0.2 * moved.std()
