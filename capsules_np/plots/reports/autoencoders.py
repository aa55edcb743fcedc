"""The reports of `constellation` and `scae`: scenes of points, and images taken apart."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import SubFigure

from capsules_np._arrays import Array, Params
from capsules_np.datasets.split import Split
from capsules_np.papers.clustering import k_means_on_scenes
from capsules_np.papers.scae.constellation import ConstellationAutoencoder
from capsules_np.papers.scae.model import StackedCapsuleAutoencoder
from capsules_np.plots.names import class_names
from capsules_np.plots.reports.curves import draw_errors, draw_losses
from capsules_np.plots.style import COLOURS, show_image, show_rows, strips, tidy
from capsules_np.training.checkpoint import Checkpoint

MARKERS = "osD^v"  # so that colour is never the only cue
# Okabe and Ito's colours again, with Paul Tol's indigo, olive and wine.
PART_COLOURS = (*COLOURS, "#332288", "#999933", "#882255")


def outline(ax: Axes, corners: Array, colour: str) -> None:
    """Join the points (m, 2) in order round their centre."""
    offsets = corners - corners.mean(axis=0)
    ring = corners[np.argsort(np.arctan2(offsets[:, 1], offsets[:, 0]))]
    ax.fill(ring[:, 0], ring[:, 1], fill=False, color=colour, linewidth=0.9)


def draw_scene(ax: Axes, scene: Array, groups: Array, votes: list[Array] | None = None) -> None:
    """The points (m, 3), marked by group. A group's `votes`, if given, are joined by a line."""
    for k in np.unique(groups[scene[:, 2] > 0]):
        x, y, _ = scene[(groups == k) & (scene[:, 2] > 0)].T
        ax.scatter(x, y, color=COLOURS[k], marker=MARKERS[k], s=22, zorder=3)
        if votes is not None:
            outline(ax, votes[k], COLOURS[k])
    ax.set(xlim=(-1.3, 1.3), ylim=(-1.3, 1.3), aspect="equal", xticks=[], yticks=[])


def tinted(layers: Array) -> Array:
    """Layers (..., m, height, width) in [0, 1], each in its own ink: (..., height, width, 3)."""
    inks = 1 - np.resize([to_rgb(colour) for colour in PART_COLOURS], (layers.shape[-3], 3))
    mixed = np.einsum("...mhw,mc->...hwc", layers**3, inks)
    mixed /= np.maximum((layers**3).sum(axis=-3), 1e-9)[..., None]
    return 1 - mixed * layers.max(axis=-3)[..., None]


def each_tinted(layers: Array) -> Array:
    """Layers (m, height, width), kept apart: (m, height, width, 3)."""
    return tinted(np.eye(len(layers))[:, :, None, None] * layers)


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


def constellation_report(
    model: ConstellationAutoencoder, page: SubFigure, run: Checkpoint, test: Split, groups: Array
) -> None:
    """Learning curves, the learned shapes, and the first test scenes with two objects or more."""
    top, bottom = strips(page, 3, 5)
    loss, error, shapes = top.subplots(1, 3)
    draw_losses(loss, run)
    draw_errors(error, run)
    draw_shapes(shapes, model, run.params, "The shapes that it learned")
    crowded = test.take(np.flatnonzero((test.labels >= 0).sum(axis=1) > 4)[:8])
    draw_explained(bottom.subplots(3, len(crowded)), model, run.params, crowded)


def scae_report(
    model: StackedCapsuleAutoencoder, page: SubFigure, run: Checkpoint, test: Split, scores: Array
) -> None:
    """Learning curves, which capsule serves which class, the templates, and images taken apart."""
    top, middle, bottom = strips(page, 3.2, 1.3, 3.6)
    loss, error, usage = top.subplots(1, 3)
    draw_losses(loss, run)
    draw_errors(error, run)
    test = test.take(slice(None, None, 1 + len(test) // 2000))  # enough for a mean
    classes = np.unique(test.labels)
    presences = model.presences(run.params, run.state, test.pixels())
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
