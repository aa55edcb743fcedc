"""A toy GLOM (Hinton, 2021): at each position, a column with a level of parts and of objects."""

from dataclasses import dataclass, replace

import numpy as np

from capsules_np._arrays import Array, Params, Shapes, check_shape, rng_at
from capsules_np.layers.attention import AttentionCache, attention_backward, attention_forward
from capsules_np.layers.dense import (
    PerceptronCache,
    perceptron_backward,
    perceptron_forward,
    perceptron_shapes,
)
from capsules_np.layers.initial import he_init
from capsules_np.papers.glom.losses import (
    ChangeLossCache,
    IslandLossCache,
    change_loss_backward,
    change_loss_forward,
    island_loss_backward,
    island_loss_forward,
)
from capsules_np.protocol import Outcome, check_sizes, in_pieces

CELL = 5  # a cell's row and column, and which of three kinds of part it shows


@dataclass(frozen=True)
class GlomStepCache:
    up: PerceptronCache
    down: PerceptronCache
    attention: tuple[AttentionCache, ...]  # for parts and for objects; or empty


@dataclass(frozen=True)
class GlomCache:
    levels: tuple[Array, ...]  # after each step: (2, n, cells, width), for parts and for objects
    see: PerceptronCache
    steps: tuple[GlomStepCache, ...]


LossCache = tuple[GlomCache, IslandLossCache, IslandLossCache, ChangeLossCache]


def _add(total: Params, grads: Params) -> None:
    for name, g in grads.items():
        total[name] = total.get(name, 0) + g


