"""The claims that have full runs behind them: what is compared, and what gain would count."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from capsules_np._arrays import Array
from capsules_np.experiments import few_examples, picasso
from capsules_np.experiments.records import recorded
from capsules_np.experiments.verdicts import HOLDS, UNKNOWN, Gain


@dataclass(frozen=True, kw_only=True)
class Claim:
    """That `capsules` score higher than `rival`, on one measure of one experiment."""

    experiment: str
    measure: str
    capsules: str = "small"
    rival: str = "cnn"
    steps: int  # the shorter of the two lengths of run
    matters: float  # the least gain that would count
    control: tuple[str, str]  # a model that must beat a second one
    settings: dict[str, Any] = field(default_factory=dict)

    def scores(self, model: str, steps: int) -> Array:
        """One for each seed."""
        chosen = {"model": model, "steps": steps} | self.settings
        return recorded(self.experiment, self.measure, **chosen)

    def gain(self, steps: int) -> Gain:
        return Gain.between(self.scores(self.capsules, steps), self.scores(self.rival, steps))

    def control_gain(self) -> Gain:
        return Gain.between(*(self.scores(model, self.steps) for model in self.control))

    def verdict(self) -> str:
        """It must stand at twice the steps, in an experiment that detects its positive control."""
        first, second = (self.gain(k * self.steps).verdict(self.matters) for k in (1, 2))
        sensitive = self.control_gain().verdict(self.matters) == HOLDS
        return first if first == second and sensitive else UNKNOWN

    def __str__(self) -> str:
        lines = [f"{self.capsules} against {self.rival}, on {self.measure!r}: {self.verdict()}"]
        for steps in (self.steps, 2 * self.steps):
            ours, theirs = (self.scores(m, steps).mean() for m in (self.capsules, self.rival))
            lines += [
                f"  {steps:5,} steps: {ours:.1%} and {theirs:.1%}, a gain of {self.gain(steps)}"
            ]
        return "\n".join(lines)


_faces = partial(Claim, experiment="picasso", steps=picasso.STEPS, matters=0.05)
_few = partial(
    Claim,
    experiment="few_examples",
    steps=few_examples.STEPS,
    matters=0.01,
    control=("better-fed cnn", "cnn"),
)

FACES = [
    # The plain CNN cannot be bettered on place, so that control is a worse one.
    _faces(measure="face or place", control=("cnn", "lax cnn")),
    _faces(measure="face or size", control=("warned cnn", "cnn")),
    _faces(measure="face or angle", control=("warned cnn", "cnn")),
]
FEW_EXAMPLES = [
    _few(measure="accuracy", settings={"per_class": size}) for size in few_examples.SIZES
]
