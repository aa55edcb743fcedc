"""The report of the toy GLOM: embeddings drawn as arrows."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from capsules_np._arrays import Array
from capsules_np.datasets.split import Split
from capsules_np.papers.glom.model import Glom
from capsules_np.papers.glom.worms import SIDE
from capsules_np.plots.reports.curves import draw_errors, draw_losses
from capsules_np.plots.style import COLOURS, strips
from capsules_np.training.checkpoint import Checkpoint


def _grid(ax: Axes, scene: Array, worm: Array) -> tuple[Array, Array]:
    """Shade each cell by its true worm, which the model is never shown. Returns (columns, rows)."""
    rows, columns = (2 * scene[:, :2] + (SIDE - 1) / 2).T
    for row, column, k in zip(rows, columns, worm, strict=True):
        ax.bar(column, 1, 1, row - 0.5, color=COLOURS[k], alpha=0.35)
    ax.set(xlim=(-0.5, SIDE - 0.5), ylim=(SIDE - 0.5, -0.5), aspect="equal", xticks=[], yticks=[])
    return columns, rows


def draw_islands(
    axes: Array, scene: Array, worm: Array, embeddings: Array, steps: Sequence[int] = ()
) -> None:
    """The scene, then its embeddings (steps, cells, width) after those steps, or evenly spaced.

    An arrow is an embedding's direction in the plane in which the last ones shown vary most.
    """
    steps = steps or [round(t) for t in np.linspace(1, len(embeddings), len(axes) - 1)]
    for column, row, cell in zip(*_grid(axes[0], scene, worm), scene, strict=True):
        axes[0].text(column, row, "HBT"[cell[2:].argmax()], ha="center", va="center", fontsize=9)
    axes[0].set_title("head, body, tail", fontsize=10)
    centred = embeddings - embeddings.mean(axis=1, keepdims=True)
    flat = centred @ np.linalg.svd(centred[steps[-1] - 1], full_matrices=False)[2][:2].T
    flat /= np.maximum(np.linalg.norm(flat, axis=2, keepdims=True), 1e-12)
    for ax, t in zip(axes[1:], steps, strict=True):
        ax.quiver(*_grid(ax, scene, worm), *flat[t - 1].T, pivot="middle", scale=8.5, width=0.016)
        ax.set_title(f"step {t}", fontsize=10)


def glom_report(
    model: Glom, page: SubFigure, run: Checkpoint, test: Split, embeddings: Array
) -> None:
    """Learning curves, and the level of objects in the first test scenes."""
    top, bottom = strips(page, 2.6, 5.6)
    loss, error = top.subplots(1, 2)
    draw_losses(loss, run)
    draw_errors(error, run)
    bottom.suptitle("Arrows: each cell's embedding of its object. Colours: the true worms.")
    levels = np.array(model.forward(run.params, test.pixels(slice(3)))[1].levels)
    for n, axes in enumerate(bottom.subplots(3, 6)):
        draw_islands(axes, test.images[n], test.labels[n], levels[:, 1, n])
