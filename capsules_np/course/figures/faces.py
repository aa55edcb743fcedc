"""The figures of the lesson on faces: drawings, votes, and relations as they are learned."""

from collections.abc import Mapping

import numpy as np

from capsules_np._arrays import Array
from capsules_np.course.figures.charts import panels
from capsules_np.papers.geometric.faces.drawings import PARTS, draw
from capsules_np.papers.geometric.faces.model import Tree
from capsules_np.papers.geometric.faces.upper_votes import ROLES
from capsules_np.plots.faces import draw_pose, draw_tree
from capsules_np.plots.style import COLOURS, show_image, tidy


def drawings(scenes: Mapping[str, Array]) -> None:
    for ax, (name, scene) in zip(
        panels(len(scenes), width=2.1, height=2.3), scenes.items(), strict=True
    ):
        show_image(ax, draw(scene))
        ax.set_title(name, fontsize=10)


def votes_on_face(scene: Array, V: Array, c: Array) -> None:
    """A panel for each part's votes V (2 p, 4), labelled with their coupling coefficients."""
    ink, axes = draw(scene, 200), panels(len(scene), width=2.3, height=2.6)
    for p, (ax, kind) in enumerate(zip(axes, scene[:, 0].astype(int), strict=True)):
        show_image(ax, np.maximum(0.25 * ink, draw(scene[[p]], len(ink))))
        cast = 2 * p + np.flatnonzero(ROLES[kind] >= 0)
        for i in cast:
            draw_pose(ax, V[i], COLOURS[i % 2], "-" if c[i] > 0.5 else ":")
        ax.set_title(f"{PARTS[kind]}: c = {' and '.join(f'{c[i]:.2f}' for i in cast)}", fontsize=10)


def relation_paths(paths: Mapping[str, Array], true: Array) -> None:
    """Each run's offsets (steps, roles), which are complex, and the true ones (roles,)."""
    names = ("eye, first role", "eye, second role", "nose", "mouth")
    axes = panels(len(paths), width=4, height=4)
    for ax, (title, d) in zip(axes, paths.items(), strict=True):
        for path, name, colour, marker in zip(d.T, names, COLOURS, "os^D", strict=False):
            ax.plot(path.real, path.imag, color=colour, marker=marker, markevery=[-1], label=name)
        ax.plot(true.real, true.imag, "k+", markersize=16, label="the true offsets")
        ax.set(xlim=(-2.7, 2.7), ylim=(2.7, -2.7), aspect="equal")
        tidy(ax, "offset to the right, in part radii", "offset downwards", title)
    axes[-1].legend(fontsize=8, loc="upper right")


def trees(found: Mapping[str, tuple[Array, Tree]]) -> None:
    """Named drawings and their parse trees, in two rows."""
    axes = panels(len(found) // 2, 2, width=2.4, height=2.7)
    for ax, (name, (ink, tree)) in zip(axes.flat, found.items(), strict=True):
        draw_tree(ax, ink, tree, name)
