"""Checkpoints: one pickle-free .npz that holds a run. docs/formats.md describes it."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capsules_np._arrays import Array, Params, Shapes
from capsules_np._errors import InputError, PathError
from capsules_np._files import atomic_write, read_npz
from capsules_np.datasets.arrays import images_of, scale_of
from capsules_np.datasets.bundled import bundled_folder
from capsules_np.datasets.dataset import Split
from capsules_np.loop import Learner
from capsules_np.papers.catalogue import CATALOGUE, entry_for, entry_named, is_ours
from capsules_np.papers.entry import Entry, Settings
from capsules_np.protocol import Model, parameter_count
from capsules_np.training.config import WrongClassError, restored, stored, with_tuples
from capsules_np.training.config import config_of as config_of  # a released path
from capsules_np.training.evaluate import predict_split

FORMAT_VERSION = 1


@dataclass(frozen=True)
class DataRecord:
    """What a model was trained on."""

    path: str | None  # None for the bundled MNIST
    checksum: int
    classes: tuple[str, ...]
    pixel_range: tuple[float, float]
    preparation: str = "resize"  # of a new picture: "mnist" crops and centres it as MNIST was
    reading: dict[str, Any] = field(default_factory=dict)  # the keywords given to load_dataset
    from_arrays: bool = False  # it was given to `fit`, and `predict` takes pixels on that scale
    readers: int = 1  # which read it; the first ones never transposed, resized or unstacked arrays


@dataclass(frozen=True)
class Checkpoint:
    name: str
    model: Model
    settings: Settings
    data: DataRecord
    learner: Learner
    curves: dict[str, list[float]] = field(default_factory=dict)  # a value for each step
    validation_accuracy: tuple[float, ...] = ()  # a value for each epoch

    @property
    def params(self) -> Params:
        return self.learner.params

    @property
    def state(self) -> Params:
        return self.learner.state

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each column of the scores."""
        return self.data.classes

    @property
    def entry(self) -> Entry:
        named = self.name in CATALOGUE and is_ours(type(self.model))
        return CATALOGUE[self.name] if named else entry_for(self.model)

    @property
    def implied_reading(self) -> dict[str, Any]:
        """The keywords that make today's `load_dataset` read as this model's readers did."""
        shape = getattr(self.model, "image_shape", None)
        if self.data.readers > 1 or not (self.data.path and shape):
            return {}
        size = {"image_size": shape} if "image_size" in self.data.reading else {}
        return {"transpose": False, "row_shape": shape} | size

    def predict(self, x: ArrayLike) -> Array:
        """A classifier's scores (n, classes), for images in the form that `fit` was given.

        Any other checkpoint takes floats in [0, 1], or whole numbers as its data stored them.
        docs/library.md says what the models that do not classify take and give.
        """
        if self.entry.task.generate:  # scenes, and no pixels
            return self.model.predict(self.params, self.state, np.asarray(x))
        images = images_of(x, getattr(self.model, "image_shape", None), [])
        if self.data.from_arrays or (images.dtype.kind in "iu" and images.max() > 1):
            split = Split(images, np.zeros(len(images)), scale_of(images, self.data.pixel_range))
            return predict_split(self.model, self.params, self.state, split)
        return self.model.predict(self.params, self.state, images)

    def save(self, path: str | Path) -> None:
        """Write one .npz, whole or not at all, for `load_checkpoint` to open."""
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        save_checkpoint(path, self)

    def __repr__(self) -> str:
        names = ", ".join(self.classes[:10]) + (", ..." if len(self.classes) > 10 else "")
        lines = [
            f"{self.name}: {parameter_count(self.model):,} parameters, "
            f"trained for {self.learner.step:,} steps",
            f"  {len(self.classes):,} classes: {names}",
        ]
        if losses := self.curves.get("loss", [])[: self.learner.step][-20:]:
            lines.append(f"  training loss {np.mean(losses):.4f}")
        if self.validation_accuracy:
            task = self.entry.task
            lines.append(f"  validation {task.metric} {task.show(self.validation_accuracy[-1])}")
        return "\n".join(lines)

    def without_optimiser(self) -> "Checkpoint":
        """A third of the size, and good for everything but resuming."""
        return replace(self, learner=replace(self.learner, m={}, v={}))


