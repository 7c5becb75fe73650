"""A small probability, from the importance weights of sequential Monte Carlo, or from a count."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, gammaincinv

UNSEEN = 2.0  # An interval allows for an unseen lineage with this many times the largest's hits.
LEAST_LINE = 0.1  # A lineage's least share of the estimate: part of a route may have been missed.
SAFE_RISK = 1e-6  # The probability that the safe upper bound is wrong.


class Rare(NamedTuple):
    """An estimate and its interval. It `is_rough` if one lineage carries much of it."""

    p: float
    low: float
    high: float
    is_rough: bool = False


@dataclass
class _Generation:
    """The particles and the weighted hits that descend from the generation before."""

    parents: list[int] = field(default_factory=list)
    survivals: list[float] = field(default_factory=list)
    hit_parents: list[int] = field(default_factory=list)
    hit_survivals: list[float] = field(default_factory=list)
    hit_weights: list[float] = field(default_factory=list)


class Genealogy:
    """The ancestry of one run of sequential Monte Carlo, which gives that run's variance.

    Two hits covary by the product of their weights, times the chance that their last common
    ancestor would not have survived. That is exact if particles are kept independently, and
    cautious for systematic resampling.
    """

    def __init__(self) -> None:
        self.total = 0.0
        self._generations = [_Generation(parents=[0], survivals=[1.0])]

    def add_generation(self) -> None:
        self._generations.append(_Generation())

    def add_particle(self, parent: int, survival: float) -> None:
        """`parent` indexes the generation before. `survival` is the whole lineage's probability."""
        self._generations[-1].parents.append(parent)
        self._generations[-1].survivals.append(survival)

    def add_hit(self, parent: int, survival: float, weight: float) -> None:
        generation = self._generations[-1]
        generation.hit_parents.append(parent)
        generation.hit_survivals.append(survival)
        generation.hit_weights.append(weight)
        self.total += weight

    def estimate(self, confidence: float) -> Rare:
        """The sum of the weights, with a gamma interval as for a weighted sum of Poisson counts.

        The low end omits the luckiest lineage, and the high end adds one that was not seen.
        """
        if not self.total:
            return Rare(0.0, 0.0, 0.0)
        variance, luckiest = self._spread()
        risk = (1 - confidence) / 2
        line = max(luckiest, LEAST_LINE)
        low = _gamma_quantile(1 - line, variance * (1 - line), risk)
        high = _gamma_quantile(1 + UNSEEN * line, variance + (UNSEEN * line) ** 2, 1 - risk)
        is_rough = luckiest > 1 / 3
        return Rare(self.total, self.total * min(low, 1), self.total * max(high, 1), is_rough)

    def _spread(self) -> tuple[float, float]:
        """The variance, and the most that one lineage adds by luck, relative to the estimate."""
        variance = 0.0
        luckiest = 0.0
        below = np.zeros(len(self._generations[-1].parents))  # The weight of each particle's hits.
        for before, generation in zip(self._generations[-2::-1], self._generations[::-1], strict=False):
            parents = np.array(generation.parents + generation.hit_parents, dtype=np.int64)
            survivals = np.array(generation.survivals + generation.hit_survivals)
            weights = np.append(below, np.array(generation.hit_weights) / self.total)
            variance += float((np.array(before.survivals)[parents] - survivals) @ weights**2)
            luckiest = max(luckiest, float(np.max((1 - survivals) * weights, initial=0.0)))
            below = np.bincount(parents, weights, len(before.parents)).astype(float)
        return variance, luckiest


def _gamma_quantile(mean: float, variance: float, share: float) -> float:
    if mean <= 0 or variance <= 0:
        return max(mean, 0.0)
    return float(gammaincinv(mean**2 / variance, share)) * variance / mean


def counted_share(hits: int, draws: int, confidence: float) -> Rare:
    """The share, with the interval of Clopper and Pearson."""
    risk = (1 - confidence) / 2
    return Rare(hits / draws, 1 - at_most(draws - hits, draws, risk), at_most(hits, draws, risk))


def at_most(hits: int, draws: int, risk: float = SAFE_RISK) -> float:
    """The one-sided Clopper-Pearson upper bound on the chance of a hit, at level 1 − `risk`."""
    return float(betaincinv(hits + 1, draws - hits, 1 - risk)) if hits < draws else 1.0
