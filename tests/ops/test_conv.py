import numpy as np
import pytest
from numpy.testing import assert_allclose

from capsules_np import ops
from capsules_np.checks import check_gradients, relative_error
from capsules_np.layers import reference as layers_loops
from capsules_np.layers.conv import conv2d_input_backward
from capsules_np.layers.fast_conv.batch_last import conv2d_relu
from capsules_np.layers.fast_conv.image_conv import image_conv_backward, image_conv_forward
from capsules_np.layers.fast_conv.toom_cook import (
    ToomCookCache,
    toom_cook_backward,
    toom_cook_forward,
)


@pytest.mark.parametrize("seed", range(12))
def test_any_kernel_stride_and_padding(seed):
    rng = np.random.default_rng(seed)
    kh, kw, stride, padding = rng.integers((1, 1, 1, 0), (5, 5, 4, 3))
    x = rng.standard_normal((2, kh + rng.integers(4), kw + rng.integers(4), 2))
    inputs = {"x": x, "w": rng.standard_normal((kh, kw, 2, 3)), "b": rng.standard_normal(3)}

    def forward(*arrays):
        return ops.conv2d_forward(*arrays, stride=stride, padding=padding)

    expected = layers_loops.conv2d(**inputs, stride=stride, padding=padding)
    assert_allclose(forward(*inputs.values())[0], expected, atol=1e-12)
    assert max(check_gradients(forward, ops.conv2d_backward, inputs, rng=rng).values()) < 1e-6


@pytest.mark.parametrize("seed", range(12))
def test_the_convolution_for_prediction_equals_the_plain_loops(seed):
    rng = np.random.default_rng(seed)
    kh, kw, stride = rng.integers(1, (6, 6, 4))
    x = rng.standard_normal((2, kh + rng.integers(20), kw + rng.integers(4), 2))
    w, b = rng.standard_normal((kh, kw, 2, 3)), rng.standard_normal(3)
    expected = layers_loops.relu(layers_loops.conv2d(x, w, b, stride=stride))
    for dtype, tolerance in (np.float64, 1e-10), (np.float32, 1e-3):
        inputs = (each.astype(dtype) for each in (x.transpose(1, 2, 3, 0), w, b))
        y = conv2d_relu(*inputs, stride=stride)
        assert y.dtype == dtype
        assert_allclose(y.transpose(3, 0, 1, 2), expected, atol=tolerance)


@pytest.mark.parametrize("forward", [ops.conv2d_forward, ops.fast_conv2d_forward])
@pytest.mark.parametrize(
    ("size", "settings", "cause"),
    [(2, {}, "at least"), (5, {"stride": 0}, "stride"), (5, {"padding": -1}, "padding")],
)
def test_impossible_settings_are_named(forward, size, settings, cause):
    with pytest.raises(ValueError, match=cause):
        forward(np.ones((1, size, size, 8)), np.ones((3, 3, 8, 8)), np.ones(8), **settings)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 3e-4)])
@pytest.mark.parametrize(
    ("size", "kernel", "stride", "padding", "fast"),
    [
        ((20, 20), (9, 9), 2, 0, True),
        ((19, 13), (9, 9), 2, 0, True),
        ((11, 20), (4, 7), 2, 0, True),
        ((10, 7), (3, 5), 1, 0, True),
        ((23, 17), (7, 5), 3, 0, True),
        ((21, 20), (9, 9), 2, 0, True),
        ((28, 28), (9, 9), 2, 0, True),
        ((56, 37), (9, 9), 2, 0, True),
        ((40, 15), (3, 5), 1, 0, True),
        ((60, 23), (17, 6), 2, 0, True),
        ((30, 30), (10, 10), 1, 0, False),
        ((15, 15), (3, 3), 2, 0, False),
        ((8, 8), (3, 3), 1, 1, False),
        ((8, 8), (1, 1), 1, 0, False),
        ((9, 9), (9, 9), 2, 0, False),
    ],
)
def test_fast_equals_plain(size, kernel, stride, padding, fast, dtype, tolerance, rng):
    shapes = (3, *size, 8), (*kernel, 8, 12), (12,)
    inputs = [rng.standard_normal(shape).astype(dtype) for shape in shapes]
    y, plain_cache = ops.conv2d_forward(*inputs, stride=stride, padding=padding)
    y_fast, cache = ops.fast_conv2d_forward(*inputs, stride=stride, padding=padding)
    assert isinstance(cache, ToomCookCache) == fast
    dy = rng.standard_normal(y.shape).astype(dtype)
    plain = y, *ops.conv2d_backward(dy, plain_cache)
    for ours, expected in zip((y_fast, *ops.fast_conv2d_backward(dy, cache)), plain, strict=True):
        assert ours.dtype == dtype
        assert relative_error(ours, expected) < tolerance


