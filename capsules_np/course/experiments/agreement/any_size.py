"""The controls for the whole model, with its pyramid and its training scenes, in short runs."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.course.experiments.agreement.controls import NoVotes
from capsules_np.course.experiments.common import accuracy_of, digits, short_run
from capsules_np.course.experiments.parses import scored
from capsules_np.datasets.scenes import at_any_size
from capsules_np.inference.parse import Parse
from capsules_np.papers.geometric.model import GeometricCapsNet, TrainingView
from capsules_np.papers.geometric.objects import candidates
from capsules_np.papers.geometric.page import route_page, vote_on_page
from capsules_np.papers.geometric.scene import Scene

SMALL: dict[str, Any] = {"classes": 10, "hidden": (160, 160)}


@lru_cache(maxsize=2)  # the two shards of one step
def _view(pixels: bytes) -> TrainingView:
    x = np.frombuffer(pixels, np.float32).reshape(-1, 28, 28, 1)
    return GeometricCapsNet(**SMALL).training_view(x)


class SharedScenes:
    """Drawing the scenes takes most of a small network's step, so the models draw them once."""

    def training_view(self, x: Array) -> TrainingView:
        return _view(x.tobytes())


@dataclass(frozen=True)
class Routed(SharedScenes, GeometricCapsNet):
    pass


@dataclass(frozen=True)
class Pooled(SharedScenes, NoVotes):
    pooled: bool = True


MODELS: dict[str, GeometricCapsNet] = {
    "votes and routing": Routed(**SMALL),
    "one round": Routed(**SMALL, iterations=1),
    "no pose loss": Routed(**SMALL, pose_weight=0.0),
    "pooled logits": Pooled(**SMALL),
}


def _most_present(model: GeometricCapsNet, params: Params, ink: Array) -> Scene:
    """However faint it is, since the thresholds of `parse` were set for a trained network."""
    page = route_page(model, vote_on_page(model, params, ink))
    return Scene(candidates(page, least=0)[:1], [], page)


def run(*, steps: int, seed: int, tests: int = 400) -> dict[str, float]:
    """Train every model on the same scenes. Score each on digits at any angle and size."""
    train, _, test = digits()
    runs = {
        name: short_run("geometric", train, steps=steps, seed=seed, model=model)
        for name, model in MODELS.items()
    }
    for _ in zip(*(each.steps(map) for each in runs.values()), strict=True):
        pass
    test = test.take(slice(seed, None, len(test) // tests))
    scenes, results = list(at_any_size(test, (0.7, 3), seed)), {}
    for name, each in runs.items():
        trained, model = each.latest, MODELS[name]
        results[f"{name}: named"] = accuracy_of(
            trained, np.stack([truth.ink for truth in scenes]), test.labels
        )
        if not isinstance(model, NoVotes):
            read = [
                (it, Parse.of(_most_present(model, trained.params, it.ink), trained.classes))
                for it in scenes[::4]
            ]
            results[f"{name}: found"] = scored(read)["found"]
    return results
