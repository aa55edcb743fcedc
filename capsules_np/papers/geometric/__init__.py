"""Capsules whose poses are real places and directions. The design is our own.

Read `parts`, `votes`, `routing`, `loss` and `model`; `page` and `scene` then find each digit.
A place or a direction is a complex number, column + i·row. Since rows run downwards, multiplying
by exp(iθ) turns it clockwise as seen.
"""

from capsules_np.papers.entry import Entry, Settings
from capsules_np.papers.geometric.model import GeometricCapsNet

GEOMETRIC = Entry(
    GeometricCapsNet,
    Settings(epochs=20, learning_rate=4e-3, shift=0),
    scores_are="presence",
)
