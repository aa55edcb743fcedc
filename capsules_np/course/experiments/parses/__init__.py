"""How well do the bundled `geometric` model and `parse` read scenes of turned test digits?"""

from collections.abc import Callable, Iterable

import numpy as np

from capsules_np._arrays import Array
from capsules_np.course.experiments.common import digits
from capsules_np.datasets.scenes import TOUCHING, Truth, scenes_of, shuffled
from capsules_np.datasets.split import Split
from capsules_np.inference.parse import Parse, geometric_model, parse
from capsules_np.papers.geometric.parts import SMOOTH, filtered
from capsules_np.papers.geometric.scene import find_objects
from capsules_np.training.checkpoint import Checkpoint, load_bundled

RUNS = [
    {"scene": scene} for scene in ("one", "three", "touching", "touching, routing alone", "nothing")
]
SAME_PLACE = 5  # pixels; a digit is found only by an object this near, with the right label
BOTH_WAYS_UP = (0, 1, 8)


def single_digits(trained: Checkpoint, some: Split, seed: int) -> dict[str, float]:
    """Each alone on 56 x 56. A pose counts whatever its label, and none at all is an ∞ error."""
    rows = []
    for truth in scenes_of(some, 1, 56, seed=seed):
        errors = [np.inf] * 3
        for it in parse(truth.ink, trained).objects[:1]:
            angle, at = (it.degrees - truth.degrees[0] + 180) % 360 - 180, complex(it.x, it.y)
            errors = [abs(angle), abs(at - truth.place[0]), abs(at - truth.middle[0])]
        rows.append((trained.predict(truth.ink[None])[0].argmax(), *errors))
    said, angle, place, middle = np.array(rows).T
    right, six_or_nine = said == some.labels, np.isin(some.labels, (6, 9))
    flipped, symmetric = (angle > 90) & (angle < np.inf), np.isin(some.labels, BOTH_WAYS_UP)
    return {
        "accuracy": right.mean(),
        "accuracy on 6 and 9": right[six_or_nine].mean(),
        "6 and 9 taken for each other": (said == 15 - some.labels)[six_or_nine].mean(),
        "median angle error": float(np.median(angle)),
        "median place error": float(np.median(place)),
        "median distance from the middle": float(np.median(middle)),
        "upside down: 0, 1 and 8": flipped[symmetric].mean(),
        "upside down: the others": flipped[~symmetric].mean(),
    }


def at_its_true_size(ink: Array, trained: Checkpoint) -> Parse:
    """Routing alone, over the whole page: no cleaning, no cutting, and no search for the size."""
    scene = find_objects(geometric_model(trained), trained.params, ink)
    return Parse.of([(scene, 0, 1)], trained.classes)


def several_digits(
    trained: Checkpoint, scenes: Iterable[Truth], read: Callable[..., Parse] = parse
) -> dict[str, float]:
    """A part's own digit is the one with the most ink within two pixels of it."""
    present = found = objects = parts = routed = 0
    for truth in scenes:
        parsed = read(truth.ink, trained)
        places = np.array([complex(it.x, it.y) for it in parsed.objects])
        matches = np.array([int(it.label) for it in parsed.objects])[:, None] == truth.labels
        matches &= abs(places[:, None] - truth.place) < SAME_PLACE
        near = np.pad(truth.layers, ((0, 0), (8, 8), (8, 8)))
        row, column = (np.rint(a).astype(int) + 6 for a in (parsed.place.imag, parsed.place.real))
        own = np.sum([near[:, row + p, column + q] for p, q in np.ndindex(5, 5)], 0).argmax(0)
        owned = parsed.owner >= 0
        present, found = present + len(truth.labels), found + matches.any(axis=0).sum()
        objects, parts = objects + len(matches), parts + len(own)
        routed += matches[parsed.owner[owned], own[owned]].sum()
    return {
        "found": found / present,
        "false": 1 - found / max(1, objects),
        "parts to their own digit": routed / parts,
    }


def no_digits(trained: Checkpoint, some: Split, seed: int) -> dict[str, float]:
    """The share of pages on which something is reported. There are as many as `some` has digits."""
    rng = np.random.default_rng(seed)
    kinds: dict[str, Callable[[Array], Array]] = {
        "blank": lambda _: np.full((56, 56), rng.random()),
        "grey noise": lambda _: rng.random((56, 56)),
        "black and white noise": lambda _: rng.random((56, 56)) < 0.5,
        "blurred noise": lambda _: filtered(rng.random((1, 62, 62)), SMOOTH, SMOOTH)[0, 3:-3, 3:-3],
        "coarse noise": lambda _: np.kron(rng.random((28, 28)), np.ones((2, 2))),
        "speckle": lambda _: rng.random((56, 56)) < 0.1,
        "shuffled tiles": lambda digit: np.pad(shuffled(digit, rng), 14),
    }
    return {
        name: float(np.mean([bool(parse(page(x), trained).objects) for x in some.pixels()[..., 0]]))
        for name, page in kinds.items()
    }


def measure(trained: Checkpoint, some: Split, scene: str, seed: int) -> dict[str, float]:
    if scene == "one":
        return single_digits(trained, some, seed)
    if scene == "three":
        return several_digits(trained, scenes_of(some, 3, 84, seed=seed))
    if scene.startswith("touching"):
        pairs = scenes_of(some.take(slice(400)), 2, 56, TOUCHING, seed)
        return several_digits(trained, pairs, parse if scene == "touching" else at_its_true_size)
    return no_digits(trained, some.take(slice(100)), seed)


def run(*, scene: str, seed: int) -> dict[str, float]:
    """Each of three seeds has its own third of the test digits."""
    return measure(load_bundled("geometric"), digits()[2].take(slice(seed, None, 3)), scene, seed)
