"""Puts prompts on the exact plane, with what is uncertain about their places."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Floats, Ints
from kdps.escaping import counted, visible
from kdps.report.plane.geometry import Ground, basis_for
from kdps.report.plane.outcomes import Outcomes
from kdps.report.plane.scores import Scores

SURE = 0.02  # Nats. A narrower interval is smaller than its point.
IN_A_TITLE = 20  # Letters of an outcome's name.
FEWEST_LETTERS = 8
EDGE = 0.07  # Of the frame's sides. Bounds sit this far inside, which leaves room for the regions' names.
LEAST_REACH = 1.0  # Nats, of the frame into each region,
REACH_OF_BOUNDS = 3.0  # and the same if bounds sit at its edge.


@dataclass(frozen=True)
class Plane:
    """One run's prompts, or one version's. A prompt without any answer is at NaN.

    `whiskers` [prompts, 2, 2] has the ends of each gap's interval, across its nearest border, or NaN if it is sure.
    A prompt that `is_bound` has an outcome without a score, and sits where the frame ends its way.
    """

    outcomes: Outcomes
    ground: Ground
    points: Floats
    regions: Ints
    whiskers: Floats
    is_bound: NDArray[np.bool_]

    @property
    def is_placed(self) -> NDArray[np.bool_]:
        placed: NDArray[np.bool_] = np.isfinite(self.points[:, 0])
        return placed

    @property
    def is_unsure(self) -> NDArray[np.bool_]:
        unsure: NDArray[np.bool_] = np.isfinite(self.whiskers[:, 0, 0])
        return unsure

    def axis_titles(self) -> tuple[str, str]:
        first, second, *third = (visible(name, IN_A_TITLE) for name in self.outcomes.names)
        across = self.outcomes.axis or f"log P({second}) − log P({first}), in nats"
        return across, f"towards {third[0]}, in nats" if third else "similar prompts together"

    def names(self, letters: float) -> list[str]:
        """The regions' names, each cut to fit into its own, where that many letters would span the frame."""
        ground = self.ground
        left = float(-ground.low[0] / (ground.high[0] - ground.low[0]))
        shares = zip(self.outcomes.names, (left, 1 - left, 0.6), strict=False)
        return [visible(name, max(int(share * letters), FEWEST_LETTERS)) for name, share in shares]

    def remarks(self) -> Iterator[str]:
        """What a reader needs beside the legend."""
        if self.outcomes.is_lumped:
            yield (
                "A prompt's distance from the bold boundary is the lead of its best answer over the best of another "
                "region, which is at least its gap. Dotted lines join equal leads, in nats."
            )
        else:
            yield "A prompt's distance from the bold boundary is its gap. Dotted lines join equal gaps, in nats."
        if not self.is_placed.all():
            yield f"Left out for want of an answer: {counted(int((~self.is_placed).sum()), 'prompt')}."


def planes_of(
    outcomes: Outcomes, versions: Sequence[Sequence[Scores | None]], heights: Sequence[Floats]
) -> list[Plane]:
    """The versions' prompts in one frame. With two outcomes, their y are the `heights`, from 0 to 1."""
    basis = basis_for(len(outcomes.names))
    values, lows, highs = outcomes.table([scores for rows in versions for scores in rows])
    is_unknown = ~np.isfinite(values)
    is_placed = ~is_unknown.all(axis=1)
    is_bound = is_placed & is_unknown.any(axis=1)

    # An unknown outcome starts at its bound, behind those that are known.
    lowest = np.where(is_unknown, 0, values).min(axis=1, keepdims=True, where=~is_unknown, initial=np.inf)
    bounds = np.minimum(np.where(np.isfinite(highs), highs, np.inf), lowest)
    starts = np.where(is_unknown, np.where(is_placed[:, None], bounds, 0), values)
    points = starts @ basis
    if len(basis) == 2:
        points[:, 1] = np.concatenate(heights)
    ground = Ground.around(len(basis), points[is_placed], REACH_OF_BOUNDS if is_bound.any() else LEAST_REACH)

    # Lowering the third outcome keeps the distance from the border between the other two.
    ways = -(is_unknown[is_bound] @ basis)
    steps = ground.inset(EDGE).crossing(points[is_bound], ways)[1][:, None]
    points[is_bound] += steps * ways
    starts[is_bound] -= steps * is_unknown[is_bound]
    whiskers = _whiskers(ground, points, starts, lows, highs)
    points[~is_placed] = np.nan
    whiskers[~is_placed] = np.nan

    cuts = np.cumsum([len(rows) for rows in versions])[:-1]
    parts = (np.split(each, cuts) for each in (points, starts.argmax(axis=1), whiskers, is_bound))
    return [Plane(outcomes, ground, *each) for each in zip(*parts, strict=True)]


def _whiskers(ground: Ground, points: Floats, values: Floats, lows: Floats, highs: Floats) -> Floats:
    rows = np.arange(len(values))
    first, second = np.argsort(-values, axis=1, kind="stable").T[:2]
    is_other = np.arange(values.shape[1]) != first[:, None]
    with np.errstate(invalid="ignore"):  # Infinite ends, which the frame cuts off.
        least = lows[rows, first] - highs.max(axis=1, where=is_other, initial=-np.inf)
        most = highs[rows, first] - lows.max(axis=1, where=is_other, initial=-np.inf)
        # A gap that is surely at least its bound has a mark of its own.
        is_unsure = (most - least > SURE) & (np.isfinite(most) | ~(least > 0))
    normals = (ground.basis[first] - ground.basis[second]) / 2
    gaps = values[rows, first] - values[rows, second]
    limits = np.stack(ground.crossing(points, normals), axis=1)
    steps = np.clip(
        np.nan_to_num(np.stack([least - gaps, most - gaps], axis=1)), limits[:, :1], limits[:, 1:]
    )
    ends = points[:, None] + steps[..., None] * normals[:, None]
    return np.where(is_unsure[:, None, None], ends, np.nan)
