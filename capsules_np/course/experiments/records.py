"""The results recorded in data/: how to read them, and how to compare them over several seeds."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from capsules_np._arrays import Array
from capsules_np._errors import InputError
from capsules_np.datasets.bundled import bundled_folder

# With fewer seeds, the interval is right only if the gains are very close to normally distributed.
ENOUGH_SEEDS = 5
HOLDS, FAILS, UNKNOWN = "holds", "does not hold", "cannot tell"


def record_path(experiment: str) -> Path:
    return bundled_folder() / f"experiment_{experiment}.json"


def read_record(experiment: str) -> dict[str, Any]:
    path = record_path(experiment)
    try:
        return dict(json.loads(path.read_text()))
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read {path} ({error}); to make it afresh, run "
            f"`python benchmarks/experiments.py {experiment} --again`"
        ) from error


def recorded(experiment: str, measurement: str, **settings: Any) -> Array:
    """The measurement from each recorded run that has it and these settings: (seeds, ...)."""
    runs = read_record(experiment)["runs"]
    matching = [run["results"] for run in runs if settings.items() <= run["settings"].items()]
    if not (found := [results[measurement] for results in matching if measurement in results]):
        raise KeyError(f"no recorded run of {experiment} has {measurement!r} with {settings}")
    return np.array(found)


def mean_and_range(values: Array, digits: int = 1) -> str:
    """The mean over seeds, and their range, in per cent."""
    low, mean, high = (f"{100 * f(values):.{digits}f}" for f in (np.min, np.mean, np.max))
    return f"{mean}% ({low} to {high})"


@dataclass(frozen=True)
class Gain:
    """One model's mean score minus another's, with a 95% confidence interval. All are fractions."""

    mean: float
    low: float
    high: float
    seeds: int

    @classmethod
    def between(cls, first: Array, second: Array) -> "Gain":
        """The paired t-interval of two models' scores, one score for each seed.

        The scores are paired because a seed gives both models the same batches.
        """
        gains = np.subtract(first, second)
        if (n := len(gains)) < 2:
            raise ValueError(f"an interval needs two seeds or more, but there are {n}")
        mean, half_width = gains.mean(), stdtrit(n - 1, 0.975) * gains.std(ddof=1) / np.sqrt(n)
        return cls(float(mean), float(mean - half_width), float(mean + half_width), n)

    def verdict(self, threshold: float) -> str:
        """Is the first model better? A gain under `threshold` does not count."""
        if self.seeds < ENOUGH_SEEDS:
            return UNKNOWN
        if self.high < threshold:
            return FAILS
        return HOLDS if self.low > 0 else UNKNOWN

    def __format__(self, digits: str) -> str:
        """In percentage points."""
        mean, low, high = (
            f"{100 * x:+{digits or '.1f'}}" for x in (self.mean, self.low, self.high)
        )
        return f"{mean} ({low} to {high})".replace("-", "−")


def compared(scores: dict[str, Array], digits: int = 1) -> str:
    """Two models' mean scores over the same seeds, and the first one's gain."""
    means = ", ".join(f"{name} {values.mean():.{digits}%}" for name, values in scores.items())
    return f"{means}, a gain of {Gain.between(*scores.values()):.{digits}f}"
