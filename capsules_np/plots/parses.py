"""A parse, drawn: the tree from edges, through their votes, to digits and to numbers."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from capsules_np._arrays import Array
from capsules_np.inference.parse import Parse
from capsules_np.plots.names import plain
from capsules_np.plots.style import COLOURS

NO_PARENT = "#AAAAAA"
INKS = COLOURS[:6]
CORNERS = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j, -1 - 1j])
SQUARE = 11 * CORNERS  # in MNIST's pixels


def backdrop(ax: Axes, image: Array, size: Sequence[int], title: str, alpha: float = 0.3) -> None:
    """The image, faint and with its paper light, over a picture of this (height, width)."""
    grey = np.atleast_3d(image).mean(axis=2)
    greys = "gray" if np.median(grey) > (grey.min() + grey.max()) / 2 else "gray_r"
    edges = -0.5, size[1] - 0.5, size[0] - 0.5, -0.5
    ax.imshow(grey, cmap=greys, alpha=alpha, extent=edges)
    ax.set(xlim=edges[:2], ylim=edges[2:], xticks=[], yticks=[], title=title)
    for spine in ax.spines.values():
        spine.set_color("#cccccc")


def segments(ax: Axes, start: Array, end: Array, colours: object, **style: float) -> None:
    ends = np.stack([start, end], axis=1)
    lines = list(np.stack([ends.real, ends.imag], axis=2))
    ax.add_collection(LineCollection(lines, colors=colours, **style))


def _inks(found: Parse) -> Array:
    """Each object's colour, in reading order so that neighbours differ; and last, no object's."""
    rank = np.argsort([k for number in found.numbers for k in number.objects])
    return np.array([*(INKS[k % len(INKS)] for k in rank), NO_PARENT])


def _parts(found: Parse) -> tuple[Array, list[str]]:
    """The order to draw the parts in, and their colours. Grey ones go first, to lie underneath."""
    order = np.argsort(found.owner >= 0, kind="stable")
    return order, _inks(found)[found.owner[order]].tolist()


def _view(found: Parse, size: Sequence[int]) -> tuple[complex, complex]:
    """The corners of what is drawn: the whole picture, unless the objects are lost in it."""
    whole = -0.5 - 0.5j, complex(size[1], size[0]) - 0.5 - 0.5j
    if not found.objects:
        return whole
    z, margin = found.place, 14 * (1 + 1j) * max(it.size for it in found.objects)
    first = complex(z.real.min(), z.imag.min()) - margin
    last = complex(z.real.max(), z.imag.max()) + margin
    return (first, last) if abs(last - first) < abs(whole[1]) / 2 else whole


def _detail(found: Parse, diagonal: complex) -> float:
    """How thick to draw: 1 if the picture is about three digits wide, and less if it is larger."""
    unit = float(np.median([it.size for it in found.objects] or [1]))
    return float(np.clip(84 * unit / max(diagonal.real, diagonal.imag), 0.25, 1.5))


def draw_parts(ax: Axes, found: Parse, detail: float) -> None:
    order, colours = _parts(found)
    z = found.place[order]
    segments(ax, z, z + 1.3 * found.direction[order], colours, linewidths=0.9 * detail)
    ax.scatter(z.real, z.imag, s=7 * detail**2, c=colours, linewidths=0)


def draw_votes(ax: Axes, found: Parse, detail: float) -> None:
    order, colours = _parts(found)
    vote = found.vote[order]
    segments(ax, found.place[order], vote, colours, linewidths=0.5 * detail, alpha=0.45)
    ax.scatter(vote.real, vote.imag, s=9 * detail**2, c=colours, linewidths=0, zorder=3)


def _room(ax: Axes, others: Array, at: complex) -> float:
    """How good a place for a label: inside the picture, and far from other objects."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    inside = min(at.real - left, right - at.real, at.imag - top, bottom - at.imag)
    return float(abs(others - at).min(initial=8 * inside))


