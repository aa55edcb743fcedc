"""The parse tree of a page: edges make digits, digits make numbers, and the numbers answer back."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params
from capsules_np.papers.geometric.feedback import answered, is_dash
from capsules_np.papers.geometric.model import UNIT, GeometricCapsNet
from capsules_np.papers.geometric.numbers import (
    Number,
    find_numbers,
    in_reading_order,
    page_direction,
)
from capsules_np.papers.geometric.objects import Object, candidates, choose_objects
from capsules_np.papers.geometric.page import PageVotes, RoutedPage, route_page, vote_on_page
from capsules_np.papers.geometric.votes import as_complex


@dataclass(frozen=True)
class Scene:
    objects: list[Object]  # the most present first
    numbers: list[Number]  # in reading order
    page: RoutedPage

    @property
    def owner(self) -> Array:
        """For each part, the object to which it gives most, or −1."""
        owner, claim = np.full(len(self.page.z), -1), np.zeros(len(self.page.z))
        for k, it in enumerate(self.objects):
            won = it.claim > claim[it.parts]
            owner[it.parts[won]], claim[it.parts[won]] = k, it.claim[won]
        return owner

    @property
    def chosen(self) -> Array:
        """For each part, its object's class, or else the class that it likes best."""
        owner, kinds = self.owner, np.array([*(it.kind for it in self.objects), 0])
        return np.where(owner < 0, self.page.c[-1].argmax(axis=1), kinds[owner])

    @property
    def votes(self) -> Array:
        """Where each part puts the centre of its chosen class, in pixels."""
        return UNIT * as_complex(self.page.V[np.arange(len(self.page.z)), self.chosen])[0]


def read_page(model: GeometricCapsNet, params: Params, ink: Array) -> Scene:
    """The digits and the numbers on a page of ink (height, width)."""
    return scene_of(model, vote_on_page(model, params, ink))


def scene_of(model: GeometricCapsNet, votes: PageVotes, feedback: bool = True) -> Scene:
    """Without `feedback`, each digit keeps the reading that its own parts gave it."""
    page = route_page(model, votes)
    objects = choose_objects(candidates(page), page)
    numbers = find_numbers(objects, page)
    along = page_direction(numbers)
    if feedback:
        if along:
            objects = [it for it in objects if not is_dash(it, page, along)]
            numbers = find_numbers(objects, page)
        objects, numbers = answered(model, objects, numbers, page, along)
    return Scene(objects, in_reading_order(numbers, objects, along or 1), page)
