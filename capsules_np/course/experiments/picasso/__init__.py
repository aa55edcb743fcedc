"""Does a model that has never seen a scrambled face reject one?"""

from functools import lru_cache
from typing import Any

import numpy as np

from capsules_np._arrays import Array, pieces
from capsules_np.course.experiments.common import RIVALS, Linear
from capsules_np.course.experiments.picasso.faces import FAULTS, KINDS, MISSES, face_images
from capsules_np.course.experiments.runs import best_rate, learn, runs_of
from capsules_np.datasets.split import Split

STEPS = 1000
SEEDS, RATES_FROM = (0, 1, 2, 3, 4), ("faces",)
RUNS = runs_of(RIVALS, ("lax cnn", "warned cnn", "linear"), STEPS)


@lru_cache(maxsize=8)
def faces_and_misses(n: int, seed: int, *, lax: bool = False, warned: bool = False) -> Split:
    """Half are faces, class 1, and the rest are near misses. None is scrambled, but for a control.

    If `lax`, half of the faces are: that teaches a model to ignore which part is where.
    If `warned`, the wrong sizes and angles are among the misses.
    """
    rng = np.random.default_rng([1, seed])
    misses = (*MISSES, "size", "angle") if warned else MISSES
    kinds = [*misses, *["face", "place" if lax else "face"] * (len(misses) // 2)]
    x = [face_images(kind, n // len(kinds), rng) for kind in kinds]
    labels = np.repeat([kind not in misses for kind in kinds], n // len(kinds))
    return Split(np.concatenate(x), labels.astype(int), (0, 1))


def data_for(rival: str, seed: int, examples: int = 12_800) -> tuple[Split, Split]:
    """Its training images, and validation images of the same sort."""
    taught = {"lax": rival == "lax cnn", "warned": rival == "warned cnn"}
    return faces_and_misses(examples, seed, **taught), faces_and_misses(800, 1000, **taught)


@lru_cache(maxsize=1)
def held_out(n: int) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    return {kind: face_images(kind, n, rng) for kind in KINDS}


def measure(trained: Any, images: dict[str, Array]) -> dict[str, float]:
    """The share of each kind that is called a face.

    Also the accuracy on as many true faces as wrong ones, so that rejecting all is no success.
    """
    called = {
        kind: float(np.mean(trained.predict(x).argmax(axis=1) == 1)) for kind, x in images.items()
    }
    return called | {f"face or {k}": (called["face"] + 1 - called[k]) / 2 for k in FAULTS}


def lead(trained: Any, x: Array) -> Array:
    """By how much "face" leads. For the CNN, in logits: its probabilities round to 1."""
    if isinstance(trained, Linear):
        y = trained.predict(x)
    else:
        forward = trained.model.forward
        y = np.concatenate([forward(trained.params, x[rows])[0] for rows in pieces(len(x), 64)])
        y = np.linalg.norm(y, axis=2) if y.ndim == 3 else y
    return y[:, 1] - y[:, 0]


def outranked(trained: Any, tests: int = 500) -> dict[str, float]:
    """How often a true face leads by more than a wrong one. This needs no threshold."""
    face, *wrong = (lead(trained, held_out(tests)[kind]) for kind in ("face", *FAULTS))
    return {
        f"face outranks {kind}": float(np.mean(face[:, None] > leads))
        for kind, leads in zip(FAULTS, wrong, strict=True)
    }


def run(*, model: str, steps: int, seed: int) -> dict[str, Any]:
    rate = best_rate(model, "faces")
    trained, curve = learn(model, *data_for(model, seed), steps=steps, seed=seed, rate=rate)
    return {**measure(trained, held_out(500)), **outranked(trained), "validation": curve}
