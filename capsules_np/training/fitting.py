"""`fit`: from arrays to a trained model, in one call."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capsules_np._errors import InputError, SettingError
from capsules_np.datasets.load import dataset_of_arrays
from capsules_np.papers.tasks import GeneratedScenes
from capsules_np.protocol import Model, check_methods
from capsules_np.training.checkpoint import Checkpoint
from capsules_np.training.diagnosis import diagnosis
from capsules_np.training.progress import note, train_with_progress
from capsules_np.training.run import DivergedError
from capsules_np.training.start import SETTINGS, entry_of, start_run
from capsules_np.training.threads import workers


def fit(
    model: str | Model | Checkpoint,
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

    A checkpoint in its place gives trained weights to start from, and is left as it is.
    Pixels may be bytes or floats, with or without a channel axis, and labels numbers or words.
    A twelfth is held out for validation. `more` takes the other fields of `Settings`, such as
    `shift`, and with a name, the model's own fields, such as `iterations`. If it is interrupted,
    it warns, and returns what it has learned so far.
    """
    more |= dict(epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, seed=seed)
    given = {
        k: a.item() if isinstance(a, np.generic) else a for k, a in more.items() if a is not None
    }
    _check_call(model, given)
    sized = model.model if isinstance(model, Checkpoint) else model
    data = dataset_of_arrays(x, y, getattr(sized, "image_shape", None))
    run = start_run(model, data, given, threads=threads)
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
    except KeyboardInterrupt:
        warnings.warn(
            f"fit was interrupted after step {run.latest.learner.step} of {run.total_steps}, "
            "and returns the model as it was then",
            stacklevel=2,
        )
    except DivergedError as error:
        raise DivergedError(f"{error}; try a lower learning_rate") from None
    return run.latest


def _check_call(model: str | Model | Checkpoint, given: dict[str, Any]) -> None:
    if not isinstance(model, str | Checkpoint):
        check_methods(model, "shapes", "init", "loss_forward", "loss_backward", "predict")
    entry = entry_of(model)
    if isinstance(entry.task, GeneratedScenes):
        raise InputError("this model generates its own scenes; train it with `capsules-np train`")
    if not isinstance(given.get("validation", True), bool):
        raise SettingError("validation", "is True or False; score data of your own with predict")
    known = SETTINGS + sorted(entry.fields)
    if unknown := [key for key in given if key not in known]:
        raise SettingError(unknown[0], f"is no setting of fit; it takes {', '.join(known)}")
