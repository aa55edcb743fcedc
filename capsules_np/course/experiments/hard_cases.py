"""What an average would hide about the later models: each is tried on its own paper's trick."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from capsules_np._arrays import Array
from capsules_np.datasets.split import Split
from capsules_np.layers.windows import shifted
from capsules_np.papers.clustering import matched_accuracy, named_clusters
from capsules_np.papers.glom import islands
from capsules_np.papers.scae import RESTARTS
from capsules_np.papers.scae.parts import part_encoder_forward
from capsules_np.papers.tasks import accuracy
from capsules_np.papers.transforming.model import UNIT, active, r_squared
from capsules_np.training.checkpoint import Checkpoint, load_bundled

KINDS = {3: "a triangle", 4: "a square", 7: "one of each", 8: "two squares", 11: "all three"}
TANGLED = 7  # contacts between worms: about a tenth of the scenes have as many
WINDOW, LOCAL = 11, 0.8  # a patch is local if a square of this side holds this share of it


def exactly_right(groups: Array, labels: Array) -> Array:
    """For each scene, whether its points are grouped just as the labels group them."""
    ours, true = (g[:, :, None] == g[:, None] for g in (groups, labels))
    absent = (labels < 0)[:, :, None] | (labels < 0)[:, None]
    return np.asarray(((ours == true) | absent).all(axis=(1, 2)))


def by_kind_of_scene(groups: Array, labels: Array) -> dict[str, float]:
    points, found = (labels >= 0).sum(axis=1), {}
    for count, kind in KINDS.items():
        some = groups[points == count], labels[points == count]
        found[f"{kind}: points"] = matched_accuracy(*some)
        found[f"{kind}: scenes"] = float(exactly_right(*some).mean())
    return found


def constellation(trained: Checkpoint, test: Split) -> dict[str, float]:
    return by_kind_of_scene(trained.predict(test.images), test.labels)


def scae(trained: Checkpoint, test: Split) -> dict[str, float]:
    model: Any = trained.model
    x, labels, rng = test.pixels(), test.labels, np.random.default_rng(0)
    (M, d), _ = part_encoder_forward(trained.params, x[..., 0])
    a, poses = model.upper.presences(trained.params, M, d), M.reshape(len(x), -1)
    untrained = model.upper.presences(model.init(rng)[0], M, d)
    features = {
        "parts' poses": poses,
        "parts' presences": d,
        "parts' presences, roots": np.sqrt(d),
        "parts' poses and presences": np.c_[poses, d],
        "untrained objects' presences, roots": np.sqrt(untrained),
        "objects' presences": a,
        "objects' presences, roots": np.sqrt(a),
        "moved by up to 2": trained.predict(shifted(x, rng.integers(-2, 3, (len(x), 2)))),
    }
    right = {
        name: named_clusters(values, labels, restarts=RESTARTS) == labels
        for name, values in features.items()
    }
    R = model.upper.loss_forward(trained.params, M, d)[1].mixture.R
    on, explained = (a > 0.5).mean(axis=0), np.einsum("nkm,nm->k", R, d) / d.sum()
    found = {name: float(some.mean()) for name, some in right.items()}
    for k in range(10):
        found[f"digit {k}"] = float(right["objects' presences, roots"][labels == k].mean())
    return found | {
        "least share of digits with an object on": float(on.min()),
        "most share of digits with an object on": float(on.max()),
        "least share of parts that an object explains": float(explained.min()),
        "least mean presence of a part": float(d.mean(axis=0).min()),
    }


def _beside(scenes: Array) -> Array:
    """Which cells share a side, or are the same: (n, cells, cells)."""
    return np.asarray(np.abs(scenes[:, :, None, :2] - scenes[:, None, :, :2]).sum(axis=3) <= 0.5)


def contacts(scenes: Split) -> Array:
    """How many sides of cells lie between two different worms, in each scene."""
    strangers = scenes.labels[:, :, None] != scenes.labels[:, None]
    return np.asarray((_beside(scenes.images) & strangers).sum(axis=(1, 2)) // 2)


def smoothed(scenes: Array, steps: int = 24) -> Array:
    """Islands with no learning: each cell starts unlike all others, and averages its neighbours.

    A head never lies next to its own tail, so those do not count as neighbours.
    """
    kind = scenes[:, :, 2:].argmax(axis=2)
    linked = _beside(scenes) & (np.abs(kind[:, :, None] - kind[:, None]) < 2)
    return np.linalg.matrix_power(linked / linked.sum(axis=2, keepdims=True), steps)


def glom(trained: Checkpoint, test: Split) -> dict[str, float]:
    model: Any = trained.model
    n, touches = model.iterations, contacts(test)
    kinds = {"all": touches >= 0, "apart": touches == 0, "tangled": touches >= TANGLED}
    found = {f"share {kind}": float(some.mean()) for kind, some in kinds.items()}
    embeddings = {
        f"{steps} steps": replace(trained, model=replace(model, iterations=steps)).predict(
            test.images
        )
        for steps in (n, n + 1, 3 * n // 2, 3 * n, 12 * n)
    }
    for name, L in (embeddings | {"no learning": smoothed(test.images)}).items():
        groups = islands(L)
        exact = exactly_right(groups, test.labels)
        for kind, some in kinds.items():
            found[f"{name}, {kind}: cells"] = matched_accuracy(groups[some], test.labels[some])
            found[f"{name}, {kind}: scenes"] = float(exact[some].mean())
    return found


def share_in_a_window(patches: Array) -> float:
    """The share of the squared ink that each patch's best window holds: (n, height, width)."""
    energy = patches**2
    rows = sliding_window_view(energy, WINDOW, axis=1).sum(axis=3)
    best = sliding_window_view(rows, WINDOW, axis=2).sum(axis=3).max(axis=(1, 2))
    return float(best.sum() / energy.sum())


