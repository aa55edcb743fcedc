"""How much of what `geometric` does comes from its built-in frames, and how much from agreement?

The runs here have one scale, and no training scenes. `any_size` repeats the main ones with both.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from capsules_np.course.experiments.agreement import any_size
from capsules_np.course.experiments.agreement.controls import NoFrames, NoVotes, PooledNearby
from capsules_np.course.experiments.common import RIGID, accuracy_of, digits, short_run
from capsules_np.datasets.scenes import scenes_of
from capsules_np.papers.geometric.model import GeometricCapsNet
from capsules_np.training.checkpoint import Checkpoint

KINDS: dict[str, Any] = {
    "votes and routing": GeometricCapsNet,
    "one round": partial(GeometricCapsNet, iterations=1),
    "each part alone": NoVotes,
    "pooled logits": partial(NoVotes, pooled=True),
    "pooled nearby": PooledNearby,
    "no frames": NoFrames,
}
RUNS = [
    {"kind": kind, "span": span, "steps": 1500}
    for kind in KINDS
    for span in (17, 9, 7)
    if kind != "no frames" or span == 17
] + [{"kind": "any size", "span": 36, "steps": 600}]
RATE, PATCH = 6e-3, 9


def both_named(trained: Checkpoint, scenes: list[Any]) -> float:
    """In scenes of two unlike digits, the share of digits that are among the two best classes."""
    model: Any = trained.model
    trained = replace(trained, model=replace(model, parts=2 * model.parts))
    best = trained.predict(np.stack([truth.ink for truth in scenes])).argsort(axis=1)[:, -2:]
    labels = np.stack([truth.labels for truth in scenes])
    return float((best[:, None] == labels[:, :, None]).any(axis=2).mean())


def run(*, kind: str, span: int, steps: int, seed: int, tests: int = 2000) -> dict[str, float]:
    """`span` is the patch's width in pixels."""
    if kind == "any size":
        return any_size.run(steps=steps, seed=seed)
    train, _, test = digits()
    spacing = span / (PATCH - 1)
    small = {"hidden": (128, 128), "patch_size": PATCH, "spacing": spacing, "strays": 0.0}
    model = KINDS[kind](10, **RIGID | small)
    trained = short_run(
        "geometric", train, steps=steps, seed=seed, rate=RATE, model=model, scale=0.15
    ).finish()
    test = test.take(slice(tests))
    turned = np.stack([truth.ink for truth in scenes_of(test, 1, 56)])
    pairs = [truth for truth in scenes_of(test, 2, 72) if len(set(truth.labels)) == 2]
    return {
        "upright": accuracy_of(trained, test.pixels(), test.labels),
        "turned": accuracy_of(trained, turned, test.labels),
        "two": both_named(trained, pairs),
    }
