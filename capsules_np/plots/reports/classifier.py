"""The report of a classifier."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import SubFigure

from capsules_np._arrays import Array
from capsules_np.datasets.split import Split
from capsules_np.plots.names import class_names
from capsules_np.plots.reports.curves import draw_errors, draw_losses
from capsules_np.plots.style import BLUE, show_image, strips
from capsules_np.protocol import Reconstructs
from capsules_np.training.checkpoint import Checkpoint

COLUMNS = 12
MOST_NAMED_CLASSES, MOST_COUNTED_CLASSES = 40, 20
LONGEST_NAME = 14


def classifier_report(
    model: object, page: SubFigure, run: Checkpoint, test: Split, scores: Array
) -> None:
    """Learning curves, the confusion matrix, reconstructions and the worst mistakes."""
    top, middle, bottom = strips(page, 3.9, 2.5, 1.8)
    loss, error, confusion = top.subplots(1, 3)
    draw_losses(loss, run)
    draw_errors(error, run)
    names = class_names(run.classes, LONGEST_NAME)
    _confusion(confusion, test.labels, scores.argmax(axis=1), names)
    _examples(middle, run, test, scores, names)
    _mistakes(bottom, run, test, scores, names)


def _confusion(ax: Axes, labels: Array, predicted: Array, classes: tuple[str, ...]) -> None:
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (labels, predicted), 1)
    colour = PowerNorm(0.4, 0, counts.max())  # so that a few mistakes show beside the diagonal
    ax.imshow(counts, cmap="Blues", norm=colour)
    ax.set(xlabel="predicted", ylabel="true", title="Confusion on the test images")
    if len(classes) > MOST_NAMED_CLASSES:
        return
    size, long = min(10, 170 / len(classes)), max(map(len, classes)) > 2
    ax.set_xticks(range(len(classes)), classes, rotation=90 if long else 0, fontsize=size)
    ax.set_yticks(range(len(classes)), classes, fontsize=size)
    if len(classes) > MOST_COUNTED_CLASSES:
        return
    for row, column in zip(*np.nonzero(counts), strict=True):
        count = counts[row, column]
        ink = "white" if count > 0.3 * counts.max() else "black"
        ax.text(column, row, str(count), ha="center", va="center", fontsize=7, color=ink)


def _examples(
    panel: SubFigure, run: Checkpoint, test: Split, scores: Array, classes: tuple[str, ...]
) -> None:
    """One image of each class, then others; under each, its reconstruction or else its scores."""
    firsts = np.unique(test.labels, return_index=True)[1]
    others = np.setdiff1d(np.arange(min(len(test), 2 * COLUMNS)), firsts)
    rows = np.concatenate([firsts, others])[:COLUMNS]
    x = test.pixels(rows)
    ink = run.data.preparation == "mnist"  # any other images are drawn as they are
    above, below = panel.subplots(2, COLUMNS)
    for ax, image in zip(above, x, strict=False):
        show_image(ax, image, ink=ink)
    if isinstance(run.model, Reconstructs):
        panel.suptitle("Test images, and their reconstructions from the longest capsule")
        for ax, image in zip(below, run.model.reconstruct(run.params, run.state, x), strict=False):
            show_image(ax, image, ink=ink)
    else:
        panel.suptitle("Test images, and each class's score (this model has no decoder)")
        for ax, row in zip(below, scores[rows], strict=False):
            ax.bar(range(len(row)), row, color=BLUE)
            ax.set(ylim=(0, 1), yticks=[0, 1] if ax is below[0] else [])
            ax.set_xticks([row.argmax()], [""])
            ax.set_xlabel(classes[row.argmax()], fontsize=8, labelpad=0)
    for ax in (*above[len(x) :], *below[len(x) :]):
        ax.set_axis_off()


def _mistakes(
    panel: SubFigure, run: Checkpoint, test: Split, scores: Array, classes: tuple[str, ...]
) -> None:
    wrong = np.flatnonzero(scores.argmax(axis=1) != test.labels)
    lead = scores[wrong].max(axis=1) - scores[wrong, test.labels[wrong]]
    worst = wrong[np.argsort(-lead)][:COLUMNS]
    panel.suptitle("The worst mistakes" if len(worst) else "No test image was wrong")
    axes = panel.subplots(1, COLUMNS)
    for ax, row, image in zip(axes, worst, test.pixels(worst), strict=False):
        show_image(ax, image, ink=run.data.preparation == "mnist")
        true, said = classes[test.labels[row]], classes[scores[row].argmax()]
        ax.set_xlabel(
            f"{true}\nread as {said}" if len(said) < 5 else f"{true}\nas {said}",
            fontsize=9 if max(map(len, classes)) < 11 else 7,
        )
    for ax in axes[len(worst) :]:
        ax.set_axis_off()
