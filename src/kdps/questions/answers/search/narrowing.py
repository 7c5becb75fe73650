"""Draws from open mass until the goal is met: for the mean over prompts, and for the prompt's own intervals."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from kdps.questions.answers.search.drawing import Draw, mean_length
from kdps.questions.answers.search.estimates import Estimates
from kdps.questions.answers.search.goal import (
    LEAST_DRAWS,
    MOST_NODES,
    MOST_REPLIES,
    SHORT,
    SHORT_TEXT,
    Goal,
    most_draws,
)
from kdps.questions.answers.search.halves import Halves, Shares
from kdps.questions.answers.search.tally import Tally
from kdps.search.tasks import AnyStages
from kdps.theory.means import normal_quantile
from kdps.theory.plans import DrawingPlan, plan_for

FEWEST_DRAWS = 8
MOST_FOR_THE_SUM = 512  # Draws that no interval needs, but that share out the open mass.


class Source(Protocol):
    """Makes `draws`, which have taken some `nodes` and have up to `max_length` each."""

    draws: list[Draw]
    max_length: int
    was_interrupted: bool

    @property
    def nodes(self) -> int: ...

    @property
    def affordable(self) -> int:
        """How many more draws the budget should finish."""

    def draw(self, total: int) -> AnyStages[None]:
        """Draw until there are that many, or the budget is spent."""


class Narrowing:
    """The draws for one tally. `only` lists all answers, if known. One that `is_focused` minds the right ones alone.

    The mean has `asked` for some of the `draws`, and the number of the first `fixed` has depended on none of them.
    """

    def __init__(self, tally: Tally, goal: Goal, only: Sequence[str], *, is_focused: bool = False) -> None:
        self.tally, self.goal, self._only, self._is_focused = tally, goal, only, is_focused
        self.draws: list[Draw] = []
        self.shares = Shares({})
        self.fixed = self.asked = 0
        self.ran_out = False  # Of budget.
        self._plan: DrawingPlan | None = None
        self._doubt = 0

    def estimates(self, *, is_final: bool = False) -> Estimates:
        goal, width, is_rough = self.goal, self.goal.width, False
        if self.draws and not self._narrows(self.draws):
            # Intervals are tightest at the width that they are made for.
            width = max(width, 3 * self.tally.open_mass / math.sqrt(self.fixed))
            is_rough = mean_length(self.draws) > SHORT and not self.tally.has_stems
        return Estimates(
            self.tally, self._only, width, goal.confidence, self._plan, is_final=is_final, is_rough=is_rough
        )

    def width(self, estimates: Estimates) -> float:
        """That of the widest interval that it minds."""
        right = estimates.of_any(self.goal.right)
        return max(0.0 if self._is_focused else estimates.width, right.high - right.low)

    def is_decided(self) -> bool:
        if self.goal.threshold is None:
            return False
        right = self.estimates(is_final=True).of_any(self.goal.right)
        return not right.low <= self.goal.threshold <= right.high

    def is_enough(self) -> bool:
        return self.width(self.estimates()) <= self.goal.width or self.is_decided()

    def run(self, drawing: Source, spent: int) -> AnyStages[None]:
        """Draw, for a prompt that has `spent` some nodes already."""
        goal, tally, draws = self.goal, self.tally, drawing.draws
        self.asked = max(goal.draws or math.ceil(goal.rate * tally.open_mass), LEAST_DRAWS)
        self.fixed = min(self.asked, MOST_REPLIES) if goal.narrows == "if_short" else self.asked
        self._doubt = 4 * SHORT if self._only and drawing.max_length > SHORT else 0
        plan = self._plan_for(drawing)
        at_first = plan.draws_wanted(0, 0) if plan else 0 if goal.narrows == "never" else self._wanted()
        if goal.narrows == "always" or (goal.narrows == "if_short" and drawing.max_length <= SHORT):
            self.fixed = max(self.fixed, at_first)
        halves = Halves(self.fixed, lambda some: 0 if plan else self._for_the_estimate(some, at_first))
        self.draws, total, counted = draws, self.fixed, 0
        while total > counted or len(draws) < halves.total(draws):
            most = max(total, halves.total(draws))
            yield from drawing.draw(most)
            for draw in draws[counted:]:
                for at, branch in enumerate(draw):
                    tally.meet(branch.tokens, branch.closed, branch.mass, draws=int(at == 0))
            self._keep(halves.shares(draws))
            counted = tally.draws.total()
            if len(draws) < most or drawing.was_interrupted:
                self.ran_out = True
                return
            if plan:
                total += plan.draws_wanted(tally.draws[self._only[0]], counted)
            else:
                total = counted + self._for_the_intervals(drawing.nodes, spent)
        if plan:
            self._plan = plan
            self._keep(self._planned_shares(plan))

    def _keep(self, shares: Shares) -> None:
        self.shares = shares
        self.tally.shares, self.tally.unfinished_share = shares.answers, shares.unfinished

    def _planned_shares(self, plan: DrawingPlan) -> Shares:
        """The plan minds one answer. The other draws divide the rest evenly."""
        counts, minded, total = self.tally.draws, self._only[0], len(self.draws)
        share = plan.unbiased_share(counts[minded], total)
        each = (1 - share) / max(total - counts[minded], 1)
        answers = {answer: each * count for answer, count in counts.items()} | {minded: share}
        return Shares(answers, each * self.tally.unfinished_draws, total)

    def _plan_for(self, drawing: Source) -> DrawingPlan | None:
        """A plan for a yes or no, where nothing but the width can end the drawing."""
        goal, tally = self.goal, self.tally
        if len(self._only) != 2 or goal.threshold is not None or goal.narrows != "always" or goal.rate:
            return None
        width = (goal.width - tally.dust) / (tally.open_mass - tally.dust)
        plan = plan_for(width, goal.confidence, drawing.affordable)
        return plan if plan and plan.draws_wanted(0, 0) >= self.asked else None

    def _narrows(self, draws: Sequence[Draw]) -> bool:
        """Whether the prompt's own intervals are to be narrowed, to judge by these draws."""
        if self.goal.narrows == "if_short":
            # A few draws may all have said yes early by chance, where a no takes a whole reply.
            doubt = self._doubt * self.tally.open_mass / len(draws)
            return mean_length(draws) + doubt <= (SHORT_TEXT if self.tally.has_stems else SHORT)
        return self.goal.narrows == "always"

    def _for_the_estimate(self, some: Sequence[Draw], at_first: int) -> float:
        """How many draws the unbiased estimate needs in all, to judge by some of them."""
        goal, mass, wanted = self.goal, self.tally.open_mass, float(self.asked)
        if (goal.right or self._only) and self._narrows(some):
            counts = Counter(draw[0].closed.answer for draw in some)
            hits, error = sum(counts[answer] for answer in goal.right), goal.width / 2
            if goal.threshold is not None:
                proven = sum(self.tally.proven.get(answer, 0.0) for answer in goal.right)
                error = max(error, abs(proven + mass * hits / len(some) - goal.threshold))
            minded = [hits] if self._is_focused else [hits, *counts.values()]
            variance = max(count * (len(some) - count) for count in minded) / len(some) ** 2
            wanted = max(wanted, at_first, variance * (normal_quantile(goal.confidence) * mass / error) ** 2)
        if goal.narrows == "if_short":
            return min(wanted, most_draws(mean_length(some)))
        return wanted

    def _for_the_intervals(self, nodes: int, spent: int) -> int:
        """How many draws to add for the prompt's own intervals, where those so far took that many nodes."""
        wanted = self._wanted() if self._narrows(self.draws) else 0
        if self.goal.narrows == "always":
            return wanted
        cost = max(nodes / len(self.draws), 0.25)  # Short draws share most of their nodes.
        return min(wanted, int(max(MOST_NODES - spent - nodes, 0) / cost))

    def _wanted(self) -> int:
        """How many draws to add. Those of one round share their prefixes, so rounds are few."""
        goal, made, estimates = self.goal, self.tally.draws.total(), self.estimates()
        width = self.width(estimates)
        if self.is_decided():
            return 0 if made else FEWEST_DRAWS
        if width <= goal.width:
            if self._is_focused or (made and (estimates.unassigned < 1e-9 or made >= MOST_FOR_THE_SUM)):
                return 0
            return min(max(estimates.draws_to_add_up - made, made // 2, FEWEST_DRAWS), MOST_FOR_THE_SUM)
        if made:
            growth = min((width / goal.width) ** 1.5, 4 if goal.threshold is None else 2)
            return max(math.ceil(made * (max(growth, 1.08) - 1)), FEWEST_DRAWS // 2)
        if goal.threshold is not None:
            return 2 * FEWEST_DRAWS
        if_all_agree = math.log(2.5 / (1 - goal.confidence)) * estimates.drawable / goal.width
        return max(math.ceil(if_all_agree), FEWEST_DRAWS)