def save_checkpoint(path: str | Path, checkpoint: Checkpoint) -> None:
    """Write the file atomically."""
    learner = checkpoint.learner
    meta = stored(checkpoint.name, checkpoint.model) | {
        "settings": asdict(checkpoint.settings),
        "data": asdict(checkpoint.data),
        "step": learner.step,
        "validation_accuracy": checkpoint.validation_accuracy,
    }
    groups = {"params": learner.params, "state": learner.state}
    groups |= {"adam_m": learner.m, "adam_v": learner.v}
    groups["curves"] = {
        name: np.array(values[: learner.step], np.float32)
        for name, values in checkpoint.curves.items()
        if learner.step
    }
    arrays: dict[str, Any] = {
        f"{group}/{name}": array for group in groups for name, array in groups[group].items()
    }
    with atomic_write(Path(path)) as file:
        np.savez(file, format_version=FORMAT_VERSION, meta=json.dumps(meta), **arrays)


def load_checkpoint(path: str | Path, *, model_class: type | None = None) -> Checkpoint:
    """Read a checkpoint, and check that it is whole. A model of your own needs its class."""
    arrays = read_npz(Path(path))
    version = arrays.get("format_version", np.array(None))
    if "meta" not in arrays or version.shape or version.dtype.kind not in "iu" or version < 1:
        raise PathError(path, "is not a checkpoint; use the model.npz that `train` wrote")
    if version > FORMAT_VERSION:
        raise PathError(
            path,
            f"has format version {version}, newer than the {FORMAT_VERSION} that this "
            "release reads; upgrade capsules_np",
        )
    try:
        return _checkpoint(arrays, model_class)
    except WrongClassError as error:
        raise PathError(path, str(error)) from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        if model_class and not is_ours(model_class):
            problem = f"does not fit {model_class.__name__} ({cause}); has the class been changed?"
            raise PathError(path, problem) from error
        raise PathError(
            path, f"is damaged, or from a newer release ({cause}); use another copy, or upgrade"
        ) from error


def load_bundled(name: str = "small") -> Checkpoint:
    """The trained weights that ship with the package."""
    return load_checkpoint(bundled_path(name))


def bundled_path(name: str) -> Path:
    if not entry_named(name).bundled:
        raise InputError(
            f"the {name} model's weights are too large to bundle; train them with "
            f"`capsules-np train --model {name}`, and pass its model.npz with --checkpoint"
        )
    return bundled_folder() / f"{name}.npz"


def _checkpoint(arrays: Params, model_class: type | None) -> Checkpoint:
    meta = json.loads(str(arrays["meta"]))
    name, model = restored(meta, model_class)
    data = DataRecord(**with_tuples(meta["data"]))
    if len(data.classes) != meta["config"].get("classes", len(data.classes)):
        raise ValueError("its class names do not fit its model")
    step = int(meta["step"])
    param_shapes, state_shapes = model.shapes()
    params, state = _group(arrays, "params", param_shapes), _group(arrays, "state", state_shapes)
    adam_shapes = param_shapes if any(key.startswith("adam_") for key in arrays) else {}
    m, v = _group(arrays, "adam_m", adam_shapes), _group(arrays, "adam_v", adam_shapes)
    logged = [key.removeprefix("curves/") for key in arrays if key.startswith("curves/")]
    curves = _group(arrays, "curves", dict.fromkeys(logged, (step,)))
    return Checkpoint(
        name,
        model,
        Settings(**meta["settings"]),
        data,
        Learner(params, state, m, v, step),
        {key: values.tolist() for key, values in curves.items()},
        tuple(map(float, meta["validation_accuracy"])),
    )


def _group(arrays: Params, group: str, shapes: Shapes) -> Params:
    found = {name: arrays[f"{group}/{name}"] for name in shapes}
    for name, array in found.items():
        if array.shape != shapes[name]:
            raise ValueError(f"{group}/{name} has shape {array.shape}, not {shapes[name]}")
        if array.dtype.kind != "f" or (group == "params" and not np.isfinite(array).all()):
            raise ValueError(f"{group}/{name} holds something other than finite numbers")
    return found
