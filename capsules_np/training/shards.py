"""A batch's gradient, spread over threads.

A shard is the few examples of a batch that one thread takes at a time. A run keeps their size, and
adds them in a fixed order, so the number of threads never changes a bit of the result.
"""

import math
from dataclasses import dataclass

from capsules_np._arrays import Array, Map, Params, pieces
from capsules_np.papers.entry import Settings
from capsules_np.protocol import Differentiable, Outcome, check_every_gradient

SMALLEST_SHARD = 4  # every shard reads all the weights, and makes the same calls to NumPy


def shard_size_for(settings: Settings, cores: int) -> int:
    """A shard for each core. On one or two cores, the settings' own size."""
    each = max(SMALLEST_SHARD, math.ceil(settings.batch_size / cores))
    return min(settings.shard_size, each) if cores > 2 else settings.shard_size


@dataclass(frozen=True)
class Sharded:
    """A model that runs both passes on each shard, and adds up the shards' gradients.

    The sum serves as the cache, so each shard's own cache is freed as soon as it is done.
    """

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
        check_every_gradient(params, grads)
        return Outcome(loss, metrics, updated), grads

    def loss_backward(self, dloss: float, cache: Params) -> Params:
        return cache if dloss == 1 else {name: dloss * g for name, g in cache.items()}
