"""What a finished run leaves beside its checkpoint: metrics.json and report.png."""

import json
from dataclasses import asdict
from pathlib import Path

from capsules_np._arrays import Array
from capsules_np._files import atomic_write
from capsules_np.cli.output import test_result
from capsules_np.datasets.dataset import Split
from capsules_np.training.config import config_of
from capsules_np.training.folder import METRICS, REPORT
from capsules_np.training.run import Run


def write_results(run: Run, folder: Path, test: Split, scores: Array) -> str:
    """Write both files, and return the result in a line."""
    from capsules_np.plots.reports import report_figure  # slow to import

    latest, score = run.latest, run.task.score(scores, test.labels)
    result = test_result(run.task, score, len(test))
    metrics = {
        "model": latest.name,
        "parameters": sum(p.size for p in latest.params.values()),
        f"test_{run.task.key}": score,
        f"validation_{run.task.key}": latest.validation_accuracy,
        "train_size": len(run.train),
        "validation_size": len(run.validation),
        "test_size": len(test),
        "steps": latest.learner.step,
        "settings": asdict(latest.settings),
        "config": config_of(latest.model),
    }
    if run.task.baseline:
        rival, score_of = run.task.baseline
        metrics["baseline_accuracy"] = baseline = score_of(test)
        result += f" ({rival}: {baseline:.2%})"
    with atomic_write(folder / METRICS) as file:
        file.write(json.dumps(metrics, indent=2).encode() + b"\n")
    with atomic_write(folder / REPORT) as file:
        figure = report_figure(latest, test, scores, title=f"{latest.name}. {result}")
        figure.savefig(file, format="png", dpi=100)
    return result
