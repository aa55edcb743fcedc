"""`capsules-np train`."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from capsules_np._errors import InputError, SettingError
from capsules_np.cli.arguments import (
    MODEL_FLAGS,
    READING_FLAGS,
    SETTINGS_FLAGS,
    as_flags,
    flag_for,
    given,
)
from capsules_np.cli.output import command, printable
from capsules_np.cli.results import write_results
from capsules_np.cli.start import new_run, resumed_run
from capsules_np.datasets.dataset import Dataset, Split
from capsules_np.training.diagnosis import diagnosis
from capsules_np.training.folder import CHECKPOINT, METRICS, REPORT, claimed
from capsules_np.training.processes import InProcesses, worth_starting
from capsules_np.training.progress import note, train_with_progress
from capsules_np.training.run import DivergedError, Run
from capsules_np.training.threads import default_threads, workers


def run(args: Namespace) -> int:
    start = resumed_run if args.resume else new_run
    with claimed(args.out, args.model, resume=args.resume) as folder:
        try:
            training, data = start(
                args.model,
                args.data,
                folder / CHECKPOINT,
                reading=given(args, READING_FLAGS),
                settings=given(args, SETTINGS_FLAGS),
                changes=given(args, MODEL_FLAGS),
                threads=args.threads,
            )
        except SettingError as error:
            raise InputError(f"{flag_for(error.field)} {error.problem}") from None
        if not training.task.generate:
            note(*data.notes, *data.summary())
        return _status(training, folder / CHECKPOINT, data, args.threads)


def _status(training: Run, path: Path, data: Dataset, threads: int | None) -> int:
    """Train, and say how to go on if that stops short."""
    resume = command("train", "--resume", "--out", path.parent)
    try:
        try:
            _train(training, path, data.test, threads)
        except KeyboardInterrupt:
            training.save()
            note(f"Stopped, and saved at step {training.latest.learner.step}. Carry on: {resume}")
            return 130
    except DivergedError as error:
        note(
            f"capsules-np: error: training stopped, because {error}. The last good checkpoint is "
            f"{path}. Start again with a lower --learning-rate."
        )
        return 1
    except ChildProcessError as error:
        note(f"capsules-np: error: training stopped, because {error}.")
        note(f"Carry on from the last checkpoint, in one process: {resume} --threads 1")
        return 1
    except OSError as error:
        note(f"capsules-np: error: cannot write to {path.parent} ({error.strerror}).")
        note(f"Make room, then carry on from the last checkpoint: {resume}")
        return 1
    return 0


def _train(training: Run, path: Path, test: Split, threads: int | None) -> None:
    folder, step = path.parent, training.latest.learner.step
    training.save()  # so that even a run killed in its first epoch can resume
    note(
        f"Training {training.latest.name} "
        f"({sum(p.size for p in training.latest.params.values()):,} parameters) on "
        f"{len(training.train):,} {training.task.examples}, "
        f"with {len(training.validation):,} for validation, in {folder}"
    )
    if step:
        note(f"Resuming after step {step} of {training.total_steps}")
    with workers(threads) as parallel, _in_processes(training, threads or default_threads()):
        train_with_progress(training, parallel)
        training.save()
        scores = training.scores(test, parallel)
    print(write_results(training, folder, test, scores))
    note(*diagnosis(training.latest, scores, test.labels, training.train.labels, _spell))

    data, flags = training.latest.data, ["--checkpoint", path]
    if data.path:
        flags += ["--data", data.path]
    print(
        printable(
            f"Wrote {CHECKPOINT}, {METRICS} and {REPORT} in {folder}. To score these weights again:"
        )
    )
    print(printable(command("evaluate", *flags, *as_flags(data.reading))))


@contextmanager
def _in_processes(training: Run, threads: int) -> Iterator[None]:
    latest = training.latest
    if worth_starting(latest.settings, len(training.train), threads):
        with closing(InProcesses(latest.model, latest.params)) as training.stand_in:
            yield
    else:
        yield


def _spell(setting: str, value: object) -> str:
    return f"{flag_for(setting)} {value}"
