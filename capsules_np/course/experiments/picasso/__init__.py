"""The Picasso problem: does a model that has never seen a scrambled face reject one?"""

from functools import lru_cache
from typing import Any

import numpy as np

from capsules_np._arrays import Array, pieces
from capsules_np.course.experiments.common import COMPARED_MODELS, Linear
from capsules_np.course.experiments.picasso.faces import FAULTS, KINDS, NEAR_MISSES, face_images
from capsules_np.course.experiments.runs import best_rate, runs_of, train_with_curve
from capsules_np.datasets.split import Split

STEPS = 1000
SEEDS, RATES_FROM = (0, 1, 2, 3, 4), ("faces",)
RUNS = runs_of(COMPARED_MODELS, ("lax cnn", "warned cnn", "linear"), STEPS)


@lru_cache(maxsize=8)
def faces_and_misses(n: int, seed: int, *, lax: bool = False, warned: bool = False) -> Split:
    """Training images: half are faces (class 1), and half are near misses (class 0).

    No face is scrambled, except in the two positive controls. With `lax`, half of the faces have
    their parts shuffled, which teaches a model to ignore which part is where. With `warned`, the
    near misses include faces whose parts have the wrong sizes or angles.
    """
    rng = np.random.default_rng([1, seed])
    misses = (*NEAR_MISSES, "size", "angle") if warned else NEAR_MISSES
    kinds = [*misses, *["face", "place" if lax else "face"] * (len(misses) // 2)]
    x = [face_images(kind, n // len(kinds), rng) for kind in kinds]
    labels = np.repeat([kind not in misses for kind in kinds], n // len(kinds))
    return Split(np.concatenate(x), labels.astype(int), (0, 1))


def data_for(model_label: str, seed: int, examples: int = 12_800) -> tuple[Split, Split]:
    """Its training images, and validation images of the same sort."""
    control = {"lax": model_label == "lax cnn", "warned": model_label == "warned cnn"}
    return faces_and_misses(examples, seed, **control), faces_and_misses(800, 1000, **control)


@lru_cache(maxsize=1)
def held_out(n: int) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    return {kind: face_images(kind, n, rng) for kind in KINDS}


def measure(trained: Any, images: dict[str, Array]) -> dict[str, float]:
    """The fraction of each kind of image that the model calls a face.

    "face or KIND" is the balanced accuracy on true faces and that kind, so a model that rejects
    every image scores only a half.
    """
    called = {
        kind: float(np.mean(trained.predict(x).argmax(axis=1) == 1)) for kind, x in images.items()
    }
    return called | {f"face or {k}": (called["face"] + 1 - called[k]) / 2 for k in FAULTS}


def face_score(trained: Any, x: Array) -> Array:
    """The score of "face" minus the score of "not a face".

    For the CNN we take the logits, because its probabilities round to 1.
    """
    if isinstance(trained, Linear):
        y = trained.predict(x)
    else:
        forward = trained.model.forward
        y = np.concatenate([forward(trained.params, x[rows])[0] for rows in pieces(len(x), 64)])
        y = np.linalg.norm(y, axis=2) if y.ndim == 3 else y
    return y[:, 1] - y[:, 0]


def roc_auc(trained: Any, tests: int = 500) -> dict[str, float]:
    """The area under the ROC curve, for each kind of wrong face. It needs no threshold.

    It is the probability that a true face gets a higher score than a wrong one.
    """
    face, *wrong = (face_score(trained, held_out(tests)[kind]) for kind in ("face", *FAULTS))
    return {
        f"face outranks {kind}": float(np.mean(face[:, None] > scores))
        for kind, scores in zip(FAULTS, wrong, strict=True)
    }


def run(*, model: str, steps: int, seed: int) -> dict[str, Any]:
    rate = best_rate(model, "faces")
    trained, curve = train_with_curve(
        model, *data_for(model, seed), steps=steps, seed=seed, rate=rate
    )
    return {**measure(trained, held_out(500)), **roc_auc(trained), "validation": curve}
