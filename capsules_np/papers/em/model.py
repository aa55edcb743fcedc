"""Matrix capsules with EM routing (Hinton, Sabour and Frosst, 2018)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from capsules_np._arrays import Array, Params, Shapes, check_shape
from capsules_np.layers.activations import ReluCache, relu_backward, relu_forward
from capsules_np.layers.conv import (
    Conv2dCache,
    conv2d_forward,
    conv2d_input_backward,
    conv2d_weights_backward,
)
from capsules_np.layers.initial import he_init, normal
from capsules_np.layers.windows import output_size
from capsules_np.papers.em.capsule_layers import (
    ENTRIES,
    ClassCapsulesCache,
    ConvCapsulesCache,
    PrimaryMatrixCapsulesCache,
    class_capsules_backward,
    class_capsules_forward,
    conv_capsules_backward,
    conv_capsules_forward,
    primary_matrix_capsules_backward,
    primary_matrix_capsules_forward,
)
from capsules_np.papers.em.spread_loss import (
    SpreadLossCache,
    spread_loss_backward,
    spread_loss_forward,
)
from capsules_np.protocol import Outcome, batch_accuracy, check_sizes, in_pieces

FIRST_KERNEL, CAPSULE_KERNEL = 5, 3
FIRST_MARGIN, LAST_MARGIN = 0.2, 0.9
EMPTY_CLASS_LOGIT = -2.5  # at the start, the logit of a class to which no child is assigned
ROUTING_PARAMS = ("W", "beta_u", "beta_a")  # the parameters of a layer that routes


@dataclass(frozen=True)
class EMCapsNetCache:
    conv: Conv2dCache
    relu: ReluCache
    primary: PrimaryMatrixCapsulesCache
    caps1: ConvCapsulesCache
    caps2: ConvCapsulesCache
    classes: ClassCapsulesCache


@dataclass(frozen=True)
class EMCapsNet:
    """The network's sizes, and its passes."""

    image_shape: tuple[int, int, int]  # height, width, channels
    classes: int
    widths: tuple[int, int, int, int] = (64, 4, 4, 4)  # the paper's A, B, C and D
    iterations: int = 2
    lambda_step: float = 0.01  # λ is this at the first iteration, twice this at the second, ...
    class_lambda_step: float = 0.03
    var_floor: float = 1e-2
    input_gain: float = 3.0  # brings pixels in [0, 1] to a variance near 1
    # This is subtracted from every pixel. Otherwise a bright background would dominate the first
    # layer's output, and all images would look alike.
    background: float = 0.0

    def __post_init__(self) -> None:
        # The class layer needs one position. That takes 3 positions of the layer below, which take
        # 7 primary positions, which take 17 pixels.
        check_sizes(self, smallest_image=17)

    def forward(self, params: Params, x: Array) -> tuple[tuple[Array, Array], EMCapsNetCache]:
        """Images x (n, height, width, channels) -> class poses (n, j, 4, 4), activations (n, j)."""
        check_shape("x", x, ("n", *self.image_shape))
        caps1_params, caps2_params, class_params = (
            [params[f"{layer}.{name}"] for name in ROUTING_PARAMS]
            for layer in ("caps1", "caps2", "class")
        )
        hidden = self._routing_settings(self.lambda_step)
        last = self._routing_settings(self.class_lambda_step)

        x = self.input_gain * (x - self.background)
        h, conv = conv2d_forward(x, params["conv.w"], params["conv.b"], stride=2)
        h, relu = relu_forward(h)
        # From here on, `capsules` is a layer's poses M and its activations a.
        capsules, primary = primary_matrix_capsules_forward(
            h, params["primary.w"], params["primary.b"]
        )
        capsules, caps1 = conv_capsules_forward(*capsules, *caps1_params, stride=2, **hidden)
        capsules, caps2 = conv_capsules_forward(*capsules, *caps2_params, stride=1, **hidden)
        capsules, classes = class_capsules_forward(*capsules, *class_params, **last)
        return capsules, EMCapsNetCache(conv, relu, primary, caps1, caps2, classes)

    def backward(
        self, upstream: tuple[Array, Array], cache: EMCapsNetCache, *, to_image: bool = False
    ) -> Params:
        """(dM, da) -> every parameter's gradient. `to_image` adds the image's gradient, as "x"."""
        grads: Params = {}
        dM, da, *class_grads = class_capsules_backward(upstream, cache.classes)
        dM, da, *caps2_grads = conv_capsules_backward((dM, da), cache.caps2)
        dM, da, *caps1_grads = conv_capsules_backward((dM, da), cache.caps1)
        dh, grads["primary.w"], grads["primary.b"] = primary_matrix_capsules_backward(
            (dM, da), cache.primary
        )
        dh = relu_backward(dh, cache.relu)
        grads["conv.w"], grads["conv.b"] = conv2d_weights_backward(dh, cache.conv)
        if to_image:
            dx = conv2d_input_backward(dh, cache.conv.w, cache.conv.windows)
            grads["x"] = self.input_gain * dx

        routed = {"caps1": caps1_grads, "caps2": caps2_grads, "class": class_grads}
        for layer, arrays in routed.items():
            grads |= {f"{layer}.{name}": g for name, g in zip(ROUTING_PARAMS, arrays, strict=True)}
        return grads

    def loss_forward(
        self, params: Params, state: Params, x: Array, targets: Array, *, progress: float = 1.0
    ) -> tuple[Outcome, tuple[EMCapsNetCache, SpreadLossCache]]:
        (_, a), network = self.forward(params, x)
        margin = FIRST_MARGIN + progress * (LAST_MARGIN - FIRST_MARGIN)
        loss, spread = spread_loss_forward(a, targets, margin=margin)
        # The margin grows during training, so the loss can rise while the model improves. We
        # therefore also log the loss at a fixed margin.
        fixed, _ = spread_loss_forward(a, targets, margin=LAST_MARGIN)
        metrics = {"fixed_margin_loss": float(fixed), "accuracy": batch_accuracy(a, targets)}
        return Outcome(float(loss), metrics, state), (network, spread)

    def loss_backward(self, dloss: float, cache: tuple[EMCapsNetCache, SpreadLossCache]) -> Params:
        network, spread = cache
        da = spread_loss_backward(dloss, spread)
        dM = np.zeros((*da.shape, 4, 4), da.dtype)  # the loss never reads the class poses
        return self.backward((dM, da), network)

    @in_pieces
    def predict(self, params: Params, state: Params, x: Array) -> Array:
        """The class capsules' activations, (n, j)."""
        (_, a), _ = self.forward(params, x)
        return a

    def _routing_settings(self, lambda_step: float) -> dict[str, Any]:
        lambdas = [lambda_step * (t + 1) for t in range(self.iterations)]
        return {"lambdas": lambdas, "var_floor": self.var_floor, "normalise_cost": True}

    def shapes(self) -> tuple[Shapes, Shapes]:
        A, B, C, D = self.widths
        shapes: Shapes = {
            "conv.w": (FIRST_KERNEL, FIRST_KERNEL, self.image_shape[2], A),
            "conv.b": (A,),
            "primary.w": (A, ENTRIES * B),
            "primary.b": (ENTRIES * B,),
        }
        window = (CAPSULE_KERNEL, CAPSULE_KERNEL)
        pairs = {"caps1": (*window, B, C), "caps2": (*window, C, D), "class": (D, self.classes)}
        for layer, pair in pairs.items():
            shapes[f"{layer}.W"] = (*pair, 4, 4)
            shapes[f"{layer}.beta_u"] = shapes[f"{layer}.beta_a"] = (pair[-1],)
        return shapes, {}

    def init(self, rng: np.random.Generator) -> tuple[Params, Params]:
        shapes, _ = self.shapes()
        params = he_init(shapes, rng)
        # A parent averages its votes, and purely random votes would average to nearly 0. So each W
        # starts as half the identity, plus noise.
        for name in ("caps1.W", "caps2.W", "class.W"):
            params[name] = 0.5 * np.eye(4, dtype=np.float32) + normal(shapes[name], 0.5, rng)
        # A class with no children has the activation sigmoid(λ β_a), which is 0.5 if β_a = 0. As λ
        # is so small, Adam would need the whole run to lower that, so β_a starts low.
        params["class.beta_a"] += EMPTY_CLASS_LOGIT / (self.iterations * self.class_lambda_step)
        return params, {}

    def floats_per_example(self) -> int:
        """Roughly how many numbers a training step holds in memory for each example."""
        A, B, C, D = self.widths
        primary = [output_size(size, FIRST_KERNEL, 2) for size in self.image_shape[:2]]
        caps1 = [output_size(size, CAPSULE_KERNEL, 2) for size in primary]
        caps2 = [output_size(size, CAPSULE_KERNEL) for size in caps1]
        pairs = caps1[0] * caps1[1] * CAPSULE_KERNEL**2 * B * C
        pairs += caps2[0] * caps2[1] * (CAPSULE_KERNEL**2 * C + self.classes) * D
        features = FIRST_KERNEL**2 * self.image_shape[2] + 4 * A + 4 * ENTRIES * B
        # Each round but the last keeps two arrays the size of the votes, and makes one more in the
        # backward pass, which needs three besides.
        copies = 3 * max(1, self.iterations - 1) + 3
        return primary[0] * primary[1] * features + pairs * ENTRIES * copies
