"""Starting or resuming a run, for `fit`, the command line and the experiments alike.

Whatever cannot work is refused here, before the first step.
"""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from capsules_np._errors import InputError, SettingError
from capsules_np.datasets.dataset import Dataset
from capsules_np.datasets.load import load_dataset
from capsules_np.datasets.record import DataRecord
from capsules_np.loop import new_learner
from capsules_np.papers.catalogue import build_model, entry_for, entry_named, is_ours, nearest_name
from capsules_np.papers.entry import Entry, Settings
from capsules_np.papers.tasks import GeneratedScenes
from capsules_np.protocol import Model
from capsules_np.training.batches import INIT_STREAM
from capsules_np.training.checkpoint import Checkpoint
from capsules_np.training.config import config_of
from capsules_np.training.defaults import settings_for
from capsules_np.training.fine_tuning import model_to_tune, with_trained_weights
from capsules_np.training.memory import check_memory
from capsules_np.training.run import Run

SETTINGS = [field.name for field in fields(Settings)]


def start_run(
    model: str | Model | Checkpoint,
    data: Dataset,
    given: Mapping[str, Any],
    *,
    threads: int | None = None,
    cores: int = 1,
    path: Path | None = None,
    resume: bool = False,
) -> Run:
    """A new run of a model: by name, as an object, or with a checkpoint's weights to start from.

    With `resume`, it is the rest of the checkpoint's own run.
    `given` has the settings, and the fields of a named model, that the user chose. A new run cuts
    its batches into shards for that many `cores`. It saves itself to `path`, if there is one.
    """
    if resume and isinstance(model, Checkpoint):
        start = _resumed(model, data, given)
        check_memory(start.model, start.settings, data, threads)
    else:
        name, built, settings = _model_and_settings(model, data, given, cores)
        check_memory(built, settings, data, threads)  # before any weights are made
        learner = new_learner(built, np.random.default_rng([settings.seed, INIT_STREAM]))
        start = Checkpoint(name, built, settings, DataRecord.of(data), learner)
        if isinstance(model, Checkpoint):
            start = with_trained_weights(start, model)
    return Run(start, data, path, threads)


def data_for(model: str | Checkpoint, path: str | Path | None, **reading: Any) -> Dataset:
    """What a named model learns from, or what a checkpoint was learning from."""
    name = model if isinstance(model, str) else model.name
    task = entry_named(name).task
    if isinstance(task, GeneratedScenes):
        if path:
            raise InputError(f"the {name} model generates its own data; leave out --data")
        if reading:
            raise SettingError(
                next(iter(reading)), "does not apply to generated scenes; leave it out"
            )
        return task.generate()
    if isinstance(model, str):
        return load_dataset(path, **reading)
    if not path and model.data.path and not Path(model.data.path).exists():
        raise InputError(
            f"this run's data, {model.data.path}, cannot be found; say where it is with --data"
        )
    reading = model.data.reading | reading
    return load_dataset(path or model.data.path, known_classes=model.classes, **reading)


def entry_of(model: str | Model | Checkpoint) -> Entry:
    if isinstance(model, Checkpoint):
        return model.entry
    return entry_named(model) if isinstance(model, str) else entry_for(model)


def _model_and_settings(
    model: str | Model | Checkpoint, data: Dataset, given: Mapping[str, Any], cores: int
) -> tuple[str, Model, Settings]:
    entry = entry_of(model)
    overrides = {key: value for key, value in given.items() if key in SETTINGS}
    changes = {key: value for key, value in given.items() if key not in SETTINGS}
    settings = settings_for(entry, data, overrides, cores)

    if isinstance(model, str):
        shade: dict[str, Any] = (
            {"background": data.train.background()} if "background" in entry.fields else {}
        )
        name = model
        model = build_model(name, data.image_shape, len(data.classes), **shade | changes)
    elif isinstance(model, Checkpoint):
        if changes:
            raise SettingError(next(iter(changes)), "is fixed by the trained weights; leave it out")
        name, model = model.name, model_to_tune(model, data)
    elif changes:
        raise SettingError(next(iter(changes)), "is no setting of a run; give it to the model")
    else:
        known_as = nearest_name(model) if is_ours(type(model)) else None
        name = known_as or type(model).__name__
    if (classes := getattr(model, "classes", len(data.classes))) != len(data.classes):
        raise InputError(
            f"the model has {classes} classes, but y has {len(data.classes)}; build it with "
            f"classes={len(data.classes)}"
        )
    return name, model, settings


def _resumed(start: Checkpoint, data: Dataset, given: Mapping[str, Any]) -> Checkpoint:
    """A resumed run keeps its model, its settings and its data. The data may have moved."""
    if not start.learner.m:
        raise InputError("this checkpoint has no optimiser state to resume from; start a new run")
    saved = {"model": start.name} | asdict(start.settings) | config_of(start.model)
    for key, value in given.items():
        if value != saved.get(key):
            raise SettingError(
                key,
                f"differs from this run's {key} = {saved.get(key)}; leave it out to resume, "
                "or start a new run",
            )

    then, now = start.data, DataRecord.of(data)
    remedy = "pass the original with --data and its flags, or start a new run without --resume"
    if (then.checksum, then.classes) != (now.checksum, now.classes):
        raise InputError(f"this run was started on other data; {remedy}")
    if then.test_checksum not in (None, now.test_checksum):
        raise InputError(f"the test split has changed since this run was started; {remedy}")
    return replace(
        start, data=replace(now, background=then.background, from_arrays=then.from_arrays)
    )