def test_the_primary_convolution_needs_19_products_an_axis():
    _, cache = ops.fast_conv2d_forward(
        np.ones((1, 20, 20, 8)), np.ones((9, 9, 8, 8)), np.ones(8), stride=2
    )
    assert sum(len(U) for U in cache.U) == 19 * 19


@pytest.mark.parametrize("seed", range(20))
def test_tiles_of_any_image_match_the_loops(seed):
    rng = np.random.default_rng(seed)
    kh, kw, stride = rng.integers((1, 1, 1), (8, 8, 4))
    x = rng.standard_normal((2, kh + rng.integers(25), kw + rng.integers(25), 2))
    inputs = {"x": x, "w": rng.standard_normal((kh, kw, 2, 2)), "b": rng.standard_normal(2)}
    y, cache = toom_cook_forward(*inputs.values(), stride=stride)
    assert_allclose(y, layers_loops.conv2d(**inputs, stride=stride), atol=1e-9)
    dy = rng.standard_normal(y.shape)
    plain = ops.conv2d_backward(dy, ops.conv2d_forward(*inputs.values(), stride=stride)[1])
    for ours, expected in zip(toom_cook_backward(dy, cache), plain, strict=True):
        assert_allclose(ours, expected, atol=1e-9)


def test_pixels_between_tiles_have_no_gradient(rng, monkeypatch):
    inputs = rng.standard_normal((1, 15, 15, 1)), np.ones((1, 1, 1, 1)), np.ones(1)
    y, cache = toom_cook_forward(*inputs, stride=2)
    expected = np.zeros_like(inputs[0])
    expected[:, ::2, ::2] = y
    # Fresh memory is often 0, which would hide a pixel that is never written.
    monkeypatch.setattr(np, "empty", lambda shape, dtype: np.full(shape, np.nan, dtype))
    assert_allclose(toom_cook_backward(y, cache)[0], expected, atol=1e-9)


def test_a_large_image_is_rounded_no_worse_than_one_tile(rng):
    def error(side):
        shapes = (8, side, side, 16), (9, 9, 16, 16), (16,)
        inputs = [rng.standard_normal(shape) for shape in shapes]
        y, _ = ops.fast_conv2d_forward(*(a.astype(np.float32) for a in inputs), stride=2)
        exact, _ = ops.conv2d_forward(*inputs, stride=2)
        return np.linalg.norm(y - exact) / np.linalg.norm(exact)

    assert max(map(error, (24, 28, 56, 92))) < 1.1 * error(20)


def test_a_filter_too_long_for_a_tile_is_named():
    with pytest.raises(ValueError, match="at most 10 a side, but is 11 x 3"):
        toom_cook_forward(np.ones((1, 20, 20, 1)), np.ones((11, 3, 1, 1)), np.ones(1))


@pytest.mark.parametrize("seed", range(8))
def test_the_image_convolution_equals_the_plain_one(seed):
    rng = np.random.default_rng(seed)
    n, kh, kw, channels = rng.integers(1, 5, 4)
    x = rng.standard_normal((n, kh + rng.integers(4), kw + rng.integers(4), channels))
    inputs = x, rng.standard_normal((kh, kw, channels, 3)), rng.standard_normal(3)
    y, cache = image_conv_forward(*inputs)
    assert_allclose(y, layers_loops.conv2d(*inputs), atol=1e-12)
    dy = rng.standard_normal(y.shape)
    plain = ops.conv2d_backward(dy, ops.conv2d_forward(*inputs)[1])
    ours = conv2d_input_backward(dy, cache.w, cache.windows), *image_conv_backward(dy, cache)
    for gradient, expected in zip(ours, plain, strict=True):
        assert_allclose(gradient, expected, atol=1e-12)
