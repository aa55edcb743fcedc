"""Do capsules resist small changes that are chosen to fool them?"""

from functools import partial
from typing import Any

import numpy as np

from capsules_np import ops
from capsules_np._arrays import Array, pieces
from capsules_np.experiments.rivals import RIVALS, accuracy_of, digits, short_run
from capsules_np.papers.cnn.model import CNN
from capsules_np.papers.em.model import LAST_MARGIN, EMCapsNet
from capsules_np.training.checkpoint import Checkpoint

RUNS = [{"steps": 600, "tests": 500, "epsilons": [10, 25, 50, 75], "rounds": 10}]  # ε in 255ths


def lead_forward(scores: Array, targets: Array) -> tuple[Array, Array]:
    """L = mean_n (the best wrong score − the true score), and its gradient, which is never 0."""
    rival = np.eye(scores.shape[1])[np.where(targets, -np.inf, scores).argmax(axis=1)]
    dscores = ((rival - targets) / len(scores)).astype(scores.dtype)
    return (dscores * scores).sum(), dscores


def _training_loss(model: Any, scores: Array, targets: Array) -> tuple[Array, Array]:
    """The loss that the model classifies by, and its gradient."""
    if isinstance(model, EMCapsNet):
        L, spread = ops.spread_loss_forward(scores, targets, margin=LAST_MARGIN)
        return L, ops.spread_loss_backward(1, spread)
    if isinstance(model, CNN):
        L, entropy = ops.cross_entropy_loss_forward(scores, targets)
        return L, ops.cross_entropy_loss_backward(1, entropy)
    L, margin = ops.margin_loss_forward(scores, targets)
    return L, ops.margin_loss_backward(1, margin)


def loss_and_gradient(
    trained: Checkpoint, x: Array, targets: Array, *, loss: str
) -> tuple[float, Array]:
    """L and ∂L/∂x, for the "lead" or for the "training" loss that the model classifies by."""
    model: Any = trained.model
    loss_of = lead_forward if loss == "lead" else partial(_training_loss, model)
    y, network = model.forward(trained.params, x)
    if isinstance(model, EMCapsNet):
        poses, activations = y
        L, da = loss_of(activations, targets)
        dy: Any = np.zeros_like(poses), da
    elif isinstance(model, CNN):
        L, dy = loss_of(y, targets)
    else:
        lengths, length = ops.length_forward(y)
        L, dlengths = loss_of(lengths, targets)
        dy = ops.length_backward(dlengths, length)
    return float(L), model.backward(dy, network, to_image=True)["x"]


def attack(
    trained: Checkpoint,
    x: Array,
    labels: Array,
    *,
    epsilon: float,
    rounds: int = 1,
    loss: str = "lead",
) -> Array:
    """FGSM, or with more `rounds` its iterated form. No pixel moves by more than ε."""
    targets, moved = np.eye(len(trained.classes), dtype=x.dtype)[labels], x.copy()
    low, high = np.maximum(x - epsilon, 0), np.minimum(x + epsilon, 1)
    step = epsilon * min(1, 2.5 / rounds)  # enough to cross the allowed range
    for _ in range(rounds):
        for rows in pieces(len(x), 50):
            _, dx = loss_and_gradient(trained, moved[rows], targets[rows], loss=loss)
            moved[rows] = np.clip(moved[rows] + step * np.sign(dx), low[rows], high[rows])
    return moved


def measure(
    rivals: dict[str, Checkpoint], *, tests: int, epsilons: list[int], rounds: int, seed: int
) -> dict[str, Any]:
    """For each model and kind of attack, the accuracy at ε = 0 and at each of the others."""
    x, labels = digits()[2].pixels(slice(tests)), digits()[2].labels[:tests]
    signs = np.random.default_rng(seed).choice(np.array([-1, 1], np.float32), x.shape)
    clean = {name: accuracy_of(trained, x, labels) for name, trained in rivals.items()}
    results: dict[str, list[float]] = {}
    for epsilon in (k / 255 for k in epsilons):
        fool = {name: partial(attack, f, x, labels, epsilon=epsilon) for name, f in rivals.items()}
        iterated = {name: fool[name](rounds=rounds) for name in rivals}
        for name in rivals:
            images = {
                "noise": np.clip(x + epsilon * signs, 0, 1),
                "FGSM, training loss": fool[name](loss="training"),
                "FGSM": fool[name](),
                "iterated": iterated[name],
                "transferred": iterated["small" if name == "cnn" else "cnn"],
            }
            for kind, moved in images.items():
                curve = results.setdefault(f"{name}: {kind}", [clean[name]])
                curve.append(accuracy_of(rivals[name], moved, labels))
    return results


def run(*, steps: int, seed: int, **attacks: Any) -> dict[str, Any]:
    rivals = {
        name: short_run(name, digits()[0], steps=steps, seed=seed).finish() for name in RIVALS
    }
    return measure(rivals, seed=seed, **attacks)
