"""Borders on a map, between neighbours with different answers, as far as held-out prompts support them."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree, QhullError, Voronoi
from scipy.stats import binom

from kdps.arrays import Floats
from kdps.paper.maps.terrain import reach_of
from kdps.paper.maps.trust import FEWEST

RISK = 0.025
AROUND = 8  # Prompts, the one itself included,
LEAST_RIGHT = 0.85  # of which this share must be predicted right on both sides of a border.


class Borders(NamedTuple):
    """The share of held-out prompts that fall on their own side, that of always `guessing` one, and the `lines`."""

    right: float
    guessing: float
    lines: Floats  # [lines, 2, 2]


def borders_of(points: Floats, answers: Sequence[Hashable]) -> Borders | None:
    """Each line lies halfway between two prompts. So a prompt that is held out falls on the side of its nearest."""
    points, first = np.unique(points, axis=0, return_index=True)
    numbers: dict[Hashable, int] = {}
    sides = np.array([numbers.setdefault(answers[at], len(numbers)) for at in first])
    if len(points) < FEWEST or len(numbers) < 2:
        return None
    nearest = KDTree(points).query(points, k=AROUND)[1]
    is_right = sides[nearest[:, 1]] == sides
    guessing = float(np.bincount(sides).max() / len(sides))
    found = Borders(float(is_right.mean()), guessing, np.empty((0, 2, 2)))
    if binom.sf(is_right.sum() - 1, len(sides), guessing) > RISK:
        return found
    # Where two sides meet, their last prompts are each other's nearest. So a prompt's own side vouches for it.
    is_own = sides[nearest] == sides[:, None]
    is_supported = (is_own.sum(axis=1) >= 3) & (
        (is_right[nearest] & is_own).sum(axis=1) >= LEAST_RIGHT * is_own.sum(axis=1) - 1
    )
    is_supported &= is_right[nearest].mean(axis=1) > 0.5
    try:
        cells = Voronoi(points)
    except QhullError:  # They lie on a line.
        return found
    pairs = cells.ridge_points
    ends = np.array(cells.ridge_vertices)
    lines = cells.vertices[ends]
    is_near = (np.linalg.norm(lines - points[pairs[:, :1]], axis=2) <= 1.5 * reach_of(points)).all(axis=1)
    is_border = (sides[pairs[:, 0]] != sides[pairs[:, 1]]) & is_supported[pairs].all(axis=1)
    return found._replace(lines=lines[is_border & is_near & (ends >= 0).all(axis=1)])
