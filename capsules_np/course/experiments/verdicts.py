"""What several seeds allow us to say about a claim."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from capsules_np._arrays import Array

ENOUGH_SEEDS = 5  # with fewer, the interval leans too hard on the gains being normal
HOLDS, FAILS, UNKNOWN = "holds", "does not hold", "cannot tell"


@dataclass(frozen=True)
class Gain:
    """One model's mean score less another's, with a 95% interval, as shares."""

    mean: float
    low: float
    high: float
    seeds: int

    @classmethod
    def between(cls, first: Array, second: Array) -> "Gain":
        """Student's interval. A seed gives both models the same batches, so the scores pair up."""
        gains = np.subtract(first, second)
        if (n := len(gains)) < 2:
            raise ValueError(f"an interval needs two seeds or more, but there are {n}")
        mean, reach = gains.mean(), stdtrit(n - 1, 0.975) * gains.std(ddof=1) / np.sqrt(n)
        return cls(float(mean), float(mean - reach), float(mean + reach), n)

    def verdict(self, matters: float) -> str:
        """On the claim that the first is better. A gain under `matters` is too small to count."""
        if self.seeds < ENOUGH_SEEDS:
            return UNKNOWN
        if self.high < matters:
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
    means = ", ".join(f"{name} {shares.mean():.{digits}%}" for name, shares in scores.items())
    return f"{means}, a gain of {Gain.between(*scores.values()):.{digits}f}"
