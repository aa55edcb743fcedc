"""How a model is trained."""

import math
from dataclasses import dataclass

from capsules_np._errors import SettingError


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
