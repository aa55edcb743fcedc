"""The loop's two halves, spread over threads: the gradient, and the update.

A shard is the few examples of a batch that one thread takes at a time. A run keeps their size, and
adds them in a fixed order, so the number of threads never changes a bit of the result.
"""

import math
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params, pieces
from capsules_np.loop import Learner, adam_update
from capsules_np.papers.entry import Settings
from capsules_np.protocol import Differentiable, Outcome, check_every_gradient
from capsules_np.training.threads import Map

BLOCK = 1 << 18  # parameters updated at a time: with fewer, the threads queue for the interpreter
SMALLEST_SHARD = 4  # every shard reads all the weights, and makes the same calls to NumPy


def shard_size_for(settings: Settings, cores: int) -> int:
    """A shard for each core. On one or two cores, the settings' own size."""
    each = max(SMALLEST_SHARD, math.ceil(settings.batch_size / cores))
    return min(settings.shard_size, each) if cores > 2 else settings.shard_size


@dataclass(frozen=True)
class Sharded:
    """To the loop, this is the model. Its cache is the gradient itself, so no shard's is kept."""

    model: Differentiable
    shard_size: int
    parallel: Map

    def loss_forward(
        self, params: Params, state: Params, x: Array, targets: Array, *, progress: float = 1.0
    ) -> tuple[Outcome, Params]:
        def shard_gradient(rows: slice) -> tuple[float, Outcome, Params]:
            share = len(x[rows]) / len(x)
            outcome, cache = self.model.loss_forward(
                params, state, x[rows], targets[rows], progress=progress
            )
            return share, outcome, self.model.loss_backward(share, cache)

        loss, grads, updated = 0.0, Params(), Params()
        metrics: dict[str, float] = {}
        shards = pieces(len(x), self.shard_size)
        for share, outcome, shard_grads in self.parallel(shard_gradient, shards):
            loss += share * outcome.loss
            metrics = {k: metrics.get(k, 0) + share * a for k, a in outcome.metrics.items()}
            updated = {k: updated.get(k, 0) + share * a for k, a in outcome.state.items()}
            if grads:
                for name, g in shard_grads.items():
                    grads[name] += g
            else:
                grads = shard_grads
        return Outcome(loss, metrics, updated), grads

    def loss_backward(self, dloss: float, cache: Params) -> Params:
        return cache if dloss == 1 else {name: dloss * g for name, g in cache.items()}


def adam_in_blocks(
    learner: Learner, grads: Params, state: Params, rate: float, *, parallel: Map
) -> Learner:
    """`adam_step`, a block of parameters at a time."""
    check_every_gradient(learner.params, grads)
    t = learner.step + 1
    old = {
        name: [arrays[name].ravel() for arrays in (learner.params, grads, learner.m, learner.v)]
        for name in learner.params
    }
    params, m, v = (
        {name: np.empty(p.shape, p.dtype) for name, p in learner.params.items()} for _ in range(3)
    )

    def update(block: tuple[str, slice]) -> None:
        name, part = block
        results = adam_update(*(array[part] for array in old[name]), t=t, rate=rate)
        for new, result in zip((params, m, v), results, strict=True):
            if result.size == new[name].size:  # one block, so there is nothing to join
                new[name] = result.reshape(new[name].shape).astype(new[name].dtype, copy=False)
            else:
                new[name].ravel()[part] = result

    blocks = [(name, part) for name, p in params.items() for part in pieces(p.size, BLOCK)]
    blocks.sort(key=lambda block: -params[block[0]].size)  # so that the threads finish together
    list(parallel(update, blocks))
    return Learner(params, state, m, v, t)
