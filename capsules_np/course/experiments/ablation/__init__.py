"""An ablation: does CapsNet get worse without routing, or without the reconstruction loss?"""

from typing import Any

from capsules_np.course.experiments.common import accuracy_of, held_out_digits
from capsules_np.course.experiments.runs import DIGIT_STEPS, FRESH_SEEDS, runs_of, trained_on_digits

MODELS = ("small", "unrouted small", "decoderless small")
SEEDS, RATES_FROM = FRESH_SEEDS, ("digits",)
RUNS = runs_of(MODELS, ("underfed small", "linear"), DIGIT_STEPS)


def run(*, model: str, steps: int, seed: int) -> dict[str, Any]:
    trained, curve = trained_on_digits(model, steps, seed)
    return {"accuracy": accuracy_of(trained, *held_out_digits(10_000)), "validation": curve}
