"""A whole run: the loop, with validation, learning curves and checkpoints wrapped round it."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.dataset import Dataset, Split, split_validation
from capsules_np.loop import train_steps
from capsules_np.protocol import Differentiable
from capsules_np.training.batches import BatchAt, batches, steps_per_epoch
from capsules_np.training.checkpoint import Checkpoint
from capsules_np.training.evaluate import predict_split
from capsules_np.training.shards import Sharded, adam_in_blocks
from capsules_np.training.threads import Map

SAVE_EVERY = 120  # seconds


class DivergedError(ArithmeticError):
    """Training has produced a number that is not finite."""


class Run:
    """Carries a checkpoint to the end of its training. `latest` can be saved at any moment."""

    def __init__(
        self,
        start: Checkpoint,
        data: Dataset,
        path: Path | None = None,
        *,
        steps: int | None = None,
        batch_at: BatchAt | None = None,
    ) -> None:
        """It saves to `path`, if given. An experiment may set its own length and batches."""
        settings = start.settings
        self.stand_in: Differentiable | None = None  # works out shards in the model's place
        self.latest, self.path, self.task = start, path, start.entry.task
        self.train, self.validation = split_validation(
            data.train, limit=settings.limit, hold_out=settings.validation
        )
        self.epoch_steps = steps_per_epoch(len(self.train), settings.batch_size)
        self.total_steps = steps or settings.epochs * self.epoch_steps
        self.batch_at = batch_at or batches(
            self.train, len(data.classes), settings, self.task.targets
        )

    def steps(self, parallel: Map) -> Iterator[None]:
        """Train, and yield after each step."""
        model, settings = self.latest.model, self.latest.settings
        self._validate(parallel)  # the run may have been stopped during a validation
        curves = {name: list(values) for name, values in self.latest.curves.items()}
        saved_at = time.monotonic()
        for learner, outcome in train_steps(
            Sharded(self.stand_in or model, settings.shard_size, parallel),
            self.latest.learner,
            self.batch_at,
            steps=self.total_steps,
            learning_rate=settings.learning_rate,
            warm_up=settings.warm_up,
            update=partial(adam_in_blocks, parallel=parallel),
        ):
            if not math.isfinite(outcome.loss):
                raise DivergedError(
                    f"the loss is not finite ({outcome.loss}) at step {learner.step}"
                )
            for name, value in {"loss": outcome.loss, **outcome.metrics}.items():
                curves.setdefault(name, []).append(value)
            self.latest = replace(self.latest, learner=learner, curves=curves)
            self._validate(parallel)
            if learner.step % self.epoch_steps == 0 or time.monotonic() - saved_at > SAVE_EVERY:
                self.save()
                saved_at = time.monotonic()
            yield

    def finish(self) -> Checkpoint:
        """Take every step that is left, on this thread."""
        for _ in self.steps(map):
            pass
        return self.latest

    def scores(self, split: Split, parallel: Map) -> Array:
        latest = self.latest
        scores = predict_split(latest.model, latest.params, latest.state, split, parallel=parallel)
        if not np.isfinite(scores).all():
            raise DivergedError(f"the outputs are not finite after step {latest.learner.step}")
        return scores

    def save(self) -> None:
        """Replace the checkpoint on disk, but never a good one with a broken one."""
        if self.path:
            self.check_finite()
            self.latest.save(self.path)

    def check_finite(self) -> None:
        latest = self.latest
        with np.errstate(all="ignore"):
            scores = latest.model.predict(latest.params, latest.state, self.train.pixels(slice(1)))
        if not all(np.isfinite(array).all() for array in (scores, *latest.params.values())):
            raise DivergedError(f"the model is not finite after step {latest.learner.step}")

    def _validate(self, parallel: Map) -> None:
        """Score the epoch that has just ended, if there is one."""
        done = self.latest.validation_accuracy
        if len(self.validation) and len(done) < self.latest.learner.step // self.epoch_steps:
            score = self.task.score(self.scores(self.validation, parallel), self.validation.labels)
            self.latest = replace(self.latest, validation_accuracy=(*done, score))
