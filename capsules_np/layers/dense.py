"""A fully connected layer, and a multilayer perceptron with a ReLU between its layers."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from capsules_np._arrays import Array, Params, Shapes, check_shape
from capsules_np.layers.activations import ReluCache, relu_backward, relu_forward


@dataclass(frozen=True)
class DenseCache:
    x: Array
    w: Array


def dense_forward(x: Array, w: Array, b: Array) -> tuple[Array, DenseCache]:
    """y = x w + b.

    x (..., in), w (in, out), b (out,) -> y (..., out).
    """
    inputs, out = check_shape("w", w, ("in", "out"))
    *rows, _ = check_shape("x", x, (*x.shape[:-1], inputs))
    check_shape("b", b, (out,))
    y = np.matmul(x.reshape(-1, inputs), w, dtype=np.result_type(x, w, b))
    y += b
    return y.reshape(*rows, out), DenseCache(x, w)


def dense_backward(dy: Array, cache: DenseCache) -> tuple[Array, Array, Array]:
    """dx = dy wᵀ, dw = xᵀ dy, db = Σ dy over the rows."""
    check_shape("dy", dy, (*cache.x.shape[:-1], cache.w.shape[1]))
    return _input_gradient(dy, cache), *_parameter_gradients(dy, cache)


def _input_gradient(dy: Array, cache: DenseCache) -> Array:
    return (dy.reshape(-1, dy.shape[-1]) @ cache.w.T).reshape(cache.x.shape)


def _parameter_gradients(dy: Array, cache: DenseCache) -> tuple[Array, Array]:
    x, dy = cache.x.reshape(-1, len(cache.w)), dy.reshape(-1, dy.shape[-1])
    return x.T @ dy, dy.sum(axis=0)


def perceptron_shapes(name: str, *sizes: int) -> Shapes:
    """The parameters' shapes, for layers of these sizes. They are called name1, name2 and so on."""
    shapes: Shapes = {}
    for layer, (inputs, out) in enumerate(pairwise(sizes), start=1):
        shapes |= {f"{name}{layer}.w": (inputs, out), f"{name}{layer}.b": (out,)}
    return shapes


@dataclass(frozen=True)
class PerceptronCache:
    name: str
    dense: tuple[DenseCache, ...]
    relu: tuple[ReluCache, ...]  # one fewer, as the last layer has none


def perceptron_forward(
    params: Params, x: Array, *, name: str, layers: int
) -> tuple[Array, PerceptronCache]:
    """x (..., in) -> (..., out), with no ReLU after the last layer."""
    dense_caches, relu_caches = [], []
    for layer in range(1, layers + 1):
        x, dense = dense_forward(x, params[f"{name}{layer}.w"], params[f"{name}{layer}.b"])
        dense_caches.append(dense)
        if layer < layers:
            x, relu = relu_forward(x)
            relu_caches.append(relu)
    return x, PerceptronCache(name, tuple(dense_caches), tuple(relu_caches))


def perceptron_backward(
    dx: Array, cache: PerceptronCache, *, to_input: bool = True
) -> tuple[Params, Array]:
    """Return the gradients of the layers' parameters, and of the input.

    Data needs no gradient. Without `to_input`, the second result is that of the first layer's y.
    """
    grads: Params = {}
    for layer in range(len(cache.dense), 0, -1):
        name, dense = f"{cache.name}{layer}", cache.dense[layer - 1]
        if layer < len(cache.dense):
            dx = relu_backward(dx, cache.relu[layer - 1])
        grads[f"{name}.w"], grads[f"{name}.b"] = _parameter_gradients(dx, dense)
        if layer > 1 or to_input:
            dx = _input_gradient(dx, dense)
    return grads, dx
