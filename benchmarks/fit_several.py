"""Fit the weights in capsules_np/inference/several.py, and say if they are the ones there.

python benchmarks/fit_several.py
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage, optimize, special

from capsules_np._arrays import Array
from capsules_np.datasets import load_dataset
from capsules_np.datasets.images import resized
from capsules_np.datasets.split import split_validation
from capsules_np.inference.several import WEIGHTS, evidence
from capsules_np.pictures.digits import main_digit
from capsules_np.pictures.page import box_of
from capsules_np.training import load_bundled

Example = tuple[str, list[tuple[int, Array]]]  # its kind, and the evidence of each cut
DECAY = 0.01
KINDS = {  # how many to draw, and what a mistake on one costs
    "one": (2000, 2.0),
    "one, broken": (600, 1.0),
    "a row, apart": (400, 1.0),
    "a row, touching": (400, 1.0),
    "a column, apart": (250, 1.0),
    "a column, touching": (150, 0.1),  # rare, and much like an 8
}


def written(digit: Array, boldness: float, rng: np.random.Generator) -> Array:
    """Enlarged, stretched and slanted, with strokes of another width."""
    height = round(rng.uniform(60, 76))
    ink = np.pad(resized(digit / digit.max(), height, round(height * rng.uniform(0.85, 1.2))), 16)
    slant = rng.normal(0, 0.12)
    ink = ndimage.affine_transform(ink, [[1, 0], [slant, 1]], (0, -slant * len(ink) / 2), order=1)
    ink = np.clip(5 * (ink - 1 + boldness) + 0.5, 0, 1)
    return ink[box_of(ink > 0.5)]


def broken(ink: Array, rng: np.random.Generator) -> Array:
    rows, columns = np.indices(ink.shape)
    for row, column in rng.choice(np.argwhere(ink > 0.5), rng.integers(1, 3)):
        ink = ink * (np.hypot(rows - row, columns - column) > rng.uniform(3, 5))
    return ink


def beside(a: Array, b: Array, gap: int, rng: np.random.Generator) -> Array:
    """`b` is pushed up to `a` from the right, until only `gap` pixels part them."""
    height, width = max(len(a), len(b)) + 8, a.shape[1] + b.shape[1] + gap + 1
    left, right = np.zeros((2, height, width))
    for row, ink, column in ((left, a, 0), (right, b, width - b.shape[1])):
        top = (height - 8 - len(ink)) // 2 + rng.integers(9)
        row[top : top + len(ink), column : column + ink.shape[1]] = ink
    room = ndimage.distance_transform_edt(left < 0.5)
    while room[right > 0.5].min() > gap and not right[:, 0].any():
        right = np.roll(right, -1, axis=1)
    return np.maximum(left, right)


def drawn(kind: str, digits: Array, rng: np.random.Generator) -> Array:
    boldness = rng.uniform(0.3, 0.8)
    a, b = (written(digit, boldness, rng) for digit in rng.choice(digits, 2))
    if kind.startswith("one"):
        return broken(a, rng) if kind.endswith("broken") else a
    gap = 0 if kind.endswith("touching") else int(rng.integers(3, 22))
    return beside(a, b, gap, rng) if "row" in kind else beside(a.T, b.T, gap, rng).T


def examples() -> Iterator[Example]:
    """From training digits that the judge was not trained on, since it is too sure of the rest."""
    digits = split_validation(load_dataset().train)[1].images[..., 0]
    judge, rng = load_bundled("small").predict, np.random.default_rng(0)
    for kind, (count, _) in KINDS.items():
        for _ in range(count):
            ink, others = main_digit(np.pad(drawn(kind, digits, rng), 3).astype(np.float32))
            if not others and (cuts := list(evidence(ink, judge))):
                yield kind, cuts


def fitted(examples: list[Example]) -> Array:
    """Logistic regression, in which an example's odds are the sum of its cuts' odds."""
    which = np.array([k for _, cuts in examples for k, _ in cuts])
    rows = np.array([row for _, cuts in examples for _, row in cuts])
    owner = np.repeat(np.arange(len(examples)), [len(cuts) for _, cuts in examples])
    sign = np.array([1 if kind.startswith("one") else -1 for kind, _ in examples])
    cost = np.array([KINDS[kind][1] for kind, _ in examples])
    x = (np.eye(4)[which][:, :, None] * rows[:, None]).reshape(len(rows), -1)

    def loss(w: Array) -> tuple[float, Array]:
        each = np.exp(np.clip(x @ w, -200, 200))
        total = np.bincount(owner, each)
        wrong = sign * np.log(total)
        slope = (cost * sign * special.expit(wrong) / total)[owner] * each
        return cost @ np.logaddexp(0, wrong) + DECAY * w @ w, slope @ x + 2 * DECAY * w

    best = optimize.minimize(loss, np.zeros(x.shape[1]), jac=True, method="BFGS")
    return best.x.reshape(4, -1).round(1)


if __name__ == "__main__":
    weights = fitted(list(examples()))
    print(*weights.tolist(), sep=",\n")
    print(
        "as in several.py" if np.allclose(weights, WEIGHTS, atol=0.15) else "NOT as in several.py"
    )
