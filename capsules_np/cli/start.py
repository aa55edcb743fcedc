"""What `train` does before the first step: read the data, and see that the run can work."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from capsules_np._errors import InputError, PathError, SettingError
from capsules_np.cli.smaller import fewer_threads, flags_that_fit
from capsules_np.datasets.dataset import Dataset
from capsules_np.papers.catalogue import entry_named
from capsules_np.training.checkpoint import load_checkpoint
from capsules_np.training.memory import check_memory
from capsules_np.training.run import Run
from capsules_np.training.start import (
    check_unchanged,
    data_for,
    first_checkpoint,
    model_for,
    settings_for,
)
from capsules_np.training.threads import default_threads

Given = dict[str, Any]  # only what the user asked for


def new_run(
    name: str | None,
    source: Path | None,
    path: Path,
    *,
    reading: Given,
    settings: Given,
    changes: Given,
    threads: int | None,
) -> tuple[Run, Dataset]:
    name = name or "small"
    entry = entry_named(name)
    if entry.task.generate and reading:
        raise SettingError(next(iter(reading)), "does not apply to generated scenes; leave it out")
    data = data_for(name, source, **reading)
    try:
        # By the machine's cores, since the threads that are asked for never change a result.
        chosen = settings_for(entry, data, settings, default_threads())
        model = model_for(name, data, changes)
    except SettingError:
        raise
    except InputError as error:  # no setting is at fault, so the data is
        raise PathError(source or "the bundled MNIST", str(error)) from None
    check_memory(
        model, chosen, data, threads, lambda: flags_that_fit(name, data, settings, changes, threads)
    )
    if source and "image_shape" not in entry.fields:  # it takes any size, but learns this one
        reading = {"image_size": data.image_shape[:2]} | reading
    where = str(source.resolve()) if source else None
    return Run(first_checkpoint(name, model, chosen, data, where, **reading), data, path), data


def resumed_run(
    name: str | None,
    source: Path | None,
    path: Path,
    *,
    reading: Given,
    settings: Given,
    changes: Given,
    threads: int | None,
) -> tuple[Run, Dataset]:
    start = load_checkpoint(path)
    if not start.learner.m:
        raise PathError(path, "holds weights but no optimiser state; start a new run instead")
    check_unchanged(start, {"model": name or start.name} | settings | changes)
    where = source or start.data.path
    flags = start.data.reading | start.implied_reading | reading
    data = data_for(start.name, where, **flags)
    if data.checksum() != start.data.checksum or data.classes != start.data.classes:
        raise PathError(
            path,
            f"was started on other data than {where or 'the bundled MNIST'} now gives; pass the "
            "original with --data and its flags, or start a new run without --resume",
        )
    check_memory(start.model, start.settings, data, threads, lambda: fewer_threads(start, data))
    record = replace(start.data, reading=start.data.reading | reading)
    if source:  # the same data, which may have moved
        record = replace(record, path=str(source.resolve()))
    return Run(replace(start, data=record), data, path), data
