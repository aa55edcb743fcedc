"""The claims that have full runs behind them: what is compared, and what gain would count."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from capsules_np._arrays import Array
from capsules_np.course.experiments import few_examples, overlap, picasso
from capsules_np.course.experiments.records import recorded
from capsules_np.course.experiments.runs import DIGIT_STEPS
from capsules_np.course.experiments.verdicts import HOLDS, UNKNOWN, Gain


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
    on_validation_too: bool = False  # for a gain so small that the luck of the images could make it

    def scores(self, model: str, steps: int) -> Array:
        """One for each seed."""
        chosen = {"model": model, "steps": steps} | self.settings
        return recorded(self.experiment, self.measure, **chosen)

    def gain(self, steps: int) -> Gain:
        return Gain.between(self.scores(self.capsules, steps), self.scores(self.rival, steps))

    def validation_gain(self, steps: int) -> Gain:
        curves = replace(self, measure="validation")
        return Gain.between(*(curves.scores(m, steps)[:, -1] for m in (self.capsules, self.rival)))

    def control_gain(self) -> Gain:
        return Gain.between(*(self.scores(model, self.steps) for model in self.control))

    def verdict(self) -> str:
        """It must stand at twice the steps, in an experiment that detects its positive control."""
        gains = [self.gain, self.validation_gain] if self.on_validation_too else [self.gain]
        found = {gain(k * self.steps).verdict(self.matters) for gain in gains for k in (1, 2)}
        sensitive = self.control_gain().verdict(self.matters) == HOLDS
        return found.pop() if len(found) == 1 and sensitive else UNKNOWN

    def figures(self, steps: int) -> tuple[str, str, str]:
        """Both models' mean scores, and the gain. A small gain needs a second decimal."""
        digits = 2 if self.matters < 0.01 else 1
        ours, theirs = (self.scores(m, steps).mean() for m in (self.capsules, self.rival))
        return f"{ours:.{digits}%}", f"{theirs:.{digits}%}", f"{self.gain(steps):.{digits}f}"

    def __str__(self) -> str:
        lines = [f"{self.capsules} against {self.rival}, on {self.measure!r}: {self.verdict()}"]
        for steps in (self.steps, 2 * self.steps):
            lines.append(
                "  {:5,} steps: {} and {}, a gain of {}".format(steps, *self.figures(steps))
            )
        return "\n".join(lines)


_faces = partial(Claim, experiment="picasso", steps=picasso.STEPS, matters=0.05)
_few = partial(
    Claim,
    experiment="few_examples",
    steps=few_examples.STEPS,
    matters=0.01,
    control=("better-fed cnn", "cnn"),
)
_views = partial(Claim, experiment="views", steps=DIGIT_STEPS, matters=0.05)
_attacks = partial(
    Claim, experiment="attacks", steps=DIGIT_STEPS, matters=0.05, control=("hardened cnn", "cnn")
)
_ablation = partial(
    Claim,
    experiment="ablation",
    measure="accuracy",
    steps=DIGIT_STEPS,
    matters=0.001,  # the largest gap in the paper's table
    control=("small", "underfed small"),
    on_validation_too=True,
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
OVERLAP = Claim(
    experiment="overlap",
    measure="accuracy",
    steps=overlap.STEPS,
    matters=0.01,  # about two points of pairs, where the paper's gap is three
    control=("better-fed cnn", "cnn"),
)
VIEWS = [
    *(
        _views(measure="changed", capsules=name, control=("stretched cnn", "cnn"))
        for name in ("small", "em")
    ),
    *(
        _views(measure="any angle", capsules="geometric", rival=name, control=("turned cnn", "cnn"))
        for name in ("cnn", "turned cnn")
    ),
]
ATTACKS = {
    name: [
        _attacks(measure=f"mean under {kind}", capsules=name)
        for kind in ("FGSM", "iterated", "transferred")
    ]
    for name in ("em", "small")
}
ABLATION = [_ablation(rival=name) for name in ("unrouted small", "decoderless small")]
