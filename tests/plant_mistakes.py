"""Plant each mistake that capsule code is known to ship, and see its test fail.

Wrong capsule code still scores about 99% on MNIST, so this is the evidence that the tests would
notice. Each mistake goes into a temporary copy of the project: python tests/plant_mistakes.py
"""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Mistake:
    name: str
    file: str  # in the package
    right: str
    wrong: str
    test: str  # what pytest's -k selects


MISTAKES = [
    Mistake(
        "softmax over children",
        "capsnet/routing.py",
        "softmax_forward(b, axis=2)",
        "softmax_forward(b, axis=1)",
        "test_couplings_sum_to_one_over_parents",
    ),
    Mistake(
        "squash over the wrong axis",
        "capsnet/squash.py",
        "norm = length[..., None]",
        "norm = np.linalg.norm(s, axis=-2, keepdims=True)",
        "test_squash_acts_on_each_capsule_as_a_whole",
    ),
    Mistake(
        "squash entry by entry",
        "capsnet/squash.py",
        "norm = length[..., None]",
        "norm = np.abs(s)",
        "test_squash_acts_on_each_capsule_as_a_whole",
    ),
    Mistake(
        "a capsule of positions, not channels",
        "capsnet/model.py",
        "s = grid.reshape(",
        "s = grid.transpose(0, 3, 1, 2).reshape(",
        "test_a_primary_capsule_holds_channels_of_one_position",
    ),
    Mistake(
        "agreement averaged over the batch",
        "capsnet/routing.py",
        "b + agreement(u_hat, v)",
        "b + agreement(u_hat, v).mean(axis=0)",
        "test_dynamic and test_an_example_ignores_the_rest_of_its_batch",
    ),
    Mistake(
        "logits kept between calls",
        "capsnet/routing.py",
        "    steps = []\n",
        "    steps, b = [], vars(agreement).setdefault(b.shape, b)\n    b += u_hat[..., 0]\n",
        "test_nothing_is_kept_between_calls",
    ),
    Mistake(
        "logits replaced, not accumulated",
        "capsnet/routing.py",
        "b = b + agreement(",
        "b = agreement(",
        "test_logits_accumulate",
    ),
    Mistake(
        "NaN in squash at the zero vector",
        "capsnet/squash.py",
        "s * (norm / (1 + norm**2))",
        "norm**2 / (1 + norm**2) * s / norm",
        "test_a_blank_image_is_finite_end_to_end and small",
    ),
    Mistake(
        "NaN in length at the zero vector",
        "capsnet/length.py",
        "np.where(length > 0, length, np.ones_like(length))",
        "length",
        "test_float32_is_finite_and_accurate_at_any_length",
    ),
    Mistake(
        "squash backward with (Σs) dv for s · dv",
        "capsnet/squash.py",
        'np.einsum("...d,...d->...", direction, dv)[..., None]',
        "direction.sum(axis=-1, keepdims=True) * dv",
        "test_backward_equals_central_differences and squash",
    ),
    Mistake(
        "couplings held constant in the backward pass",
        "capsnet/routing.py",
        "if t == 0 or cache.constant_couplings:",
        "if True:",
        "test_the_gradient_passes_through_the_couplings",
    ),
    Mistake(
        "hinges not squared",
        "capsnet/margin_loss.py",
        "T * too_short**2 + absent_weight * (1 - T) * too_long**2",
        "T * too_short + absent_weight * (1 - T) * too_long",
        "test_margin_loss_by_hand",
    ),
    Mistake(
        "softmax on the lengths",
        "capsnet/loss.py",
        "margin_loss_forward(lengths, targets)",
        "margin_loss_forward(np.exp(lengths) / np.exp(lengths).sum(1, keepdims=True), targets)",
        "test_the_loss_equals_the_plain_loops",
    ),
    Mistake(
        "reconstruction averaged over pixels",
        "capsnet/decoder.py",
        ".sum(axis=1)",
        ".mean(axis=1)",
        "test_reconstruction_is_summed_over_pixels",
    ),
    Mistake(
        "the true label masks the decoder at test time",
        "capsnet/model.py",
        "def reconstruct(self, params: Params, state: Params, x: Array)",
        "def reconstruct(self, params: Params, state: Params, x: Array, labels=None)",
        "test_prediction_takes_no_labels_and_decodes_the_longest_capsule",
    ),
    Mistake(
        "the batch size built in",
        "capsnet/model.py",
        "grid.reshape(len(x), ",
        "grid.reshape(32, ",
        "test_any_batch_size",
    ),
    Mistake(
        "the last batch dropped",
        "training/batches.py",
        "math.ceil(examples / batch_size)",
        "max(1, examples // batch_size)",
        "test_an_epoch_shows_each_example_once",
    ),
    Mistake(
        "EM: zero variance",
        "papers/em/m_step.py",
        "weight, squared) + var_floor",
        "weight, squared)",
        "test_float32_stays_finite",
    ),
    Mistake(
        "EM: zero variance, in the fast routing",
        "papers/em/fast_routing.py",
        "mean**2, 0) + var_floor",
        "mean**2, 0)",
        "test_float32_stays_finite",
    ),
    Mistake(
        "EM: each window routed alone",
        "papers/em/capsule_layers.py",
        "windows=a_windows,",
        "windows=None,",
        "test_a_childs_assignments_sum_to_one_over_all_windows",
    ),
    Mistake(
        "EM: child activations cancelled by renormalising",
        "papers/em/m_step.py",
        "r = R * a[:, :, None]\n",
        "r = R * (a[:, :, None] + 1e-9)\n    r = r / r.sum(axis=2, keepdims=True)\n",
        "test_an_inactive_child_changes_nothing",
    ),
    Mistake(
        "a parameter never updated",
        "loop.py",
        "old.v[k], t=t, rate=rate, **adam)",
        'old.v[k], t=t, rate=rate * (k != "votes.W"), **adam)',
        "test_every_parameter_moves_and_survives_a_round_trip and small",
    ),
    Mistake(
        "a parameter never saved",
        "training/checkpoint.py",
        "for name, array in groups[group].items()",
        'for name, array in groups[group].items() if name != "decoder3.b"',
        "test_every_parameter_moves_and_survives_a_round_trip and small",
    ),
    Mistake(
        "validation on the test set",
        "training/run.py",
        "        self.epoch_steps = ",
        "        self.validation = data.test\n        self.epoch_steps = ",
        "test_validation_is_a_twelfth_of_the_training_set",
    ),
    Mistake(
        "the schedule ignored",
        "loop.py",
        "outcome.state, rate,",
        "outcome.state, learning_rate,",
        "test_the_rate_follows_the_schedule",
    ),
    Mistake(
        "the warm-up not passed on",
        "training/run.py",
        "warm_up=settings.warm_up,",
        "",
        "test_the_rate_follows_the_schedule",
    ),
    Mistake(
        "the progress not passed to the loss",
        "loop.py",
        "targets, progress=progress)",
        "targets)",
        "test_progress_runs_from_0_to_1",
    ),
    Mistake(
        "the progress lost in a shard",
        "training/shards.py",
        ", progress=progress",
        "",
        "test_progress_runs_from_0_to_1",
    ),
    Mistake(
        "the augmentation ignored",
        "training/batches.py",
        "if augmented:",
        "if False:",
        "test_the_images_are_augmented",
    ),
    Mistake(
        "the model's updated state dropped",
        "loop.py",
        "grads, outcome.state,",
        "grads, state,",
        "test_the_updated_state_is_carried_on",
    ),
]


def is_caught(mistake: Mistake, copy: Path) -> bool:
    path = copy / "capsules_np" / mistake.file
    original = path.read_text(encoding="utf-8")
    if original.count(mistake.right) != 1:
        sys.exit(f"{mistake.file} no longer holds {mistake.right!r} exactly once")
    path.write_text(original.replace(mistake.right, mistake.wrong), encoding="utf-8")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-x", "-k", mistake.test],
        cwd=copy,  # `python -m` looks here first, so the copy is what gets imported
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
    )
    path.write_text(original, encoding="utf-8")
    return result.returncode == 1  # a test ran and failed; other statuses mean that none ran


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("capsules_np", "tests", "data", "notebooks"):
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "setup.cfg", copy)
        caught = []
        for mistake in MISTAKES:
            caught.append(is_caught(mistake, copy))
            print(f"{'caught' if caught[-1] else 'MISSED'}  {mistake.name}", flush=True)
    print(f"The tests caught {sum(caught)} of {len(caught)} planted mistakes.")
    return 0 if all(caught) else 1


if __name__ == "__main__":
    sys.exit(main())