@dataclass(frozen=True)
class Glom:
    """The network's sizes, and its passes. Every column and every step has the same weights."""

    width: int = 32
    hidden: int = 64
    iterations: int = 8
    attention: bool = True
    reach: float = 0.5  # how far attention looks; neighbouring cells are 0.5 apart
    longest: int = 3  # a training batch takes from 1 to this many times `iterations` steps
    change_weight: float = 3.0  # of the loss on any change after `iterations` steps

    def __post_init__(self) -> None:
        check_sizes(self)

    def step_forward(
        self, params: Params, L: Array, seen: Array, x: Array
    ) -> tuple[Array, GlomStepCache]:
        """A level becomes the mean of itself, bottom-up, top-down (if it has one) and attention."""
        parts, objects = L
        from_parts, up = perceptron_forward(params, parts, name="up", layers=2)
        # Which part an object has depends on the position, so the top-down net is given that.
        from_objects, down = perceptron_forward(
            params, np.dstack([objects, x[:, :, :2]]), name="down", layers=2
        )
        total = np.stack([parts + seen + from_objects, objects + from_parts])
        near = sum(np.abs(x[:, :, None, h] - x[:, None, :, h]) for h in (0, 1)) <= self.reach
        attended = [
            attention_forward(level, level, level, present=np.asarray(near))
            for level in L
            if self.attention
        ]
        for level, (mean, _) in enumerate(attended):
            total[level] += mean
        return total / self._terms(L), GlomStepCache(
            up, down, tuple(cache for _, cache in attended)
        )

    def step_backward(self, dL: Array, cache: GlomStepCache) -> tuple[Params, Array, Array]:
        """Return the parameters' gradients, the earlier dL, and dseen."""
        dtotal = dL / self._terms(dL)
        down_grads, dobjects = perceptron_backward(dtotal[0], cache.down)
        up_grads, dparts = perceptron_backward(dtotal[1], cache.up)
        dL = dtotal + np.stack([dparts, dobjects[:, :, :-2]])
        for level, attention in enumerate(cache.attention):
            dL[level] += sum(attention_backward(dtotal[level], attention))  # query, key and value
        return up_grads | down_grads, dL, dtotal[0]

    def _terms(self, like: Array) -> Array:
        return (np.array([3, 2], like.dtype) + self.attention)[:, None, None, None]

    def forward(self, params: Params, x: Array) -> tuple[Array, GlomCache]:
        """Scenes x (n, cells, 5) -> the last embeddings, (2, n, cells, width)."""
        check_shape("x", x, ("n", "cells", CELL))
        seen, see = perceptron_forward(params, x, name="see", layers=2)
        L, levels, steps = np.stack([seen, np.zeros_like(seen)]), [], []
        for _ in range(self.iterations):
            L, step = self.step_forward(params, L, seen, x)
            levels.append(L)
            steps.append(step)
        return L, GlomCache(tuple(levels), see, tuple(steps))

    def backward(self, dL: Array, cache: GlomCache) -> Params:
        """Back through time. A weight's gradient is the sum over the steps that used it.

        dL is for the last step's embeddings, or has a first axis for each of the last few steps.
        """
        from_loss = list(dL.reshape(-1, *cache.levels[0].shape))
        grads: Params = {}
        dL, dseen = np.zeros_like(from_loss[0]), np.zeros_like(from_loss[0][0])
        for step in reversed(cache.steps):
            if from_loss:
                dL = dL + from_loss.pop()
            step_grads, dL, dseen_now = self.step_backward(dL, step)
            dseen += dseen_now
            _add(grads, step_grads)
        return grads | perceptron_backward(dseen + dL[0], cache.see)[0]

    def training_steps(self, progress: float) -> int:
        """A random number for each batch, so that the islands must be right at every step."""
        rng = rng_at(progress)
        return int(rng.integers(self.iterations, self.longest * self.iterations + 1))

    def loss_forward(
        self, params: Params, state: Params, x: Array, targets: Array, *, progress: float = 1.0
    ) -> tuple[Outcome, LossCache]:
        """`targets` (n, 2, cells, cells) say which cells share a part, and which an object.

        The loss looks at step number `iterations`, and at every later one.
        """
        _, network = replace(self, iterations=self.training_steps(progress)).forward(params, x)
        L = np.stack(network.levels[self.iterations - 1 :])  # (steps, 2, n, cells, width)
        same = np.concatenate([targets] * len(L))  # each step counts as one more batch
        part_loss, parts = island_loss_forward(np.concatenate(L[:, 0]), same[:, 0])
        object_loss, objects = island_loss_forward(np.concatenate(L[:, 1]), same[:, 1])
        change_loss, change = change_loss_forward(L)

        loss = float(part_loss + object_loss + self.change_weight * change_loss)
        metrics = {"part_loss": float(part_loss), "object_loss": float(object_loss)}
        return Outcome(loss, metrics, state), (network, parts, objects, change)

    def loss_backward(self, dloss: float, cache: LossCache) -> Params:
        network, parts, objects, change = cache
        dL = change_loss_backward(self.change_weight * dloss, change)
        for level, islands in enumerate((parts, objects)):
            dL[:, level] += island_loss_backward(dloss, islands).reshape(dL[:, level].shape)
        return self.backward(dL, network)

    @in_pieces
    def predict(self, params: Params, state: Params, x: Array) -> Array:
        """The last embeddings at the level of objects, (n, cells, width)."""
        return self.forward(params, x)[0][1]

    def shapes(self) -> tuple[Shapes, Shapes]:
        shapes: Shapes = {}
        for name, inputs in {"see": CELL, "up": self.width, "down": self.width + 2}.items():
            shapes |= perceptron_shapes(name, inputs, self.hidden, self.width)
        return shapes, {}

    def init(self, rng: np.random.Generator) -> tuple[Params, Params]:
        params = he_init(self.shapes()[0], rng)
        # Embeddings that start far apart would get no push from exp(−D), and a strong pull.
        return params | {k: 0.3 * p for k, p in params.items() if k.endswith("2.w")}, {}

    def floats_per_example(self) -> int:
        return 18 * self.longest * self.iterations * (6 * self.hidden + 12 * self.width)
