"""An ordinary convolutional network with max pooling: the baseline for the capsule networks."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params, Shapes, check_shape
from capsules_np.layers.activations import ReluCache, relu_backward, relu_forward, softmax_forward
from capsules_np.layers.conv import (
    Conv2dCache,
    conv2d_backward,
    conv2d_forward,
    conv2d_weights_backward,
)
from capsules_np.layers.dense import (
    PerceptronCache,
    perceptron_backward,
    perceptron_forward,
    perceptron_shapes,
)
from capsules_np.layers.fast_conv import FastConv2dCache, fast_conv2d_backward, fast_conv2d_forward
from capsules_np.layers.initial import he_init
from capsules_np.papers.cnn.operations import (
    CrossEntropyLossCache,
    MaxPoolCache,
    cross_entropy_loss_backward,
    cross_entropy_loss_forward,
    max_pool_backward,
    max_pool_forward,
)
from capsules_np.protocol import Outcome, batch_accuracy, check_sizes, in_pieces


@dataclass(frozen=True)
class CNNCache:
    conv1: Conv2dCache
    pool1: MaxPoolCache
    relu1: ReluCache
    conv2: FastConv2dCache
    pool2: MaxPoolCache
    relu2: ReluCache
    dense: PerceptronCache


@dataclass(frozen=True)
class CNN:
    """The network's sizes, and its passes. On MNIST it is about as large as `small`'s encoder."""

    image_shape: tuple[int, int, int]  # height, width, channels
    classes: int
    channels: tuple[int, int] = (32, 64)
    kernel: int = 5
    hidden: int = 292
    # This is subtracted from every pixel. Otherwise a bright background would dominate the first
    # layer's output, and all images would look alike.
    background: float = 0.0

    def __post_init__(self) -> None:
        check_sizes(self, smallest_image=3 * self.kernel + 1)

    def forward(self, params: Params, x: Array) -> tuple[Array, CNNCache]:
        """Images x (n, height, width, channels) -> logits (n, j)."""
        check_shape("x", x, ("n", *self.image_shape))
        h, conv1 = conv2d_forward(x - self.background, params["conv1.w"], params["conv1.b"])
        # Pooling before the ReLU gives the same result, and the ReLU has a quarter of the work.
        h, pool1 = max_pool_forward(h)
        h, relu1 = relu_forward(h)
        h, conv2 = fast_conv2d_forward(h, params["conv2.w"], params["conv2.b"])
        h, pool2 = max_pool_forward(h)
        h, relu2 = relu_forward(h)
        logits, dense = perceptron_forward(params, h.reshape(len(x), -1), name="dense", layers=2)
        return logits, CNNCache(conv1, pool1, relu1, conv2, pool2, relu2, dense)

    def backward(self, dlogits: Array, cache: CNNCache, *, to_image: bool = False) -> Params:
        """The parameters' gradients, and with `to_image` the image's too, as "x"."""
        grads, dh = perceptron_backward(dlogits, cache.dense)
        dh = relu_backward(dh.reshape(cache.relu2.y.shape), cache.relu2)
        dh = max_pool_backward(dh, cache.pool2)
        dh, grads["conv2.w"], grads["conv2.b"] = fast_conv2d_backward(dh, cache.conv2)
        dh = relu_backward(dh, cache.relu1)
        dh = max_pool_backward(dh, cache.pool1)
        if to_image:
            grads["x"], grads["conv1.w"], grads["conv1.b"] = conv2d_backward(dh, cache.conv1)
        else:
            grads["conv1.w"], grads["conv1.b"] = conv2d_weights_backward(dh, cache.conv1)
        return grads

    def loss_forward(
        self, params: Params, state: Params, x: Array, targets: Array, *, progress: float = 1.0
    ) -> tuple[Outcome, tuple[CNNCache, CrossEntropyLossCache]]:
        logits, network = self.forward(params, x)
        loss, head = cross_entropy_loss_forward(logits, targets)
        metrics = {"accuracy": batch_accuracy(logits, targets)}
        return Outcome(float(loss), metrics, state), (network, head)

    def loss_backward(self, dloss: float, cache: tuple[CNNCache, CrossEntropyLossCache]) -> Params:
        network, head = cache
        return self.backward(cross_entropy_loss_backward(dloss, head), network)

    @in_pieces
    def predict(self, params: Params, state: Params, x: Array) -> Array:
        """The classes' probabilities, (n, j)."""
        return softmax_forward(self.forward(params, x)[0])[0]

    def shapes(self) -> tuple[Shapes, Shapes]:
        (first, second), k = self.channels, self.kernel
        rows, columns = (((side - k + 1) // 2 - k + 1) // 2 for side in self.image_shape[:2])
        shapes: Shapes = {
            "conv1.w": (k, k, self.image_shape[2], first),
            "conv1.b": (first,),
            "conv2.w": (k, k, first, second),
            "conv2.b": (second,),
        }
        features = rows * columns * second
        return shapes | perceptron_shapes("dense", features, self.hidden, self.classes), {}

    def init(self, rng: np.random.Generator) -> tuple[Params, Params]:
        return he_init(self.shapes()[0], rng), {}

    def floats_per_example(self) -> int:
        """Roughly how many numbers a training step holds in memory for each example."""
        height, width, channels = self.image_shape
        windows = self.kernel**2 * (channels + self.channels[0] // 2)
        return height * width * (windows + 3 * self.channels[0] + self.channels[1])
