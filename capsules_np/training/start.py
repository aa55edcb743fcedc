"""From a model and its data to a run that is ready to step. What cannot work is refused here."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from capsules_np._errors import InputError, SettingError
from capsules_np.datasets.dataset import MNIST_CHECKSUM, Dataset, split_sizes
from capsules_np.datasets.load import load_dataset
from capsules_np.loop import Learner
from capsules_np.papers.catalogue import entry_named
from capsules_np.papers.entry import Entry, Settings
from capsules_np.protocol import Model
from capsules_np.training.batches import INIT_STREAM, steps_per_epoch
from capsules_np.training.checkpoint import Checkpoint, DataRecord
from capsules_np.training.config import config_of
from capsules_np.training.processes import LONG_RUN
from capsules_np.training.shards import shard_size_for

ENOUGH_STEPS = 250  # Adam moves a weight by about the rate a step, however large the batch
SMALLEST_BATCH, WARM_UP = 4, 80
AUGMENTATIONS = ("shift", "rotation", "scale")


def data_for(name: str, path: str | Path | None, **options: Any) -> Dataset:
    """What the named model learns from: its own generated data, or else what is at the path."""
    generate = entry_named(name).task.generate
    if generate and path:
        raise InputError(f"the {name} model generates its own data; leave out --data")
    return generate() if generate else load_dataset(path, **options)


def model_for(name: str, data: Dataset, changes: Mapping[str, Any]) -> Model:
    """The named model, for the data's size, classes and background."""
    entry = entry_named(name)
    if foreign := [key for key in changes if key not in entry.fields]:
        raise SettingError(foreign[0], f"does not apply to the {name} model; leave it out")
    shade = {"background": data.train.background()} if "background" in entry.fields else {}
    return entry.build(data.image_shape, len(data.classes), **shade | dict(changes))


def settings_for(entry: Entry, data: Dataset, given: Mapping[str, Any], cores: int = 1) -> Settings:
    """The recipe, suited to the data and to the run's length. What is `given` always stands."""
    if entry.task.generate and (moves := [key for key in AUGMENTATIONS if key in given]):
        raise SettingError(moves[0], "does not apply to generated scenes; leave it out")
    if len(data.classes) < 2:
        raise InputError("every image has the same label; it needs two classes or more")
    settings = replace(entry.recipe, **given)
    if not entry.task.generate and data.checksum() != MNIST_CHECKSUM:
        settings = replace(_for_own_data(entry, settings, len(data.train)), **given)
    if settings.shift >= min(data.image_shape[:2]):
        raise SettingError("shift", f"{settings.shift} can move an image out of view; lower it")

    examples, _ = split_sizes(len(data.train), limit=settings.limit, hold_out=settings.validation)

    def steps(batch_size: int) -> int:
        return settings.epochs * steps_per_epoch(examples, batch_size)

    size = settings.batch_size
    while "batch_size" not in given and steps(size) < ENOUGH_STEPS and size > SMALLEST_BATCH:
        size //= 2
    # A full rate from the first step saturates the capsules, and 5% of a short run is too few.
    warm_up = max(1, min(WARM_UP, steps(size) // 3))
    settings = replace(settings, batch_size=size, warm_up=warm_up)
    if settings.epochs * examples >= LONG_RUN and not entry.fixed_shards:
        settings = replace(settings, shard_size=shard_size_for(settings, cores))
    return replace(settings, **given)


def _for_own_data(entry: Entry, settings: Settings, examples: int) -> Settings:
    """Safer defaults than MNIST's: a gentler rate, and more epochs for a small data set."""
    epochs = max(settings.epochs, min(30, math.ceil(150 * settings.batch_size / examples)))
    rate = settings.learning_rate * entry.own_data_rate
    return replace(settings, learning_rate=rate, epochs=epochs)


def new_learner(model: Model, rng: np.random.Generator) -> Learner:
    params, state = model.init(rng)
    m, v = ({name: np.zeros_like(p) for name, p in params.items()} for _ in range(2))
    return Learner(params, state, m, v, step=0)


def first_checkpoint(
    name: str,
    model: Model,
    settings: Settings,
    data: Dataset,
    path: str | None = None,
    **reading: Any,
) -> Checkpoint:
    """A run that has taken no step yet."""
    checksum = data.checksum()
    preparation = "mnist" if checksum == MNIST_CHECKSUM else "resize"
    record = DataRecord(
        path, checksum, data.classes, data.train.pixel_range, preparation, reading, readers=2
    )
    learner = new_learner(model, np.random.default_rng([settings.seed, INIT_STREAM]))
    return Checkpoint(name, model, settings, record, learner)


def check_unchanged(start: Checkpoint, given: Mapping[str, Any]) -> None:
    """A resumed run keeps its model and its settings."""
    saved = {"model": start.name} | asdict(start.settings) | config_of(start.model)
    for key, value in given.items():
        if value != saved.get(key):
            raise SettingError(
                key,
                f"differs from this run's {key} = {saved.get(key)}; leave it out to resume, "
                "or start a new run",
            )
