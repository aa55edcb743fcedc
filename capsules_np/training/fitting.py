"""`fit`: from arrays to a trained model, in one call."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capsules_np._errors import InputError, SettingError
from capsules_np.datasets.arrays import dataset_of_arrays
from capsules_np.papers.catalogue import entry_for, entry_named, is_ours, nearest_name
from capsules_np.papers.entry import Settings
from capsules_np.protocol import Model, check_methods
from capsules_np.training.checkpoint import Checkpoint
from capsules_np.training.diagnosis import diagnosis
from capsules_np.training.memory import check_memory
from capsules_np.training.progress import note, train_with_progress
from capsules_np.training.run import DivergedError, Run
from capsules_np.training.start import first_checkpoint, model_for, settings_for
from capsules_np.training.threads import workers


def fit(
    model: str | Model,
    x: ArrayLike,
    y: ArrayLike,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    *,
    progress: bool = True,
    threads: int | None = None,
    **more: Any,
) -> Checkpoint:
    """Train a model, given by name or as an object, on the images x and their labels y.

    Pixels may be bytes or floats, with or without a channel axis, and labels numbers or words.
    A twelfth is held out for validation. `more` takes the other settings (`validation`, `shift`,
    `rotation`, `scale`, `limit`, `shard_size`) and, with a name, the model's own fields, such as
    `iterations`.
    """
    if not isinstance(model, str):
        check_methods(model, "shapes", "init", "loss_forward", "loss_backward", "predict")
    entry = entry_named(model) if isinstance(model, str) else entry_for(model)
    if entry.task.generate:
        raise InputError("this model generates its own scenes; train it with `capsules-np train`")
    data = dataset_of_arrays(x, y, getattr(model, "image_shape", None))

    more |= dict(epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, seed=seed)
    changes = {
        k: a.item() if isinstance(a, np.generic) else a for k, a in more.items() if a is not None
    }
    given = {f.name: changes.pop(f.name) for f in fields(Settings) if f.name in changes}
    if not isinstance(given.get("validation", True), bool):
        raise SettingError("validation", "is True or False; score data of your own with predict")
    if unknown := [key for key in changes if key not in entry.fields]:
        known = [f.name for f in fields(Settings)] + sorted(entry.fields)
        raise SettingError(unknown[0], f"is no setting of fit; it takes {', '.join(known)}")
    settings = settings_for(entry, data, given)
    if isinstance(model, str):
        name, model = model, model_for(model, data, changes)
    elif changes:
        raise SettingError(next(iter(changes)), "is no setting of fit; give it to the model itself")
    else:
        name = (is_ours(type(model)) and nearest_name(model)) or type(model).__name__
    if (classes := getattr(model, "classes", len(data.classes))) != len(data.classes):
        raise InputError(
            f"the model has {classes} classes, but y has {len(data.classes)}; build it with "
            f"classes={len(data.classes)}"
        )
    check_memory(model, settings, data, threads)

    start = first_checkpoint(name, model, settings, data)
    run = Run(replace(start, data=replace(start.data, from_arrays=True)), data)
    if progress:
        note(*data.notes)
    try:
        with workers(threads) as parallel:
            train_with_progress(run, parallel, show=progress)
        run.check_finite()
        if progress:
            held = run.validation if len(run.validation) else run.train.take(slice(500))
            scores = run.scores(held, map)
            note(*diagnosis(run.latest, scores, held.labels, run.train.labels, "{}={}".format))
    except DivergedError as error:
        raise DivergedError(f"{error}; try a lower learning_rate") from None
    return run.latest
