"""A plan of when to stop drawing a yes or no, fixed beforehand, so that its chance of missing is known exactly.

It needs about two thirds of the draws of intervals that hold however one stops (`shares.py`). At each of a
few looks it stops if Clopper and Pearson's interval is narrow enough, and widens that to the whole width. The
interval's nominal risk is lowered until the plan as a whole keeps the confidence at every true share.
"""

import math
from functools import cached_property, lru_cache
from statistics import NormalDist

import numpy as np
from scipy.special import betaincinv, gammaln, xlog1py, xlogy

from kdps.arrays import Floats, Ints

MOST_DRAWS = 2500  # The check takes time with their square.
GROWTH = 1.07  # From one look to the next.
WIDTH_STEP = 1.02  # Widths are rounded down to its powers, so that prompts share their plans.
# How sequences begin: by count, the share of them that is followed.
_NO_DRAW = (1.0,)
_A_YES = (0.0, 1.0)


class DrawingPlan:
    """Stops at the first of the `looks` at which the rarer answer has at most `limits` draws."""

    def __init__(self, width: float, nominal_risk: float) -> None:
        self._width = width
        self._risk = nominal_risk
        looks = [max(math.ceil(math.log(nominal_risk / 2) / math.log1p(-width)), 1)]
        limits = []
        while True:
            low, high = self._clopper_pearson(np.arange(looks[-1] // 2 + 1), looks[-1])
            too_wide = np.flatnonzero(high - low > width)
            limits.append(int(too_wide[0]) - 1 if len(too_wide) else looks[-1] // 2)
            if not len(too_wide):
                break
            # Close to the most that any share needs, the looks are closer too.
            growth = min(GROWTH, max(float((high - low).max()) / width, 1.0) ** 2)
            looks.append(max(math.ceil(looks[-1] * growth), looks[-1] + 1))
        self.looks = np.array(looks)
        self.limits = np.array(limits)

    def draws_wanted(self, count: int, draws: int) -> int:
        """How many to add: up to the next look at which it may stop. 0 is the end."""
        may_stop = (self.looks >= draws) & (self.limits >= min(count, draws - count))
        return int(self.looks[may_stop.argmax()]) - draws

    def interval(self, count: int, draws: int) -> tuple[float, float]:
        """The interval for an answer that `count` of the draws gave. It holds only where the plan stops."""
        low, high = self._intervals(np.array(count), draws)
        return float(low), float(high)

    def unbiased_share(self, count: int, draws: int) -> float:
        """The estimate where the plan stops: the chance that the first draw was one of the `count`.

        The plain share is biased, since lopsided draws stop early. This one is Girshick, Mosteller and Savage's.
        """
        return self._first_is_yes.get((draws, count), 0.0)

    @cached_property
    def _first_is_yes(self) -> dict[tuple[int, int], float]:
        of_all, after_yes = (
            {(draws, count): ways for draws, count, ways in zip(*self._endings(start), strict=True)}
            for start in (_NO_DRAW, _A_YES)
        )
        return {ending: min(math.exp(ways - of_all[ending]), 1.0) for ending, ways in after_yes.items()}

    def worst_risk(self) -> float:
        """The chance of missing the true share, at its worst, which is just outside some interval's end."""
        draws, counts, log_ways = self._endings()
        low, high = self._intervals(counts, draws)
        shares = np.concatenate([low - 1e-12, high + 1e-12])
        shares = shares[(shares > 0) & (shares < 0.5 + 1e-9), None]  # The other half is its mirror image.
        chances = np.exp(log_ways + xlogy(counts, shares) + xlog1py(draws - counts, -shares))
        return float((chances * ((shares < low) | (shares > high))).sum(axis=1).max(initial=0.0))

    def _endings(self, start: tuple[float, ...] = _NO_DRAW) -> tuple[Ints, Ints, Floats]:
        """Where it can stop: the draws, the count, and the logarithm of how many sequences first stop there."""
        # By count, the share of all sequences that haven't stopped.
        endings = []
        going = np.array(start)
        for look, limit in zip(self.looks.tolist(), self.limits.tolist(), strict=True):
            for draws in range(len(going), look + 1):
                last_is_yes = np.arange(draws + 1) / draws
                going = last_is_yes * np.append(0, going) + (1 - last_is_yes) * np.append(going, 0)
            every = np.arange(look + 1)
            counts = every[(np.minimum(every, look - every) <= limit) & (going > 0)]
            all_ways = gammaln(look + 1) - gammaln(counts + 1) - gammaln(look - counts + 1)
            endings.append((np.full(len(counts), look), counts, all_ways + np.log(going[counts])))
            going[counts] = 0
        all_draws, all_counts, log_ways = map(np.concatenate, zip(*endings, strict=True))
        return all_draws, all_counts, log_ways

    def _intervals(self, counts: Ints, draws: Ints | int) -> tuple[Floats, Floats]:
        low, high = self._clopper_pearson(counts, draws)
        start = np.clip((low + high - self._width) / 2, 0, 1 - self._width)
        return start, np.where(counts == draws, 1.0, start + self._width)

    def _clopper_pearson(self, counts: Ints, draws: Ints | int) -> tuple[Floats, Floats]:
        def lowest(hits: Ints) -> Floats:
            return np.where(hits > 0, betaincinv(np.maximum(hits, 1), draws - hits + 1, self._risk / 2), 0.0)

        return lowest(counts), 1 - lowest(draws - counts)


def plan_for(width: float, confidence: float, affordable: int) -> DrawingPlan | None:
    """A plan for intervals that narrow, unless it might take more than the `affordable` draws."""
    if not 0 < width < 1 or (NormalDist().inv_cdf((1 + confidence) / 2) / width) ** 2 > min(
        affordable, MOST_DRAWS
    ):
        return None
    plan = _plan(WIDTH_STEP ** math.floor(math.log(width, WIDTH_STEP)), 1 - confidence)
    return plan if plan.looks[-1] <= affordable else None


@lru_cache(maxsize=1024)
def _plan(width: float, risk: float) -> DrawingPlan:
    nominal = risk
    while True:
        plan = DrawingPlan(width, nominal)
        worst = plan.worst_risk()
        if worst <= risk:
            return plan
        nominal *= min(risk / worst, 0.97)
