"""A check case for each layer."""

import numpy as np

from capsules_np._arrays import Array
from capsules_np._cases import Case, case_maker, normal
from capsules_np.layers import reference
from capsules_np.layers.activations import (
    relu_backward,
    relu_forward,
    sigmoid_backward,
    sigmoid_forward,
    softmax_backward,
    softmax_forward,
)
from capsules_np.layers.attention import attention_backward, attention_forward
from capsules_np.layers.conv import conv2d_backward, conv2d_forward, conv2d_input_backward
from capsules_np.layers.dense import dense_backward, dense_forward
from capsules_np.layers.fast_conv import fast_conv2d_backward, fast_conv2d_forward
from capsules_np.layers.fast_conv.image_conv import (
    ImageConvCache,
    image_conv_backward,
    image_conv_forward,
)
from capsules_np.layers.fast_conv.toom_cook import toom_cook_backward, toom_cook_forward
from capsules_np.layers.norms import (
    batch_norm_backward,
    batch_norm_forward,
    layer_norm_backward,
    layer_norm_forward,
)
from capsules_np.layers.warp import bilinear_backward, bilinear_forward, warp_backward, warp_forward


def _image_conv_backward(dy: Array, cache: ImageConvCache) -> tuple[Array, Array, Array]:
    dw, db = image_conv_backward(dy, cache)
    return conv2d_input_backward(dy, cache.w, cache.windows), dw, db


def operation_cases(rng: np.random.Generator) -> dict[str, Case]:
    conv2d = case_maker(conv2d_forward, conv2d_backward, reference.conv2d)
    fast_conv2d = case_maker(fast_conv2d_forward, fast_conv2d_backward, reference.conv2d)
    toom_cook = case_maker(toom_cook_forward, toom_cook_backward, reference.conv2d)
    image_conv = case_maker(image_conv_forward, _image_conv_backward, reference.conv2d)
    relu = case_maker(relu_forward, relu_backward, reference.relu)
    sigmoid = case_maker(sigmoid_forward, sigmoid_backward, reference.sigmoid)
    dense = case_maker(dense_forward, dense_backward, reference.dense)
    softmax = case_maker(softmax_forward, softmax_backward, reference.softmax)
    batch_norm = case_maker(batch_norm_forward, batch_norm_backward, reference.batch_norm)
    layer_norm = case_maker(layer_norm_forward, layer_norm_backward, reference.layer_norm)
    attention = case_maker(attention_forward, attention_backward, reference.attention)
    bilinear = case_maker(bilinear_forward, bilinear_backward, reference.bilinear)
    warp = case_maker(warp_forward, warp_backward, reference.warp)

    image = normal(rng, x=(1, 7, 8, 4), w=(3, 2, 4, 5), b=(5,))
    deep = normal(rng, x=(1, 7, 6, 8), w=(3, 4, 8, 9), b=(9,))
    normed = normal(rng, x=(2, 3, 5, 4), gain=(4,), bias=(4,))
    QKV = normal(rng, Q=(2, 3, 8), K=(2, 5, 8), V=(2, 5, 8))
    keys, pairs = np.arange(10).reshape(2, 5) % 3, np.arange(30).reshape(2, 3, 5) % 4
    points = {axis: rng.uniform(-1.5, 4.5, (2, 9)) for axis in ("rows", "columns")}
    poses = {"M": np.eye(2, 3) + 0.2 * rng.standard_normal((2, 3, 2, 3))}
    return {
        "conv2d": conv2d(image),
        "conv2d, stride 2, padding 1": conv2d(image, stride=2, padding=1),
        "fast_conv2d, by Toom-Cook": fast_conv2d(deep, stride=2),
        "relu": relu(normal(rng, x=(3, 4))),
        "sigmoid": sigmoid(normal(rng, x=(3, 4))),
        "dense": dense(normal(rng, x=(2, 3), w=(3, 4), b=(4,))),
        "softmax": softmax(normal(rng, b=(2, 3, 4))),
        "batch_norm": batch_norm(normed),
        "batch_norm, running statistics": batch_norm(normed, statistics=tuple(rng.random((2, 4)))),
        "layer_norm": layer_norm(normed),
        "attention": attention(QKV),
        "attention, 2 heads, keys absent": attention(QKV, heads=2, present=keys),
        "attention, keys for each query": attention(QKV, present=pairs),
        "bilinear": bilinear(normal(rng, images=(2, 3, 4)) | points),
        "warp": warp(normal(rng, templates=(3, 4, 5)) | poses, size=(6, 7)),
        "toom_cook, in tiles": toom_cook(
            normal(rng, x=(1, 18, 15, 2), w=(5, 3, 2, 3), b=(3,)), stride=2
        ),
        "image_conv": image_conv(normal(rng, x=(2, 7, 8, 3), w=(3, 2, 3, 4), b=(4,))),
    }
