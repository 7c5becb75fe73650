"""Intervals for an answer's share of the draws that stay valid however the drawing is stopped.

A share is ruled out once a bet against it has multiplied its stake by 1 / risk. If the share is the true one,
the bet is fair, and by Ville's inequality that ever happens with probability at most `risk`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from kdps.arrays import Floats

# The bet's stake is split between shares at these multiples of the distance at which drawing is meant to stop.
_DISTANCES = np.array([1, 0.5, 2, 4, 8, np.inf])[:, None]
_STAKES = np.array([0.8, 0.04, 0.05, 0.04, 0.03, 0.04])[:, None]
_COARSE = 1 / (1 + np.exp(-np.linspace(-12, 12, 160)))
_FINE = np.linspace(0, 1, 48)


@dataclass(frozen=True)
class ShareIntervals:
    """Intervals that hold together with probability `confidence`, and need the fewest draws for a `width`.

    With `two` answers, one's interval is the other's. With more, each gets its own true share of the risk, and so
    there may be any number of them.
    """

    width: float
    confidence: float
    two: bool

    @lru_cache(maxsize=4096)  # noqa: B019 - It holds three numbers, and many prompts have the same counts.
    def interval(self, count: int, draws: int) -> tuple[float, float]:
        """The interval for an answer that `count` of the draws gave."""
        if not draws:
            return 0.0, 1.0
        low = 1 - self._highest(draws - count, draws, lambda others: self._risk(1 - others))
        return low, self._highest(count, draws, self._risk)

    def _risk(self, shares: Floats) -> Floats | float:
        return (1 - self.confidence) / 2 * (1.0 if self.two else shares)

    def _highest(self, count: int, draws: int, risk: Callable[[Floats], Floats | float]) -> float:
        """A share above which all are ruled out."""
        low = count / draws
        high = 1.0
        for grid in (_COARSE, _FINE) if count < draws else ():
            shares = np.minimum(low + (high - low) * grid, 1 - 1e-12)
            (kept,) = (self._winnings(shares, count, draws) + np.log(risk(shares)) < 0).nonzero()
            last = kept[-1] if len(kept) else -1
            low = shares[last] if last >= 0 else low
            high = np.append(shares, high)[last + 1]
        return float(high)

    def _winnings(self, shares: Floats, count: int, draws: int) -> Floats:
        """The logarithm of what a bet that the true share is lower has won against each of these."""
        shares = np.maximum(shares, 1e-12)
        # An interval that starts at 0 reaches a whole width from the share that was seen, and others half of it.
        distance = self.width / 2 * (1 + np.minimum(self.width / shares, 1) ** 3)
        lower = np.maximum(shares - distance * _DISTANCES, shares * 1e-9)
        won = count * np.log(lower / shares) + (draws - count) * (np.log1p(-lower) - np.log1p(-shares))
        winnings: Floats = np.logaddexp.reduce(won + np.log(_STAKES), axis=0)
        return winnings
