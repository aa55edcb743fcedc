"""Capsules whose poses are real positions, angles and sizes. The design is our own.

    the operations      votes, poses, routing, loss
    the network         parts, pyramid, model
    what it trains on   training_scenes, pens, strays
    a page's parse      page, objects, numbers, feedback, scene

A position or a direction is a complex number, column + i·row. Since rows run downwards, multiplying
by exp(iθ) rotates it clockwise as seen.
"""

from capsules_np.papers.entry import Entry, Settings
from capsules_np.papers.geometric.model import GeometricCapsNet

GEOMETRIC = Entry(
    GeometricCapsNet,
    Settings(epochs=28, learning_rate=3e-3, shift=0, beta2=0.98, weight_decay=0.05),
    scores_are="presence",
    many_short_calls=True,
)
