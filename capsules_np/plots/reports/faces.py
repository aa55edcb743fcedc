"""The report of the face network: a parse tree for each case."""

from matplotlib.figure import SubFigure

from capsules_np._arrays import Array
from capsules_np.datasets.split import Split
from capsules_np.papers.geometric.faces.drawings import draw
from capsules_np.papers.geometric.faces.model import FaceCapsNet
from capsules_np.papers.geometric.faces.scenes import TEST
from capsules_np.plots.faces import draw_tree
from capsules_np.plots.reports.curves import draw_errors, draw_losses
from capsules_np.plots.style import strips
from capsules_np.training.checkpoint import Checkpoint


def faces_report(
    model: FaceCapsNet, page: SubFigure, run: Checkpoint, test: Split, found: Array
) -> None:
    """Learning curves, and the first test scenes, which are one of each case."""
    top, bottom = strips(page, 2.8, 5.4)
    loss, error = top.subplots(1, 2)
    draw_losses(loss, run)
    loss.set_ylim(top=10 * loss.get_ylim()[1])  # room for a legend of six curves
    loss.legend(frameon=False, ncols=3, loc="upper right", fontsize=9)
    draw_errors(error, run)
    bottom.suptitle("Circles: the wholes found. Dots: their parts. Crosses: parts of no whole.")
    for ax, case, scene in zip(bottom.subplots(2, 4).flat, TEST, test.images, strict=False):
        ink = draw(scene)
        draw_tree(ax, ink, model.read(run.params, ink), case)
