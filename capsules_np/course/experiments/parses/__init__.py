"""How well do the bundled `geometric` model and `parse` read scenes of test digits?"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from capsules_np.course.experiments.common import accuracy_of, digits
from capsules_np.course.experiments.parses.pages import affine_stand_in, no_digit
from capsules_np.datasets.scenes import TOUCHING, Truth, at_any_size, rows_of, scenes_of
from capsules_np.datasets.split import Split
from capsules_np.inference.parse import Parse, geometric_model, parse, picture_of, votes_in
from capsules_np.papers.geometric.scene import scene_of
from capsules_np.training.checkpoint import Checkpoint, load_bundled

SIZES = 0.7, 3.0
SCENES: dict[str, Callable[..., Iterator[Truth]]] = {
    "one": partial(at_any_size, sizes=SIZES),
    "rows, apart": partial(rows_of, each=4, gaps=(22, 30)),
    "rows, close": partial(rows_of, each=4, gaps=(12, 18)),
    "pairs": partial(scenes_of, each=2, side=56, gaps=TOUCHING),
}
RUNS = [{"scene": scene} for scene in ("predict", *SCENES, "nothing")]
SAME_POSITION = 5  # of MNIST's pixels; a digit is found by an object this near, with its label
DIGITS, PAGES = 400, 40  # for each seed: the digits in each kind of scene, and the empty pages


def by_predict(trained: Checkpoint, some: Split, seed: int) -> dict[str, float]:
    x = np.stack([truth.ink for truth in at_any_size(some, SIZES, seed)])
    right = trained.predict(x).argmax(axis=1) == some.labels
    affine = affine_stand_in(some.pixels(), np.random.default_rng(seed))
    return {
        "any angle and size": right.mean(),
        "6 and 9": right[np.isin(some.labels, (6, 9))].mean(),
        "affine stand-in": accuracy_of(trained, affine, some.labels),
    }


def scored(read: Iterable[tuple[Truth, Parse]]) -> dict[str, float]:
    """An object that finds no digit is false, so a misread digit counts both ways."""
    found, objects, exact, sixes, errors = [], 0, [], [], []
    for truth, parsed in read:
        z = np.array([complex(it.x, it.y) for it in parsed.objects])
        matches = np.array([int(it.label) for it in parsed.objects])[:, None] == truth.labels
        matches &= abs(z[:, None] - truth.place) < SAME_POSITION * truth.size
        found += matches.any(axis=0).tolist()
        sixes += matches.any(axis=0)[np.isin(truth.labels, (6, 9))].tolist()
        objects += len(z)
        exact.append([n.text for n in parsed.numbers] == ["".join(map(str, truth.labels))])
        for k, digit in np.argwhere(matches):
            it = parsed.objects[k]
            angle = abs((it.degrees - truth.degrees[digit] + 180) % 360 - 180)
            errors.append([angle, abs(np.log(it.size / truth.size))])
    angle, size = np.median(errors or [[np.nan, np.nan]], axis=0)
    return {
        "found": float(np.mean(found)),
        "false": 1 - sum(found) / max(1, objects),
        "6 and 9 found": sum(sixes) / max(1, len(sixes)),
        "exact": float(np.mean(exact)),
        "median angle error": angle,
        "median size error": size,
    }


def by_parse(trained: Checkpoint, scenes: Iterable[Truth]) -> dict[str, float]:
    """As `parse` reads them, and then with one thing switched off. The weights stay the same."""
    model, results = geometric_model(trained), dict[str, float]()
    voted = [(truth, *votes_in(picture_of(truth.ink), trained)) for truth in scenes]
    for control, read in {
        "": partial(scene_of, model),
        "no feedback: ": partial(scene_of, model, feedback=False),
        "one round: ": partial(scene_of, replace(model, iterations=1)),
    }.items():
        parses = [(it, Parse.of(read(votes), trained.classes, page)) for it, votes, page in voted]
        results |= {control + name: value for name, value in scored(parses).items()}
    return results


def no_digits(trained: Checkpoint, some: Split, seed: int) -> dict[str, float]:
    """The share of pages on which something is reported. There are as many as `some` has digits."""
    return {
        name: float(np.mean([bool(parse(page(x), trained).objects) for x in some.pixels()[..., 0]]))
        for name, page in no_digit(np.random.default_rng(seed)).items()
    }


def measure(trained: Checkpoint, some: Split, scene: str, seed: int) -> dict[str, float]:
    def spread(count: int) -> Split:
        return some.take(np.linspace(0, len(some) - 1, min(count, len(some))).astype(int))

    if scene == "predict":
        return by_predict(trained, spread(4 * DIGITS), seed)
    if scene == "nothing":
        return no_digits(trained, spread(PAGES), seed)
    count = DIGITS // 2 if scene == "one" else DIGITS
    return by_parse(trained, SCENES[scene](spread(count), seed=seed))


def run(*, scene: str, seed: int) -> dict[str, float]:
    """Each of three seeds has its own third of the test digits."""
    return measure(load_bundled("geometric"), digits()[2].take(slice(seed, None, 3)), scene, seed)
