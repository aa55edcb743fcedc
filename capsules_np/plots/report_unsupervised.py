"""The reports of the models that learn without labels."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from capsules_np._arrays import Array, Params
from capsules_np.datasets.dataset import Split
from capsules_np.papers.clustering import k_means_on_scenes
from capsules_np.papers.scae.constellation import ConstellationAutoencoder
from capsules_np.papers.scae.model import StackedCapsuleAutoencoder
from capsules_np.plots.learning import draw_errors, draw_losses
from capsules_np.plots.names import class_names
from capsules_np.plots.scenes import MARKERS, draw_scene, each_tinted, outline, tinted
from capsules_np.plots.style import COLOURS, show_image, show_rows, strips, tidy
from capsules_np.training.checkpoint import Checkpoint


def draw_shapes(ax: Axes, model: ConstellationAutoencoder, params: Params, title: str) -> None:
    for k in range(len(model.corners)):
        corners = params["shapes"][model.owner == k]
        ax.plot(*corners.T, MARKERS[k], color=COLOURS[k])
        outline(ax, corners, COLOURS[k])
    ax.set_aspect("equal", "datalim")
    tidy(ax, "x", "y", title)


def draw_explained(
    axes: Array, model: ConstellationAutoencoder, params: Params, test: Split
) -> None:
    """Three rows of axes: each scene as it is, as the capsules see it, and as k-means does."""
    scenes, truth, capsules = test.images, test.labels, range(len(model.corners))
    (groups, V), clustered = model.explain(params, scenes), k_means_on_scenes(scenes, truth)
    for n, scene in enumerate(scenes):
        draw_scene(axes[0, n], scene, truth[n], [scene[truth[n] == k, :2] for k in capsules])
        draw_scene(axes[1, n], scene, groups[n], [V[n, model.owner == k] for k in capsules])
        draw_scene(axes[2, n], scene, clustered[n])
    for ax, name in zip(axes[:, 0], ("the truth", "capsules, and votes", "k-means"), strict=True):
        ax.set_ylabel(name)


def constellation_report(page: SubFigure, run: Checkpoint, test: Split, groups: Array) -> None:
    """Learning curves, the learned shapes, and the first test scenes with two objects or more."""
    assert isinstance(run.model, ConstellationAutoencoder)
    top, bottom = strips(page, 3, 5)
    loss, error, shapes = top.subplots(1, 3)
    draw_losses(loss, run)
    draw_errors(error, run)
    draw_shapes(shapes, run.model, run.params, "The shapes that it learned")
    crowded = test.take(np.flatnonzero((test.labels >= 0).sum(axis=1) > 4)[:8])
    draw_explained(bottom.subplots(3, len(crowded)), run.model, run.params, crowded)


def scae_report(page: SubFigure, run: Checkpoint, test: Split, scores: Array) -> None:
    """Learning curves, which capsule serves which class, the templates, and images taken apart."""
    model = run.model
    assert isinstance(model, StackedCapsuleAutoencoder)
    top, middle, bottom = strips(page, 3.2, 1.3, 3.6)
    loss, error, usage = top.subplots(1, 3)
    draw_losses(loss, run)
    draw_errors(error, run)
    classes, presences = np.unique(test.labels), scores**2 if model.independent else scores
    means = np.array([presences[test.labels == k].mean(axis=0) for k in classes])
    means = means[:, np.argsort(means.argmax(axis=0))]
    top.colorbar(usage.imshow(means, cmap="Blues", vmin=0, aspect="auto"), ax=usage)
    usage.set(xlabel="object capsule", ylabel="class", title="Mean presence", xticks=[])
    usage.set_yticks(range(len(classes)), class_names([run.classes[k] for k in classes], 14))

    middle.suptitle("The templates")
    templates = each_tinted(model.templates(run.params))
    for ax, template in zip(
        middle.subplots(1, model.parts, squeeze=False)[0], templates, strict=True
    ):
        show_image(ax, template)

    x = test.pixels(slice(12))
    T, d = model.take_apart(run.params, x)
    redrawn = model.reconstruct(run.params, run.state, x)
    rows = {"image": x, "its parts": tinted(T * d[:, :, None, None] ** 0.25), "redrawn": redrawn}
    show_rows(bottom.subplots(3, len(x), squeeze=False), rows)
