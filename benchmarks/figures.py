"""Draw the pictures in docs/.

python benchmarks/figures.py
"""

import json
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.animation import FuncAnimation
from PIL import Image

from capsules_np.course.figures.arrows import parent_panel, routing_legend
from capsules_np.course.figures.charts import curves, panels
from capsules_np.datasets import load_dataset
from capsules_np.datasets.scenes import placed
from capsules_np.papers.tasks import accuracy
from capsules_np.parsing import parse
from capsules_np.plots.parses import draw_parse
from capsules_np.plots.reports import report_figure
from capsules_np.routing import dynamic_routing_forward
from capsules_np.training import load_bundled
from capsules_np.training.checkpoint import predict_split

ROOT = Path(__file__).resolve().parents[1]


def routing_animation() -> None:
    """Children 0 to 2 agree about parent 0, and children 3 and 4 about parent 1."""
    angles = np.radians([[20, 160], [35, 290], [5, 215], [150, 80], [250, 100]])
    u_hat = np.dstack([np.cos(angles), np.sin(angles)]) * [[[1.2]], [[1]], [[1.1]], [[1.2]], [[1]]]
    _, cache = dynamic_routing_forward(u_hat[None], iterations=6)
    axes = panels(2, width=3.3, height=3.7)
    routing_legend(axes, len(u_hat))

    def draw(t: int) -> None:
        for j, ax in enumerate(axes):
            ax.clear()
            v = cache.v[t][0, j]
            title = f"parent {j}, round {t + 1}: length {np.linalg.norm(v):.2f}"
            parent_panel(ax, u_hat[:, j], cache.c[t][0, :, j], v, title)

    animation = FuncAnimation(axes[0].figure, draw, frames=[0, 0, 1, 2, 3, 4, 5, 5, 5])
    animation.save(ROOT / "docs" / "routing.gif", writer="pillow", fps=1.5)


def parsed_scene() -> None:
    """Four test digits, in dark ink on paper, at four times MNIST's size; and a number."""
    four = load_dataset().test.take(np.array([35, 30, 4, 0]))
    at, degrees = np.array([19 + 20j, 52 + 19j, 20 + 52j, 52 + 52j]), np.array([25, -100, 160, -40])
    ink = placed(four.pixels()[..., 0], four.labels, at, degrees, 72).ink
    paper = Image.fromarray(np.uint8(245 - 215 * ink)).resize((288, 288), Image.Resampling.BICUBIC)
    paper.save(ROOT / "docs" / "scene.png")

    row = load_dataset().test.take(np.array([35, 11, 12, 30]))
    at = 100 + 100j + 44 * (np.arange(4) - 1.5) * np.exp(-1j * np.radians(40))
    pixels = placed(row.pixels()[..., 0], row.labels, at, np.full(4, 40), 200, size=2.3).ink
    axes = panels(4, width=3, height=3.25)
    draw_parse(axes, pixels, pixels.shape, parse(pixels))
    plt.savefig(ROOT / "docs" / "parse.png", bbox_inches="tight")


def small_report() -> None:
    trained, test = load_bundled("small"), load_dataset().test
    scores = predict_split(trained.model, trained.params, trained.state, test)
    title = f"small. Test accuracy: {accuracy(scores, test.labels):.2%} of {len(test):,} images"
    report_figure(trained, test, scores, title=title).savefig(ROOT / "docs" / "report.png", dpi=80)


def paper_curve() -> None:
    record = json.loads((ROOT / "data" / "paper.json").read_text())
    epochs, (left, right) = np.arange(record["settings"]["epochs"]) + 1, panels(2)
    losses = {"total": record["training_loss"], "margin": record["training_margin_loss"]}
    curves(epochs, losses, "epoch", "mean training loss", log="y", ax=left)
    wrong = {"": 100 * (1 - np.array(record["training_accuracy"]))}
    curves(epochs, wrong, "epoch", "training images wrong (%)", log="y", ax=right)
    plt.savefig(ROOT / "docs" / "paper.png")


if __name__ == "__main__":
    routing_animation()
    parsed_scene()
    small_report()
    paper_curve()
