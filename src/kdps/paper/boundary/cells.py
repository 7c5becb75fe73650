"""Marching squares for many regions at once.

A border crosses each edge of the grid at one place, which both its regions share, and borders meet at one point of a
cell. Outlines that were traced for each region alone would leave slivers where three meet.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Floats, Ints

Leads = Mapping[tuple[int, int, int], float]
"""By a place's row and column and a neighbour's label: its lead over that answer, where that isn't its gap."""


class Cells(NamedTuple):
    """Each cell that a border crosses, as a few `tiles` [tiles, 4, 3] with their `labels`. z is the gap."""

    tiles: Floats
    labels: Ints
    borders: Floats  # [lines, 2, 2]


def border_cells(xs: Floats, ys: Floats, labels: Ints, gaps: Floats, leads: Leads) -> Cells:
    tiles = []
    tile_labels = []
    borders = []
    for row, column in np.argwhere(~is_plain(labels)).tolist():
        corners = [(row, column), (row, column + 1), (row + 1, column + 1), (row + 1, column)]
        places = np.array([(xs[across], ys[up], gaps[up, across]) for up, across in corners])
        cuts = (places + np.roll(places, -1, axis=0)) / 2
        crossed = []
        for at, (own, other) in enumerate(zip(corners, [*corners[1:], corners[0]], strict=True)):
            if labels[own] != labels[other]:
                lead = leads.get((*own, labels.item(other)), gaps[own])
                share = lead / (lead + leads.get((*other, labels.item(own)), gaps[other]))
                cuts[at] = places[at] + share * (places[(at + 1) % 4] - places[at])
                cuts[at, 2] = 0
                crossed.append(at)
        middle = cuts[crossed].mean(axis=0)
        own_labels = [labels.item(corner) for corner in corners]
        for at, label in enumerate(own_labels):
            before, across, after = (own_labels[at - step] for step in (1, 2, 3))
            inner = middle
            if (
                before == after and len({label, across, before}) == 3
            ):  # A thin region passes between two others.
                inner = (cuts[at] + cuts[at - 1]) / 2
                tiles.append((cuts[at], middle, cuts[at - 1], inner))
                tile_labels.append(before)
                borders.append((cuts[at, :2], cuts[at - 1, :2]))
                crossed = [edge for edge in crossed if edge not in (at, (at - 1) % 4)]
            tiles.append((places[at], cuts[at], inner, cuts[at - 1]))
            tile_labels.append(label)
        borders += [(cuts[at, :2], middle[:2]) for at in crossed]
    return Cells(
        np.reshape(tiles, (-1, 4, 3)), np.array(tile_labels, dtype=np.int64), np.reshape(borders, (-1, 2, 2))
    )


def plain_cells(xs: Floats, ys: Floats, labels: Ints, gaps: Floats) -> Cells:
    """The other cells, each as one tile."""
    rows, columns = np.nonzero(is_plain(labels))
    ups = rows[:, None] + np.array([0, 0, 1, 1])
    acrosses = columns[:, None] + np.array([0, 1, 1, 0])
    tiles = np.stack([xs[acrosses], ys[ups], gaps[ups, acrosses]], axis=-1)
    return Cells(tiles, labels[rows, columns], np.empty((0, 2, 2)))


def is_plain(labels: Ints) -> NDArray[np.bool_]:
    """Whether each cell has one answer at all its corners."""
    first = labels[:-1, :-1]
    plain: NDArray[np.bool_] = (
        (first == labels[1:, :-1]) & (first == labels[:-1, 1:]) & (first == labels[1:, 1:])
    )
    return plain
