"""The ground of the exact plane: its regions, borders and isohypses, within a frame.

With three outcomes a, b and c, x is b − a and y is (2c − a − b) / √3. The borders are then three rays from the origin,
and a place's distance from the nearest is the lead of its best outcome over the second. With two, x is b − a.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kdps.arrays import Floats

_ROOT_3 = math.sqrt(3)
_BASES = {
    2: np.array([[-1.0, 0], [1, 0]]),
    3: np.array([[-1, -1 / _ROOT_3], [1, -1 / _ROOT_3], [0, 2 / _ROOT_3]]),
}
ASPECT = 0.8  # The frame's height over its width, where both are in nats.
MARGIN = 0.11  # Of the frame's sides, around the points.
LEAST_SHARE = 0.2  # Of the farthest point's distance, which the frame reaches into each region for its name.
MOST_LEVELS = 4


class Isohypse(NamedTuple):
    """One straight stretch [2, 2] on which the gap is that `level`, in the region of an `outcome`."""

    level: float
    outcome: int
    ends: Floats


class Ground(NamedTuple):
    """The plane of that many `outcomes`, from the corner `low` to the corner `high`."""

    outcomes: int
    low: Floats
    high: Floats

    @staticmethod
    def around(outcomes: int, points: Floats, least: float) -> "Ground":
        """A frame for these points, which reaches at `least` that far into each region."""
        least = max(least, LEAST_SHARE * float(np.abs(points).max(initial=0)))
        low = points.min(axis=0, initial=-least)
        high = points.max(axis=0, initial=least)
        if outcomes == 2:
            low[1] = 0
            high[1] = 1
        size = (high - low) * (1 + 2 * MARGIN)
        if outcomes == 3:
            size = np.array([1, ASPECT]) * max(size[0], size[1] / ASPECT)
        return Ground(outcomes, (low + high - size) / 2, (low + high + size) / 2)

    @property
    def basis(self) -> Floats:
        return basis_for(self.outcomes)

    def inset(self, share: float) -> "Ground":
        step = share * (self.high - self.low)
        return self._replace(low=self.low + step, high=self.high - step)

    def gaps(self, points: Floats) -> Floats:
        """The gap at each of the places [..., 2]."""
        ordered = np.sort(points @ self.basis.T / 2, axis=-1)
        gaps: Floats = ordered[..., -1] - ordered[..., -2]
        return gaps

    def regions(self) -> list[Floats]:
        """Each outcome's polygon, which reaches beyond the frame."""
        far = 4 * float(np.linalg.norm(self.high - self.low))
        corners = ((first, first + axis, second + axis, second) for axis, (first, second) in self._wedges())
        return [far * np.array([(0, 0), *each]) for each in corners]

    def facets(self) -> Iterator[tuple[int, Floats]]:
        """The polygons over which the gap is linear, each with its outcome. They reach beyond the frame too."""
        far = 4 * float(np.linalg.norm(self.high - self.low))
        for outcome, (axis, rays) in enumerate(self._wedges()):
            if self.outcomes == 2:
                yield outcome, self.regions()[outcome]
            else:
                yield from ((outcome, far * np.array([(0, 0), ray, axis])) for ray in rays)

    def isohypses(self, level: float) -> Iterator[Isohypse]:
        """At the level 0, these are the borders, once from each side."""
        for outcome, (axis, rays) in enumerate(self._wedges()):
            apex = level * axis * (2 / _ROOT_3 if self.outcomes == 3 else 1)
            for ray in rays:
                enters, leaves = self.crossing(apex, ray)
                steps = [max(float(enters), 0), float(leaves)]
                if steps[0] < steps[1]:
                    yield Isohypse(level, outcome, apex + np.outer(steps, ray))

    def levels(self) -> list[float]:
        """A few round gaps, evenly spaced, that the frame reaches."""
        corners = np.array([(x, y) for x in (self.low[0], self.high[0]) for y in (self.low[1], self.high[1])])
        top = float(self.gaps(corners).max()) * 0.9
        power = 10.0 ** math.floor(math.log10(top / MOST_LEVELS))
        step = next(power * each for each in (1, 2, 5, 10) if top / (power * each) < MOST_LEVELS + 1)
        return [step * at for at in range(1, int(top / step) + 1)]

    def name_places(self) -> list[tuple[float, float]]:
        """Where each region's name goes, as shares of the frame: in a corner, or over the origin."""
        if self.outcomes == 2:
            return [(0, 1), (1, 1)]
        return [(0, 0), (1, 0), (float(-self.low[0] / (self.high[0] - self.low[0])), 1)]

    def crossing(self, starts: Floats, directions: Floats) -> tuple[Floats, Floats]:
        """After how many steps in its direction each line enters the frame, and leaves it."""
        steps = np.where(np.abs(directions) < 1e-12, 1e-12, directions)
        near = (self.low - starts) / steps
        far = (self.high - starts) / steps
        return np.minimum(near, far).max(axis=-1), np.maximum(near, far).min(axis=-1)

    def _wedges(self) -> Iterator[tuple[Floats, Floats]]:
        """Each region's middle and its two borders, as unit vectors from the origin."""
        axes = self.basis / np.linalg.norm(self.basis, axis=1, keepdims=True)
        for at, axis in enumerate(axes):
            yield (
                axis,
                np.array([(0.0, 1.0), (0, -1)]) if self.outcomes == 2 else -np.delete(axes, at, axis=0),
            )


def basis_for(outcomes: int) -> Floats:
    """The step [outcomes, 2] that one more nat of each outcome takes."""
    return _BASES[outcomes]
