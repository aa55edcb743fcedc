"""Generated scenes of faces and houses: those to learn from, and those to be tested on.

The truth about a scene is an array (wholes, 5). Each row is a whole's kind and its pose, or has the
kind −1. Only this file knows where a part lies in its whole: the network has to learn that.
"""

import numpy as np

from capsules_np._arrays import Array
from capsules_np.datasets.dataset import Dataset
from capsules_np.datasets.split import Split
from capsules_np.papers.geometric.faces.drawings import EYE, MOUTH, NOSE, PARTS, ROOF, WALL
from capsules_np.papers.geometric.votes import as_complex, as_real

WHOLES = ("face", "house")
FACE, HOUSE = range(len(WHOLES))
# Each part's kind, position and radius, in an upright whole of radius 1.
_EYES = (EYE, -0.45 - 0.42j, 0.31), (EYE, 0.45 - 0.42j, 0.31)
LAYOUTS = (
    (*_EYES, (NOSE, 0.1j, 0.29), (MOUTH, 0.7j, 0.33)),
    ((ROOF, -0.46j, 0.5), (WALL, 0.34j, 0.5)),
)
SLOTS, CROWD = 4, 5  # the most parts in a whole, and the wholes in a crowd
RADII = (32, 96)  # of a whole, in pixels

# No two drawings are alike. Each part is moved, rotated, resized and stretched by up to this much.
MOVE, ROTATE, RESIZE, STRETCH = 0.03, np.radians(6), 0.06, 0.06
WRONG_ANGLES, WRONG_SIZES = (45, 180), (1.6, 2.0)  # degrees either way; times larger or smaller

TRAINING = ("face", "loose parts", "house", "loose parts")
FOUND = ("face", "crowd", "hidden", "house")
FAULTS = ("swapped", "rotated", "resized")
TEST = (*FOUND, *FAULTS, "loose parts")


def _complex(rng: np.random.Generator, most: float, n: int) -> Array:
    return rng.uniform(-most, most, (n, 2)) @ [1, 1j]


def _rows(kind: Array, z: Array, q: Array, rng: np.random.Generator | None) -> Array:
    stretch = _complex(rng, STRETCH, len(z)) if rng else np.zeros(len(z), complex)
    return np.c_[kind, as_real(z, q), stretch.real, stretch.imag]


def parts_of(whole: int, z: complex, q: complex, rng: np.random.Generator | None = None) -> Array:
    """The parts of one whole with the pose (z, q). With `rng`, each is a little out of true."""
    kind, offset, radius = (np.array(column) for column in zip(*LAYOUTS[whole], strict=True))
    if rng:
        offset = offset + _complex(rng, MOVE, len(kind))
        radius = radius * np.exp(rng.uniform(-1, 1, (len(kind), 2)) @ [RESIZE, 1j * ROTATE])
    return _rows(kind, z + q * offset, q * radius + 0j, rng)


def changed(scene: Array, part: int, *, move: complex = 0, times: complex = 1) -> Array:
    """The scene with one part moved, or with its q multiplied, which rotates and resizes it."""
    scene, (z, q) = scene.copy(), as_complex(scene[part, 1:5])
    scene[part, 1:5] = as_real(z + move, q * times)
    return scene


def _any_pose(rng: np.random.Generator, radii: tuple[float, float]) -> complex:
    return complex(np.exp(rng.uniform(*np.log(radii)) + 2j * np.pi * rng.random()))


def _packed(radii: Array, rng: np.random.Generator) -> Array:
    """Centres for discs, each of which touches an earlier one and overlaps none."""
    z = [0j]
    while (k := len(z)) < len(radii):
        beside = rng.integers(k)
        at = z[beside] + (radii[beside] + radii[k]) * np.exp(2j * np.pi * rng.random())
        if (abs(at - np.array(z)) > 0.999 * (radii[:k] + radii[k])).all():
            z.append(at)
    return np.array(z)


def _with_fault(face: Array, fault: str, part: int, rng: np.random.Generator) -> Array:
    either_way = rng.choice([-1, 1])
    if fault == "hidden":
        return np.delete(face, part, axis=0)
    if fault == "rotated":
        angle = either_way * np.radians(rng.uniform(*WRONG_ANGLES))
        return changed(face, part, times=np.exp(1j * angle))
    if fault == "resized":
        return changed(face, part, times=rng.uniform(*WRONG_SIZES) ** either_way)
    if fault == "swapped":  # with a part of another kind, since two eyes are alike
        other = rng.choice(np.flatnonzero(face[:, 0] != face[part, 0]))
        face[[part, other], 1:3] = face[[other, part], 1:3]
    return face


def scene_of(
    case: str,
    rng: np.random.Generator,
    radii: tuple[float, float] = RADII,
    part: int | None = None,
) -> tuple[Array, Array]:
    """One scene of a case in `TEST`, and its truth. A face with a fault is no face.

    `part` is the one that is hidden or wrong. It is drawn at random unless it is given.
    """
    if case not in TEST:
        raise ValueError(f"case must be one of {TEST}, not {case!r}")
    if case == "loose parts":  # which often cross, so that a part is learned apart from its setting
        size = 0.35 * abs(_any_pose(rng, radii))
        q = np.array([_any_pose(rng, (0.6 * size, 1.5 * size)) for _ in range(SLOTS)])
        kinds = rng.integers(len(PARTS), size=SLOTS)
        return on_page(
            _rows(kinds, _packed(rng.uniform(0.65, 1) * abs(q), rng), q, rng), np.empty((0, 5)), rng
        )
    wholes = {"crowd": [FACE] * (CROWD - 1) + [HOUSE], "house": [HOUSE]}.get(case, [FACE])
    q = np.array([_any_pose(rng, radii) for _ in wholes])
    z = _packed(abs(q), rng)
    parts = np.concatenate([parts_of(*each, rng) for each in zip(wholes, z, q, strict=True)])
    truth = np.c_[wholes, as_real(z, q)]
    parts = _with_fault(parts, case, int(rng.integers(SLOTS)) if part is None else part, rng)
    return on_page(parts, truth[:0] if case in FAULTS else truth, rng)


def on_page(scene: Array, truth: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Both moved, so that the drawing starts a few pixels from the page's top and left."""
    corner = (scene[:, 1:3] - 1.5 * abs(as_complex(scene[:, 1:5])[1])[:, None]).min(axis=0)
    move = rng.uniform(2, 10, 2) - corner
    return scene + np.r_[0, move, 0, 0, 0, 0], truth + np.r_[0, move, 0, 0]


def scenes(cases: tuple[str, ...], n: int, rng: np.random.Generator) -> Split:
    """n scenes, of each case in turn. Their labels are their truths."""
    most = CROWD if "crowd" in cases else 1
    x, labels = np.zeros((n, most * SLOTS, 7), np.float32), np.zeros((n, most, 5), np.float32)
    x[..., 0] = labels[..., 0] = -1
    for k in range(n):
        scene, truth = scene_of(cases[k % len(cases)], rng)
        x[k, : len(scene)], labels[k, : len(truth)] = scene, truth
    return Split(x, labels, (0, 1))


def face_dataset() -> Dataset:
    """The same scenes every time. No training scene has a crowd, a hidden part or a fault."""
    train = scenes(TRAINING, 3_000, np.random.default_rng(0))
    return Dataset(train, scenes(TEST, 200, np.random.default_rng(1)), WHOLES)
