"""What the catalogue knows of a named model: its class, its recipe and its task."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import SettingError
from capsules_np.datasets.dataset import Dataset, Split


@dataclass(frozen=True)
class Settings:
    epochs: int = 3
    batch_size: int = 64
    learning_rate: float = 8e-3  # the schedule's peak
    shift: int = 1  # pixels, at most, along each axis
    rotation: float = 0.0  # degrees, at most
    scale: float = 0.0  # the share, at most, by which an image grows or shrinks
    seed: int = 0
    limit: int | None = None  # training examples, validation included
    validation: bool = True
    shard_size: int = 32  # examples that one thread takes at a time
    warm_up: int = 1  # the fewest steps over which the learning rate rises

    def __post_init__(self) -> None:
        least = {"epochs": 1, "batch_size": 1, "shift": 0, "seed": 0, "shard_size": 1, "warm_up": 1}
        for name, minimum in (least if self.limit is None else least | {"limit": 1}).items():
            value = getattr(self, name)
            if not isinstance(value, int) or value < minimum:
                raise SettingError(name, f"must be a whole number from {minimum}, but is {value!r}")
        if not 0 <= self.rotation <= 180:
            raise SettingError("rotation", f"must be from 0 to 180, but is {self.rotation}")
        if not 0 <= self.scale < 1:
            raise SettingError("scale", f"must be from 0 to below 1, but is {self.scale}")
        if not 0 < self.learning_rate < math.inf:
            raise SettingError("learning_rate", f"must be above 0, but is {self.learning_rate}")


Targets = Callable[[Array, Array, np.random.Generator], Array]  # from a batch and its labels


def accuracy(scores: Array, labels: Array) -> float:
    return float(np.mean(scores.argmax(axis=1) == labels))


def no_targets(x: Array, labels: Array, rng: np.random.Generator) -> Array:
    return np.empty((len(x), 0), np.float32)


@dataclass(frozen=True)
class Task:
    """What a model learns from, and how it is scored. The defaults are a classifier's."""

    metric: str = "accuracy"
    score: Callable[[Array, Array], float] = accuracy  # of the model's predictions and the labels
    targets: Targets | None = None  # what the model's loss is given, if not the one-hot labels
    generate: Callable[[], Dataset] | None = None  # for a model that has data of its own
    baseline: tuple[str, Callable[[Split], float]] | None = None
    key: str = "accuracy"  # the score's name in JSON

    @property
    def examples(self) -> str:
        return "scenes" if self.generate else "images"

    def show(self, score: float) -> str:
        return f"{score:.2%}" if self.key == "accuracy" else f"{score:.3f}"


@dataclass(frozen=True)
class Entry:
    model_class: type
    recipe: Settings
    task: Task = field(default_factory=Task)
    sizes: dict[str, Any] = field(default_factory=dict)  # where they are not the class's defaults
    sizes_for: Callable[[int], dict[str, int]] = lambda side: {}  # images with this shorter side
    idle: tuple[str, ...] = ()  # settings that `sizes` leave unused: giving one sets those aside
    own_data_rate: float = 1.0  # the share of the recipe's learning rate that is safe off MNIST
    scores_are: str = "capsule length"
    bundled: bool = True  # whether its weights ship with the package
    fixed_shards: bool = False  # for a loss that compares a shard's examples with one another

    @property
    def fields(self) -> set[str]:
        return set(signature(self.model_class).parameters)

    def build(self, image_shape: tuple[int, ...], classes: int, **changes: Any) -> Any:
        grey = (1,) if len(image_shape) == 2 else ()
        data = {"image_shape": (*image_shape, *grey), "classes": classes}
        sizes = {} if changes.keys() & self.idle else self.sizes
        sizes = sizes | self.sizes_for(min(image_shape[:2]))
        return self.model_class(**{k: data[k] for k in data.keys() & self.fields} | sizes | changes)
