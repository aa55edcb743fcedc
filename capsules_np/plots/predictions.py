"""The picture that `predict --plot` draws."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capsules_np.inference.classify import MOST_ROWS, Reading
from capsules_np.plots.names import class_names, plain
from capsules_np.plots.style import BLUE, ORANGE, show_image, tidy
from capsules_np.protocol import Reconstructs
from capsules_np.training.checkpoint import Checkpoint

MOST_BARS, LONGEST_NAME = 10, 22


def predictions_figure(trained: Checkpoint, readings: Sequence[Reading]) -> Figure:
    """A row for each image: the original, what the network saw, its scores, and its redrawing."""
    readings = readings[:MOST_ROWS]
    model, names = trained.model, class_names(trained.data.classes, LONGEST_NAME)
    figure = Figure(figsize=(11, 2.3 * len(readings)), layout="constrained")
    rows = figure.subplots(len(readings), 4, squeeze=False, width_ratios=(1, 1, 2.2, 1))
    for (original, seen, bars, redrawn), reading in zip(rows, readings, strict=True):
        if reading.original is not None:
            show_image(original, reading.original)
        original.set_title(plain(Path(reading.file).name, 26), fontsize=10)
        if reading.seen is None:
            seen.text(0.5, 0.5, "blank", ha="center", va="center", fontsize=14)
            for ax in (seen, bars, redrawn):
                ax.set_axis_off()
            continue
        show_image(seen, reading.seen, ink=trained.data.preparation == "mnist")
        seen.set_title("what the network saw", fontsize=10)

        _show_scores(bars, reading, names, trained.entry.scores_are)

        if isinstance(model, Reconstructs):
            x_hat = model.reconstruct(trained.params, trained.state, reading.seen[None])
            show_image(redrawn, x_hat[0], ink=trained.data.preparation == "mnist")
            redrawn.set_title("reconstruction", fontsize=10)
        else:
            redrawn.set_axis_off()
    return figure


def _show_scores(ax: Axes, reading: Reading, names: Sequence[str], scores_are: str) -> None:
    shown = np.sort(np.argsort(-reading.scores)[:MOST_BARS])
    scores, labels = reading.scores[shown], [names[j] for j in shown]
    colours = np.where((scores == scores.max()) & (not reading.several), ORANGE, BLUE)
    title = replace(reading, classes=tuple(names)).verdict.replace("`", "").replace("; ", ";\n", 1)
    if max(map(len, labels)) > 3:  # long names read best lying down
        ax.barh(range(len(shown)), scores, color=colours)
        ax.set_yticks(range(len(shown)), labels, fontsize=8)
        ax.set(xlim=(0, 1), ylim=(len(shown) - 0.5, -0.5))
        tidy(ax, scores_are, "")
    else:
        ax.bar(range(len(shown)), scores, color=colours)
        ax.set_xticks(range(len(shown)), labels)
        ax.set_ylim(0, 1)
        tidy(ax, "class", scores_are)
    ax.set_title(title, fontsize=10)
