"""The parse tree of a drawing: its edges, its parts, and its faces and houses."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from capsules_np._arrays import Array
from capsules_np.papers.geometric.faces.model import Tree
from capsules_np.papers.geometric.faces.scenes import WHOLES
from capsules_np.papers.geometric.votes import as_complex
from capsules_np.plots.style import BLUE, GREY, RED, show_image


def draw_pose(ax: Axes, pose: Array, colour: str, style: str = "-", width: float = 1.5) -> None:
    """A circle of the pose's size, with a tick at its top."""
    z, q = as_complex(pose)
    ax.add_patch(
        Circle((pose[0], pose[1]), abs(q).item(), fill=False, ec=colour, ls=style, lw=width)
    )
    tick = z - 1j * q * np.array([1, 1.15])
    ax.plot(tick.real, tick.imag, color=colour, linewidth=width)


def draw_tree(ax: Axes, ink: Array, tree: Tree, title: str = "") -> None:
    """Each part is a dot, joined to its whole. A part of no accepted whole is a cross."""
    show_image(ax, 0.6 * ink)
    z, explained = np.array([it.z for it in tree.parts], complex), np.zeros(len(tree.parts), bool)
    for it in tree.parts:
        threads = np.c_[tree.edges.z[it.parts], np.full(len(it.parts), it.z)].T[:, ::3]
        ax.plot(threads.real, threads.imag, color=GREY, linewidth=0.3, alpha=0.5)
    for whole in tree.wholes:
        explained[whole.parts] = True
        links = np.c_[z[whole.parts], np.full(len(whole.parts), as_complex(whole.pose)[0])].T
        ax.plot(links.real, links.imag, color=BLUE, linewidth=1.2)
        draw_pose(ax, whole.pose, BLUE)
    ax.plot(z[explained].real, z[explained].imag, "o", color=BLUE, markersize=4)
    ax.plot(z[~explained].real, z[~explained].imag, "x", color=RED, markersize=6)
    ax.set(xlim=(0, ink.shape[1]), ylim=(len(ink), 0))
    ax.set_title(title, fontsize=10)
    ax.set_xlabel(_verdict(tree), fontsize=9)


def _verdict(tree: Tree) -> str:
    if len(tree.wholes) > 1:
        kinds = [whole.kind for whole in tree.wholes]
        return ", ".join(f"{name}s: {kinds.count(j)}" for j, name in enumerate(WHOLES))
    if not tree.candidates:
        return "no votes agree"
    best = tree.candidates[0]
    return f"{'' if tree.wholes else 'no '}{WHOLES[best.kind]}: presence {best.presence:.2f}"
