"""A small probability, from independent unbiased estimates whose tail may be heavy, or from a count."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from kdps.theory.means import Noise, normal_quantile

FACTOR = 4.0  # Between the ends of an interval that is narrow enough.
OF_A_HALF = 5.0  # The same for half of the estimates.
PATIENCE = 32  # Estimates of 0 in one half, after which more would only be more of the same.
UNSEEN = 2.0  # An interval allows for estimates that are this many times the largest so far.
SAFE_RISK = 1e-6  # That the safe upper bound is wrong.


class Rare(NamedTuple):
    """An estimate and its interval. It `is_rough` if one of the estimates behind it carries much of it."""

    p: float
    low: float
    high: float
    is_rough: bool = False


def interval_of(estimates: Sequence[float], confidence: float) -> tuple[float, float]:
    """The interval for their expectation. It allows for a few larger ones than were seen."""
    largest, count = max(estimates), len(estimates)
    if not largest:
        return 0.0, 0.0
    errors = (np.array(estimates) - fmean(estimates)) / largest / count
    noise = Noise(float(np.sum(errors**2)) * count / max(count - 1, 1), float(np.sum(errors**3)), 1 / count)
    z = normal_quantile(confidence)
    (down, _), (_, up) = noise.reach(z), noise._replace(weight=UNSEEN / count).reach(z)
    return max(fmean(estimates) - float(down) * largest, 0.0), fmean(estimates) + float(up) * largest


def is_narrow(estimates: Sequence[float], confidence: float, factor: float = FACTOR) -> bool:
    low, high = interval_of(estimates, confidence)
    return high <= factor * low if high else len(estimates) >= PATIENCE


class CrossedHalves:
    """Estimates that come in rounds, in two independent halves.

    A mean that stops when it looks narrow is too low, since it stops before the rare large values. So each half
    says how many estimates of the other one count.
    """

    def __init__(self, confidence: float) -> None:
        self.halves: tuple[list[float], list[float]] = [], []
        self._confidence = confidence
        self._counted: list[int | None] = [None, None]

    def add(self, first: Sequence[float], second: Sequence[float]) -> None:
        for at, (half, more) in enumerate(zip(self.halves, (first, second), strict=True)):
            half += more
            if self._counted[1 - at] is None and is_narrow(half, self._confidence, OF_A_HALF):
                self._counted[1 - at] = len(half)

    @property
    def is_enough(self) -> bool:
        return None not in self._counted and is_narrow([*self.halves[0], *self.halves[1]], self._confidence)

    def estimate(self) -> Rare:
        """The interval rests on all estimates, and is widened to hold the unbiased one."""
        every = [*self.halves[0], *self.halves[1]]
        p = fmean(fmean(half[:count]) for half, count in zip(self.halves, self._counted, strict=True))
        low, high = interval_of(every, self._confidence)
        return Rare(p, min(low, p), max(high, p), is_rough=max(every) > sum(every) / 3)


def counted_share(hits: int, draws: int, confidence: float) -> Rare:
    """The share, with the interval of Clopper and Pearson."""
    risk = (1 - confidence) / 2
    return Rare(hits / draws, 1 - at_most(draws - hits, draws, risk), at_most(hits, draws, risk))


def at_most(hits: int, draws: int, risk: float = SAFE_RISK) -> float:
    """The chance of a hit is higher than this only at that risk."""
    return float(betaincinv(hits + 1, draws - hits, 1 - risk)) if hits < draws else 1.0
