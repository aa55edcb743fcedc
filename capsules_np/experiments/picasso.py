"""Does a model that has never seen a scrambled face reject one?"""

from functools import lru_cache
from typing import Any

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.dataset import Split
from capsules_np.experiments.faces import FAULTS, KINDS, MISSES, face_images
from capsules_np.experiments.full_runs import SEEDS as SEEDS
from capsules_np.experiments.full_runs import best_rate, learn, runs_of
from capsules_np.experiments.rivals import RIVALS

STEPS = 1000
RUNS = runs_of(RIVALS, ("lax cnn", "linear"), STEPS)


@lru_cache(maxsize=8)
def faces_and_misses(n: int, seed: int, *, lax: bool = False) -> Split:
    """Half are faces, class 1, and the rest are near misses. None is scrambled.

    But if `lax`, half of the faces are: that teaches a model to ignore which part is where.
    """
    rng = np.random.default_rng([1, seed])
    kinds = [*MISSES, *["face", "place" if lax else "face"] * 2]
    x = [face_images(kind, n // len(kinds), rng) for kind in kinds]
    labels = np.repeat([kind not in MISSES for kind in kinds], n // len(kinds))
    return Split(np.concatenate(x), labels.astype(int), (0, 1))


def data_for(rival: str, seed: int, examples: int = 12_800) -> tuple[Split, Split]:
    """Its training images, and validation images of the same sort."""
    lax = rival == "lax cnn"
    return faces_and_misses(examples, seed, lax=lax), faces_and_misses(800, 1000, lax=lax)


@lru_cache(maxsize=1)
def held_out(n: int) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    return {kind: face_images(kind, n, rng) for kind in KINDS}


def measure(trained: Any, tests: int = 500) -> dict[str, float]:
    """The share of each kind that is called a face.

    Also the accuracy on as many true faces as wrong ones, so that rejecting all is no success.
    """
    called = {
        kind: float(np.mean(trained.predict(x).argmax(axis=1) == 1))
        for kind, x in held_out(tests).items()
    }
    return called | {f"face or {k}": (called["face"] + 1 - called[k]) / 2 for k in FAULTS}


def run(*, model: str, steps: int, seed: int) -> dict[str, Any]:
    rate = best_rate(model, "faces")
    trained, curve = learn(model, *data_for(model, seed), steps=steps, seed=seed, rate=rate)
    return {**measure(trained), "validation": curve}
