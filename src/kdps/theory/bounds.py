"""Bounds on the error of K-DPS.

The paper's are given exactly as it states them. They are not guarantees: their proof bounds the
chance of missing the best response, but not that of missing the runner-up. The local candidate-set
bound is one.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from statistics import NormalDist


@dataclass(frozen=True)
class PaperBounds:
    """The paper's bounds for `k` draws, whose scores span `diameter` (R_K) up to `best_logprob`."""

    k: int
    best_logprob: float
    diameter: float

    @property
    def tail(self) -> float:
        """ε_tail."""
        return _never(math.exp(self.best_logprob), self.k)

    def error(self, delta: float) -> float:
        """Theorem 4.6: a bound on the potential's error, with probability `confidence`."""
        return 2 * self.diameter**2 * math.sqrt(math.log(4 / delta) / (2 * self.k))

    def confidence(self, delta: float) -> float:
        return 1 - delta - 2 * self.tail

    @property
    def expected_error(self) -> float:
        """Theorem 4.7."""
        return self.diameter**2 * (2 * math.sqrt(2 * math.pi / self.k) + 4 * self.tail)

    def chance_above(self, level: float) -> float:
        """Corollary 4.8, for an error of at least `level` (λ). It may exceed 1."""
        spread = 2 * self.diameter**4
        sampling = 4 * math.exp(-self.k * level**2 / spread) if spread else 0.0
        return sampling + 2 * self.tail


def local_error(gap: float, eta: float) -> float:
    """The most K-DPS can overshoot the potential, given the best response and a near runner-up."""
    return eta * (2 * gap + eta)


def local_confidence(best_chance: float, near_chance: float, k: int) -> float:
    """A lower bound on the chance that `k` draws hold both responses, from one draw's chances."""
    return max(0.0, 1 - _never(best_chance, k) - _never(near_chance, k))


def draws_needed(best_chance: float, near_chance: float, delta: float) -> int | None:
    """The least K whose `local_confidence` is 1 − `delta`. None if one response can't be drawn."""
    limit = 2**62
    k = bisect_left(range(limit), 1 - delta, key=lambda k: local_confidence(best_chance, near_chance, k))
    return k if k < limit else None


def share_interval(count: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share."""
    z = NormalDist().inv_cdf(0.975)
    middle = (count + z**2 / 2) / (total + z**2)
    half = z / (total + z**2) * math.sqrt(count * (total - count) / total + z**2 / 4)
    return max(0.0, middle - half), min(1.0, middle + half)


def _never(chance: float, k: int) -> float:
    """(1 − chance)^k, also for tiny chances."""
    return math.exp(k * math.log1p(-chance)) if chance < 1 else float(k == 0)
