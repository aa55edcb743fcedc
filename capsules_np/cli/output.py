"""What the commands print, and the figures that they write."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from capsules_np._errors import PathError
from capsules_np.papers.entry import Task


def printable(text: str) -> str:
    """A file's name may hold what standard output cannot encode."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def test_result(task: Task, score: float, size: int) -> str:
    link = "of" if task.metric == "accuracy" else "over"
    return f"Test {task.metric}: {task.show(score)} {link} {size:,} {task.examples}"


def command(*words: object) -> str:
    """A `capsules-np` command, quoted so that it can be pasted into the shell."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["capsules-np", *map(str, words)])


def json_label(label: str | None) -> int | str | None:
    """A number if the class's name is one, written plainly. "07" stays text."""
    if label and label.removeprefix("-").isdecimal() and label == str(int(label)):
        return int(label)
    return label


PLOT_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")


def check_plot_path(plot: Path, images: list[str]) -> None:
    if plot.suffix.lower() not in PLOT_SUFFIXES:
        raise PathError(plot, f"--plot must end in one of {', '.join(PLOT_SUFFIXES)}")
    if not plot.parent.is_dir():
        raise PathError(plot, "its folder does not exist; make it, or choose another --plot")
    if plot.resolve() in [Path(image).resolve() for image in images]:
        raise PathError(plot, "is one of the images; choose another name for --plot")


def save_figure(figure: Any, plot: Path) -> None:
    try:
        figure.savefig(plot, dpi=100)
    except OSError as error:
        raise PathError(plot, f"cannot be written ({error.strerror})") from error
