"""The layer above the digits: they vote for their number.

Nothing here is learned. The part-whole relation is built in: a number's digits stand side by side
on one line, with the number's own direction and size.
"""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array
from capsules_np.papers.geometric.objects import Object
from capsules_np.papers.geometric.page import Neighbours, RoutedPage
from capsules_np.papers.geometric.votes import as_complex, degrees_of

# Lengths are in MNIST's pixels, in which a digit is 20 high.
FURTHEST = 42.0  # from one digit's centre to the next
OFF_LINE = 11.0  # and across the line of writing
ALIKE = 1.8  # the largest ratio of two neighbours' sizes
AGREED = 0.62  # the least mean support that digits must give to their line's axis
DOUBT = 0.02  # no one digit can rule a direction out
UPRIGHT = 1.0  # half the log odds that writing is upright and not upside down
LAM = 1.5  # of the kernel on directions


@dataclass(frozen=True)
class Number:
    digits: tuple[int, ...]  # which objects, first to last
    z: complex
    direction: complex  # of reading, of length 1

    @property
    def degrees(self) -> float:
        return degrees_of(self.direction)


class DirectionVotes:
    """A digit's votes for its number's direction: one for each vote that it got from below.

    They are weighted as after the first round, when a shape can still be both a 6 and a 9.
    """

    def __init__(self, it: Object, page: RoutedPage) -> None:
        q, weight = as_complex(page.V[it.parts])[1], page.p[it.parts, None] * page.c[1][it.parts]
        self.directions, self.weight = (q / abs(q)).ravel(), weight.ravel() / weight.sum()

    def support(self, direction: complex) -> float:
        """Σ weight · exp(−λ |vote − direction|²), from 0 to 1."""
        return float(self.weight @ np.exp(-LAM * abs(self.directions - direction) ** 2))


def find_numbers(objects: list[Object], page: RoutedPage) -> list[Number]:
    """Rows grow from the closest pairs outwards, as long as their digits agree on one line."""
    z, size = np.array([it.z for it in objects], complex), np.array([it.size for it in objects])
    votes, around = [DirectionVotes(it, page) for it in objects], Neighbours(z)
    pairs = sorted(
        (abs(z[i] - z[k]) / size[i], i, int(k))
        for i in range(len(z))
        for k in around.within(FURTHEST * size[i], z[i])
        if (size[k], k) < (size[i], i) and size[i] < ALIKE * size[k]
    )
    row_of = [[k] for k in range(len(z))]
    for _, i, k in pairs * 2:  # a row that has grown may carry a digit that a pair could not
        if row_of[i] is row_of[k]:
            continue
        row = row_of[i] + row_of[k]
        axis = _axis(z[row])
        row.sort(key=lambda m: (z[m] / axis).real)
        steps = np.diff(z[row]) / axis / size[row].mean()
        straight = (abs(steps.imag) < np.minimum(OFF_LINE, 1.2 * steps.real)).all()
        agreed = np.mean([votes[m].support(axis) + votes[m].support(-axis) for m in row])
        if straight and agreed > AGREED:
            for m in row:
                row_of[m] = row
    rows = [row for k, row in enumerate(row_of) if row[0] == k]
    return [_number(row, objects, votes) for row in rows]


def _axis(z: Array) -> complex:
    """The line that fits the positions best. Squaring makes opposite directions the same."""
    return complex(np.exp(0.5j * np.angle(np.sum((z - z.mean()) ** 2))))


def _number(row: list[int], objects: list[Object], votes: list[DirectionVotes]) -> Number:
    """The positions give a row's axis, and the votes say which way along it the row is read."""
    z, first = np.array([objects[k].z for k in row]), objects[row[0]]
    if len(row) == 1:
        return Number((row[0],), first.z, first.q / first.size)

    def belief(direction: complex) -> float:
        evidence = sum(np.log(DOUBT + votes[k].support(direction)) for k in row)
        return float(evidence + UPRIGHT * direction.real)

    direction = max(_axis(z), -_axis(z), key=belief)
    order = np.argsort((z / direction).real)
    return Number(tuple(row[k] for k in order), complex(z.mean()), direction)


def page_direction(numbers: list[Number]) -> complex | None:
    """The direction of the page's writing, if enough digits stand in rows that agree on one."""
    directions = [n.direction for n in numbers if len(n.digits) > 1 for _ in n.digits]
    total = sum(directions)
    return total / abs(total) if abs(total) > max(2.5, 0.8 * len(directions)) else None


def in_reading_order(numbers: list[Number], objects: list[Object], along: complex) -> list[Number]:
    """Line by line from the top, and each line from its start, for writing in that direction."""
    lines: list[list[Number]] = []
    for number in sorted(numbers, key=lambda n: (n.z / along).imag):
        reach = OFF_LINE * objects[number.digits[0]].size
        if not lines or ((number.z - lines[-1][0].z) / along).imag > reach:
            lines.append([])
        lines[-1].append(number)
    return [n for line in lines for n in sorted(line, key=lambda n: (n.z / along).real)]
