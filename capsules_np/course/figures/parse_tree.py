"""A credibility network's parse: a picture, under the parents that its pixels picked."""

from collections.abc import Mapping

import numpy as np
from matplotlib.patches import ConnectionPatch

from capsules_np._arrays import Array
from capsules_np.course.figures.charts import panels
from capsules_np.plots.reports.autoencoders import each_tinted, tinted
from capsules_np.plots.style import show_image


def parse_tree(picture: Array, owned: Mapping[str, Array]) -> None:
    """`owned` has the ink that picked each named parent, in the picture's (height, width)."""
    layers = np.array(list(owned.values()))
    top, bottom = panels(len(owned) + 1, 2, width=1.7, height=2)
    for ax in (top[0], *bottom[1:]):
        ax.set_visible(False)
    whole = top[0].figure.add_subplot(top[0].get_gridspec()[1, 1:])
    for ax, image, name in ((bottom[0], picture, "the picture"), (whole, tinted(layers), "parsed")):
        show_image(ax, image)
        ax.set_xlabel(name)
    for ax, name, image in zip(top[1:], owned, each_tinted(layers), strict=True):
        show_image(ax, image)
        ax.set_title(name, size=10)
        arrow = ConnectionPatch((0.5, 1), (0.5, 0), whole.transAxes, ax.transAxes, arrowstyle="-|>")
        whole.figure.add_artist(arrow)
    top[0].figure.get_layout_engine().set(hspace=0.15)