def draw_objects(ax: Axes, found: Parse, detail: float) -> None:
    """Each one's square, with an arrow to its top, and its label on a corner."""
    centres = np.array([complex(thing.x, thing.y) for thing in found.objects])
    for thing, centre, colour in zip(found.objects, centres, _inks(found).tolist(), strict=False):
        q = thing.size * np.exp(-1j * np.radians(thing.degrees))
        for line in (SQUARE, np.array([-2.5 - 11j, -14j, 2.5 - 11j]), np.array([0, -14j])):
            at = centre + q * line
            ax.plot(at.real, at.imag, color=colour, linewidth=1.5 * detail)
        at = max(centre + q * SQUARE, key=partial(_room, ax, centres[centres != centre]))
        _label(ax, at, thing.label, colour, detail, "circle")


def _label(ax: Axes, at: complex, text: str, colour: str, detail: float, shape: str) -> None:
    box = {"boxstyle": f"{shape},pad=0.15", "fc": "white", "ec": colour}
    size = max(5, 12 * detail)
    ax.text(at.real, at.imag, plain(text, 24), size=size, ha="center", va="center", bbox=box)


def draw_numbers(ax: Axes, found: Parse, detail: float) -> None:
    """Each one's text, joined to its digits, and an arrow in its reading direction."""
    centres = np.array([complex(it.x, it.y) for it in found.objects])
    inks = _inks(found)
    for number in found.numbers:
        own, size = list(number.objects), found.objects[number.objects[0]].size
        along = size * np.exp(-1j * np.radians(number.degrees))
        sides = complex(number.x, number.y) + along * np.array([-16j, 16j])
        at = max(sides, key=partial(_room, ax, np.delete(centres, own)))
        colours = inks[own].tolist()
        segments(ax, centres[own], np.full(len(own), at), colours, linewidths=1.5 * detail)
        ax.scatter(centres[own].real, centres[own].imag, s=40 * detail**2, c=colours, zorder=3)
        if len(own) > 1:
            start, end = centres[own[0]] - 9 * along, centres[own[-1]] + 12 * along
            arrow = {"arrowstyle": "->", "color": NO_PARENT, "lw": detail}
            ax.annotate("", (end.real, end.imag), (start.real, start.imag), arrowprops=arrow)
        _label(ax, at, number.text, "black", detail, "round")


def draw_parse(axes: Sequence[Axes], image: Array, size: Sequence[int], found: Parse) -> None:
    """On four axes, or on three without the numbers."""
    panels = {
        "parts, coloured by their parent": draw_parts,
        "their votes for its centre": draw_votes,
        "objects, with their tops marked" if found.objects else "no object": draw_objects,
        "numbers, joined to their digits": draw_numbers,
    }
    first, last = _view(found, size)
    detail = _detail(found, last - first)
    for ax, (title, draw) in zip(axes, panels.items(), strict=False):
        backdrop(ax, image, size, title, 0.25 if draw in (draw_parts, draw_votes) else 0.6)
        ax.set(xlim=(first.real, last.real), ylim=(last.imag, first.imag))
        draw(ax, found, detail)


def parses_figure(rows: Sequence[tuple[str, Array, Sequence[int], Parse]]) -> Figure:
    """A row for each (file, thumbnail, the picture's size, parse)."""
    heights = [0.5 + 3.6 * float(np.clip(size[0] / size[1], 0.25, 1.5)) for _, _, size, _ in rows]
    figure = Figure(figsize=(15, sum(heights)), layout="constrained")
    grid = figure.subplots(len(rows), 4, squeeze=False, height_ratios=heights)
    for axes, (file, *drawn) in zip(grid, rows, strict=True):
        draw_parse(axes, *drawn)  # type: ignore[arg-type]
        axes[0].set_ylabel(plain(Path(file).name, 30))
    return figure
