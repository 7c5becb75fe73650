"""When the change is known well enough, and how much more to draw until then."""

import math
from dataclasses import dataclass, replace

from kdps.questions.answers.options import USUAL_WIDTH
from kdps.questions.diff.options import DiffOptions
from kdps.theory.change import Change, growth_for, quantile_at_look
from kdps.theory.means import normal_quantile

FINEST_AIM = 0.002  # Of a gate, before any draw has shown how near the limit the change is.
ROUGH_PROOF = 0.01  # Proofs that leave a wider interval get a round of draws, for the estimate's sake.
SPARE_DRAWS = 8
NO_BUDGET = 10**12
MARGIN = 0.9  # A round aims at this share of the half_width that would do, since another costs much.
# How many times as many draws there are after a round. A gate's looks each use up some confidence, so they are few.
GATE_GROWTH = (2.0, 5.0)
WIDTH_GROWTH = (1.2, 8.0)


@dataclass(frozen=True, kw_only=True)
class Goal:
    """The interval is to lie on one side of a drop of `max_drop`, and to be no wider than `width`.

    A prompt gets a `budget` of nodes, and the `most_draws` of each version.
    """

    max_drop: float | None
    width: float | None
    confidence: float
    budget: int
    seed: int
    most_draws: float = math.inf
    looks_once: bool = False  # Whether all replies are given, so that nothing stops on what it sees.

    @property
    def first_aim(self) -> float:
        """The half_width that the noise will probably have to be brought down to."""
        gate = 1.0 if self.max_drop is None else max(self.max_drop, FINEST_AIM)
        return min(gate, (self.width or 2.0) / 2)

    def z(self, looks: int) -> float:
        """A gate stops on what it sees, so it allows for having looked that often."""
        if self.max_drop is None or self.looks_once:
            return normal_quantile(self.confidence)
        return quantile_at_look(self.confidence, max(looks, 1))

    def is_met(self, mean: Change, looks: int) -> bool:
        low, high = mean.interval(self.z(looks))
        if not looks and high - low > ROUGH_PROOF:
            return False
        is_decided = self.max_drop is None or not low < -self.max_drop <= high
        return is_decided and (self.width is None or high - low <= self.width + _doubt_of(mean))

    def next_round(self, mean: Change, looks: int) -> tuple[float, float]:
        """How many times as many draws to have after it, or 0 if none can help, and the half_width that it aims at."""
        if not looks:
            return 1.0, self.first_aim
        half_width = mean.half_width(self.z(looks))
        doubt = mean.below + mean.above
        if self._needed_half_width(mean) <= 0 and half_width < doubt / 2:
            return 0.0, self.first_aim
        least, most = WIDTH_GROWTH if self.max_drop is None else GATE_GROWTH
        growth = min(max(self.growth_needed(mean, looks), least), most)
        return growth, max(self._needed_half_width(mean), half_width / most) or self.first_aim

    def growth_needed(self, mean: Change, looks: int) -> float:
        """How many times as many draws would meet the goal, if the estimate stayed as it is."""
        return growth_for(mean, self.z(looks + 1), MARGIN * self._needed_half_width(mean))

    def _needed_half_width(self, mean: Change) -> float:
        half_width = (self.width or 2.0) / 2
        if self.max_drop is None:
            return half_width
        room = mean.estimate + self.max_drop
        return min(half_width, max(room - mean.below, -room - mean.above))


def goal_of(options: DiffOptions, prompts: int, *, at_endpoint: bool) -> Goal:
    """Beside an endpoint, the budget counts replies. Without one, there are twice as many as the aim needs at worst."""
    goal = Goal(
        max_drop=options.max_drop,
        width=options.mean_width or (USUAL_WIDTH if options.max_drop is None else None),
        confidence=options.confidence,
        budget=options.budget,
        seed=options.seed,
    )
    if not at_endpoint:
        return goal
    ample = math.ceil((goal.z(2) / goal.first_aim) ** 2 / prompts) + SPARE_DRAWS
    most = options.budget if "budget" in options.model_fields_set else min(ample, options.budget)
    return replace(goal, budget=NO_BUDGET, most_draws=most)


def _doubt_of(mean: Change) -> float:
    """What unfinished replies add to the width. Without any draw, that can't be told from what is unexplored."""
    return mean.below + mean.above if mean.weight else 0.0