def transforming(trained: Checkpoint, test: Split) -> dict[str, float]:
    model: Any = trained.model
    x, params, reader = test.pixels(), trained.params, load_bundled("cnn")
    moves = np.random.default_rng(0).integers(-UNIT, UNIT + 1, (len(x), 2))
    (rho, p), _ = model.recognise_forward(params, x)
    found = trained.predict(x)
    used = active(found)

    def draw(position: Array, presence: Array) -> Array:
        return np.asarray(model.generate_forward(params, position.astype(x.dtype), presence)[0])

    def reads(images: Array, rows: Any = slice(None)) -> float:
        return accuracy(reader.predict(np.clip(images[rows], 0, 1)), test.labels[rows])

    moved, corners = rho + moves[:, None] / UNIT, (np.abs(moves) == UNIT).all(axis=1)
    drawn, alone = draw(moved, p), np.eye(model.capsules, dtype=p.dtype)[used]
    local = [share_in_a_window(draw(rho[:500], p[:500] * one)[..., 0]) for one in alone]
    return {
        "capsules in use": len(used),
        "local capsules": int(np.sum(np.array(local) > LOCAL)),
        "a whole digit in the window": share_in_a_window(x[:500, :, :, 0]),
        "least spread of p": float(p[:, used].std(axis=0).min()),
        "lowest R²": float(r_squared(found)[used].min()),
        "drawings read": reads(drawn),
        "drawings read, longest shifts": reads(drawn, corners),
        "drawings read, p held at its mean": reads(draw(moved, 0 * p + p.mean(axis=0))),
        "shifted digits read": reads(shifted(x, moves)),
        "shifted digits read, longest shifts": reads(shifted(x, moves), corners),
    }


HARD_CASES: dict[str, Callable[[Checkpoint, Split], dict[str, float]]] = {
    "constellation": constellation,
    "scae": scae,
    "glom": glom,
    "transforming": transforming,
}
