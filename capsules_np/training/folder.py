"""The folder that a run writes to, and the lock that keeps a second run out of it."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryFile

from capsules_np._errors import InputError
from capsules_np._files import CHECKPOINT, DATA_PATH, LOCK, METRICS, REPORT, atomic_write
from capsules_np.protocol import parameter_count
from capsules_np.training.config import config_of
from capsules_np.training.run import Run

RUNS = Path("runs")


@contextmanager
def claimed(out: Path | None, name: str | None, *, resume: bool) -> Iterator[Path]:
    """The run's folder, locked. The system frees the lock when the process ends, however it ends.

    With no `out`, it is the first free runs/NAME-N, or else the run that was saved last.
    """
    from filelock import FileLock, Timeout  # slow to import

    made = [path for path in (out or RUNS, *(out or RUNS).parents) if not path.exists()]
    try:
        folder = out or (_saved_last(name) if resume else _first_free(name or "small"))
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
        lock = FileLock(folder / LOCK)
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"{folder}: is in use by a run that is still training; wait for it or stop it, "
            "or start a new run with another --out"
        ) from None
    except OSError as error:
        raise InputError(
            f"{out or RUNS}: cannot be written to ({error.strerror}); choose another --out"
        ) from error
    try:
        _check_contents(folder, resume)
        yield folder
    finally:
        with suppress(OSError):  # Windows keeps an open file, and the library removes it there
            (folder / LOCK).unlink()
        lock.release()
        with suppress(OSError):  # a run that was refused leaves no empty folder behind
            for path in made if out else [folder, *made]:
                path.rmdir()


def write_metrics(folder: Path, run: Run, score: float, baseline: tuple[str, float] | None) -> None:
    """The record of a finished run, with its `score` on the test split."""
    latest = run.latest
    metrics = {
        "model": latest.name,
        "parameters": parameter_count(latest.model),
        f"test_{run.task.key}": score,
        f"validation_{run.task.key}": latest.validation_accuracy,
        "train_size": len(run.train),
        "validation_size": len(run.validation),
        "test_size": len(run.test),
        "steps": latest.learner.step,
        "settings": asdict(latest.settings),
        "config": config_of(latest.model),
    }
    if baseline:
        metrics["baseline_accuracy"] = baseline[1]
    with atomic_write(folder / METRICS) as file:
        file.write(json.dumps(metrics, indent=2).encode() + b"\n")


def _check_contents(folder: Path, resume: bool) -> None:
    taken = [file for file in (CHECKPOINT, METRICS, REPORT, DATA_PATH) if (folder / file).exists()]
    if resume and CHECKPOINT not in taken:
        raise _nothing_to_resume(folder, None)
    if taken and not resume:
        carry_on = "add --resume to carry it on, or " if CHECKPOINT in taken else ""
        raise InputError(
            f"{folder}: already holds a run's {taken[0]}; {carry_on}choose another --out"
        )


def _saved_last(name: str | None) -> Path:
    if not (found := list(RUNS.glob(f"{name or '*'}-*/{CHECKPOINT}"))):
        raise _nothing_to_resume(RUNS, name)
    return max(found, key=lambda path: path.stat().st_mtime_ns).parent


def _first_free(name: str) -> Path:
    numbers = itertools.count(1)
    RUNS.mkdir(exist_ok=True)
    while True:
        folder = RUNS / f"{name}-{next(numbers)}"
        try:
            folder.mkdir()  # atomic, so two runs that start together get a folder each
            return folder
        except FileExistsError:
            continue


def _nothing_to_resume(folder: Path, name: str | None) -> InputError:
    return InputError(
        f"{folder}: holds no {name + ' ' if name else ''}run to resume; "
        "point --out at a folder with a model.npz, or drop --resume to start afresh"
    )
