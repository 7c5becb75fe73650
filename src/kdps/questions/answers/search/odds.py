"""Proves for as long as a node buys more than a draw, and then draws until the intervals are narrow enough."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from kdps.models.interface import OpenPrompt, Sampler
from kdps.models.prefixes import Tokens
from kdps.questions.answers.search.drawing import Drawing
from kdps.questions.answers.search.estimates import NEGLIGIBLE, Estimates
from kdps.questions.answers.search.proof import Proof
from kdps.questions.answers.search.reading import Reader
from kdps.search.scoring import Scoring
from kdps.search.tasks import Stages
from kdps.theory.plans import DrawingPlan, plan_for

CHEAP = 64  # Nodes that a proof gets before it has to pay its way.
BEFORE_REFINING = 16  # Nodes. Most proofs are over by then, and never need the long tails of their nodes.
LIGHTEST = 1 / 5000  # Of the width. Lighter children are not listed.
DECIDING_WIDTH = 0.2  # One that decides most thresholds.
FEWEST_DRAWS = 8
FEW_FOR_THE_SUM = 32  # Draws. If more are needed, the runner-up is probably still in the open mass.
MOST_FOR_THE_SUM = 512  # Draws that no interval needs, but that share out the open mass.


@dataclass(frozen=True, kw_only=True)
class Goal:
    """When to stop: at intervals `width` wide, or once the `right` answers are on one side of `threshold`."""

    width: float
    confidence: float
    budget: int
    right: Collection[str] = ()
    threshold: float | None = None


class OddsSearch:
    """The odds of one prompt's answers under a sampler.

    A `remote` model shows only the top of its distribution. Nothing can be proven about a sampler that changes it,
    and a draw from a thin rest is dear.
    """

    def __init__(
        self,
        prompt: OpenPrompt,
        reader: Reader,
        goal: Goal,
        sampler: Sampler,
        seed: int,
        *,
        remote: bool = False,
    ) -> None:
        changes = None if sampler == Sampler() else sampler
        self._under = None if remote else changes
        self._blind = changes if remote else None
        self._prompt, self._reader, self._goal, self._seed = prompt, reader, goal, seed
        self._remote = remote
        self._undrawn = max(goal.width, NEGLIGIBLE) if remote else min(goal.width / 2, NEGLIGIBLE)
        self._proof = Proof(prompt, reader, self._under, LIGHTEST * goal.width)
        self.tally = self._proof.tally
        self.nodes = 0
        self.ran_out = False  # Of budget.

    def run(self, spellings: Collection[Tokens] = ()) -> Stages[Estimates]:
        """Search, and then score the `spellings` of the right answers if none of those was met."""
        if not self._blind:
            yield from self._prove()
            if not any(answer in self.tally.examples for answer in self._goal.right):
                yield from self._score(spellings)
        return (yield from self._draw())

    def _is_enough(self, estimates: Estimates) -> bool:
        return self._is_decided(estimates) or self._width(estimates) <= self._goal.width

    def _estimates(self, plan: DrawingPlan | None = None) -> Estimates:
        return Estimates(self.tally, self._reader.rule.only, self._goal.width, self._goal.confidence, plan)

    def _width(self, estimates: Estimates) -> float:
        right = estimates.of_any(self._goal.right)
        return max(estimates.width, right.high - right.low)

    def _is_decided(self, estimates: Estimates) -> bool:
        if self._goal.threshold is None:
            return False
        right = estimates.of_any(self._goal.right)
        return not right.low <= self._goal.threshold <= right.high

    def _prove(self) -> Stages[None]:
        proof, goal = self._proof, self._goal
        most = min(max(CHEAP, goal.budget // 2), goal.budget)
        last_look = 0, 1.0  # Its nodes and width.
        while self.nodes < most:
            if self.nodes >= BEFORE_REFINING and not self._remote:
                yield from proof.refine(most - self.nodes)
            if len(proof.nodes) == self.nodes:
                if not proof.frontier:
                    return
                yield from proof.step(most - self.nodes)
            self.nodes = len(proof.nodes)
            estimates = self._estimates()
            width = self._width(estimates)
            is_clear = estimates.leader == "proven" and estimates.draws_to_add_up <= FEW_FOR_THE_SUM
            if self._is_decided(estimates) or (width <= goal.width and (is_clear or self.nodes >= CHEAP)):
                return
            if self.nodes >= max(1.5 * last_look[0], CHEAP / 2):
                gain = (last_look[1] - width) / (self.nodes - last_look[0])
                if last_look[0] and not self._pays(gain, width):
                    return
                last_look = self.nodes, width

    def _pays(self, gain: float, width: float) -> bool:
        """Whether to go on with a proof that has narrowed the intervals to `width`, lately by `gain` a node."""
        aim = max(self._goal.width, 0.0 if self._goal.threshold is None else DECIDING_WIDTH)
        if self._proof.heaviest >= aim / 4:  # The fewest draws that can suffice would expand it too.
            return True
        # Draws go with the open mass if they all agree, and with its square if they are evenly split.
        draws_saved = gain * 4 / aim * max(1, width / (4 * aim))
        return draws_saved * self._reader.max_length >= 1

    def _score(self, spellings: Collection[Tokens]) -> Stages[None]:
        whole = dict(filter(None, map(self._reader.whole, spellings)))
        whole = {tokens: closed for tokens, closed in whole.items() if closed.answer in self._goal.right}
        scoring = Scoring(self._prompt, whole, self._under)
        if self.nodes + scoring.nodes <= self._goal.budget:
            yield [scoring]
            self.nodes += scoring.nodes
            for tokens, closed in whole.items():
                mass = math.exp(scoring.logprobs[tokens])
                if mass:
                    self.tally.meet(tokens, closed, mass, draws=0)

    def _draw(self) -> Stages[Estimates]:
        estimates, before = self._estimates(), self.nodes
        if estimates.drawable < self._undrawn:
            self.ran_out = not self._is_enough(estimates)
            return estimates
        drawing = Drawing(self._prompt, self._reader, self._proof, self._seed, self._under, self._blind)
        plan = self._plan(estimates)
        if plan:
            draws, answer = self.tally.draws, self._reader.rule.only[0]
            while count := plan.draws_wanted(draws[answer], draws.total()):
                yield from drawing.draw(count)
            self.nodes += drawing.nodes
            return self._estimates(plan)
        while count := min(self._wanted(estimates), self._affordable):
            yield from drawing.draw(count)
            self.nodes, estimates = before + drawing.nodes, self._estimates()
        self.ran_out = self._wanted(estimates) > 0
        return estimates

    def _plan(self, estimates: Estimates) -> DrawingPlan | None:
        """A plan for a yes or no, where nothing but the width can end the drawing."""
        goal = self._goal
        if len(self._reader.rule.only) != 2 or goal.threshold is not None:
            return None
        return plan_for(
            (goal.width - self.tally.dust) / estimates.drawable, goal.confidence, self._affordable
        )

    @property
    def _affordable(self) -> int:
        """How many draws the budget can surely finish."""
        return max(self._goal.budget - self.nodes, 0) // self._reader.max_length

    def _wanted(self, estimates: Estimates) -> int:
        """How many draws to add. Those of one round share their prefixes, so rounds are few."""
        goal, made = self._goal, self.tally.draws.total()
        if self._is_decided(estimates):
            return 0 if made else FEWEST_DRAWS
        if self._is_enough(estimates):
            if made and (estimates.unassigned < 1e-9 or made >= MOST_FOR_THE_SUM):
                return 0
            return min(max(estimates.draws_to_add_up - made, made // 2, FEWEST_DRAWS), MOST_FOR_THE_SUM)
        if made:
            growth = min((self._width(estimates) / goal.width) ** 1.5, 4 if goal.threshold is None else 2)
            return max(math.ceil(made * (max(growth, 1.08) - 1)), FEWEST_DRAWS // 2)
        if goal.threshold is not None:
            return 2 * FEWEST_DRAWS
        if_all_agree = math.log(2.5 / (1 - goal.confidence)) * estimates.drawable / goal.width
        return max(math.ceil(if_all_agree), FEWEST_DRAWS)
