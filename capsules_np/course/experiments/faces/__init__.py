"""The bundled `faces` network on fresh drawings: what does it find, and what does it refuse?

Each result is a share. Where a scene holds wholes, it is the share of them that are found in their
pose. Where it holds none, it is the share of scenes in which any whole is accepted.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.papers.geometric.faces import matches
from capsules_np.papers.geometric.faces.drawings import EYE, MOUTH, NOSE, draw
from capsules_np.papers.geometric.faces.model import FaceCapsNet, Tree
from capsules_np.papers.geometric.faces.scenes import FACE, SLOTS, TEST, changed, scene_of
from capsules_np.papers.geometric.faces.wholes import UpperLayer
from capsules_np.training.checkpoint import load_bundled

HARD = ("two hidden", "a little rotated", "a little resized", "small", "small and resized", "large")
CASES = (*TEST, *HARD, "noise")
RUNS = [{"case": case} for case in CASES]
SEEDS = (1, 2, 3)  # the settings were chosen on the drawings of seed 100
SCENES = dict.fromkeys(TEST, 200) | {"crowd": 50, "noise": 10}  # for each seed; of the rest, 60
SMALL, LARGE = (20, 32), (96, 160)  # radii, in pixels
PART_NAMES = ("eye", "eye", "nose", "mouth")
NO_WHOLE = np.empty((0, 5))


def drawing_of(case: str, part: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The ink and the truth. If the case hides or changes one part of a face, it is `part`."""
    if case == "noise":
        return (rng.random((96, 96)) < rng.uniform(0.05, 0.5)).astype(np.float32), NO_WHOLE
    if case in TEST:
        scene, truth = scene_of(case, rng, part=part)
    elif case in ("small", "large"):
        scene, truth = scene_of("face", rng, SMALL if case == "small" else LARGE)
    elif case == "small and resized":
        scene, truth = scene_of("resized", rng, SMALL, part)
    else:
        face, either_way, truth = scene_of("face", rng)[0], rng.choice([-1, 1]), NO_WHOLE
        scene = {
            "two hidden": face[rng.permutation(SLOTS)[:2]],
            "a little rotated": changed(
                face, part, times=1j ** (either_way * rng.uniform(20, 45) / 90)
            ),
            "a little resized": changed(face, part, times=rng.uniform(1.25, 1.6) ** either_way),
        }[case]
    return draw(scene), truth


def outcomes(tree: Tree, truth: Array) -> list[bool]:
    """For each true whole, whether it was found; or, if there is none, whether any was accepted."""
    if not len(truth):
        return [bool(tree.wholes)]
    counted = (truth[:, 0] == FACE) | (len(truth) == 1)  # a crowd is scored on its faces
    return [column.any() for column in matches(tree.rows, truth[counted]).T]


def bag_of_parts(tree: Tree) -> bool:
    """The baseline, which ignores poses: three of a face's four parts, anywhere on the page."""
    kinds = Counter(it.kind for it in tree.parts)
    return (kinds & Counter([EYE, EYE, NOSE, MOUTH])).total() >= 3


def controls(model: FaceCapsNet, params: Params) -> dict[str, tuple[FaceCapsNet, Params]]:
    """Each changes the upper layer alone, and none is trained again."""
    return {
        "untrained relations": (model, params | UpperLayer.init(np.random.default_rng(0))),
        "one round": (replace(model, iterations=1), params),
        "no penalty": (replace(model, penalty=0.0), params),
    }


def run(*, case: str, seed: int, scenes: int | None = None) -> dict[str, float]:
    trained, rng = load_bundled("faces"), np.random.default_rng([seed, CASES.index(case)])
    model: Any = trained.model
    results, others = defaultdict[str, list[Any]](list), controls(model, trained.params)
    for k in range(scenes or SCENES.get(case, 60)):
        ink, truth = drawing_of(case, k % SLOTS, rng)
        tree = model.read(trained.params, ink)
        results["network"] += outcomes(tree, truth)
        for name, (other, params) in others.items():
            results[name] += outcomes(other.tree_of(params, tree.edges, tree.parts), truth)
        if case not in ("crowd", "house"):
            results["bag of parts"].append(bag_of_parts(tree))
        if case in ("hidden", "swapped", "rotated", "resized"):
            results[PART_NAMES[k % SLOTS]] += outcomes(tree, truth)
        if len(truth):
            results["scenes with a false whole"].append(
                not matches(tree.rows, truth).any(axis=1).all()
            )
    return {name: float(np.mean(values)) for name, values in results.items()}
