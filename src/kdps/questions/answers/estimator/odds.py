"""One prompt's odds, from any source's sample."""

from collections.abc import Collection
from dataclasses import replace

from kdps.models.prefixes import Tokens
from kdps.questions.answers.estimator.goal import LEAST_DRAWS, MOST_NODES, SHORT, Goal
from kdps.questions.answers.estimator.sequential import FEWEST_DRAWS, SequentialEstimator
from kdps.search.tasks import Stages
from kdps.sources.interface import Sample
from kdps.sources.tally import Weighted
from kdps.sources.tree.proof import FINER, least_worth_proving
from kdps.sources.tree.sample import TreeSample
from kdps.theory.means import NEGLIGIBLE

CHEAP = 64  # Nodes that a proof may have of any budget.
PER_WIDTH = 1 / 16  # Of the width that a prompt's own intervals aim at. A prefix with that mass is expanded.
DECIDING_WIDTH = 0.2  # One that decides most thresholds.
LIGHTEST = 1 / 5000  # Of the width. Lighter children are not listed.
FOCUS_UNDER = 0.8  # If less of the open mass can reach a right answer, that part gets draws of its own.


class OddsEstimator:
    """In the end, `of_all` has the draws for all answers, and `of_right` those for the right ones.

    `only` lists all answers, if known.
    """

    def __init__(self, sample: Sample, goal: Goal, only: tuple[str, ...]) -> None:
        if goal.draws == 1 and goal.narrows == "if_short":
            # It takes two draws to go by their length without bias.
            goal = replace(goal, draws=LEAST_DRAWS) if _is_short(sample) else replace(goal, narrows="never")
        self.of_all = SequentialEstimator(sample.tally, goal, only)
        self.of_right = self.of_all
        self.ran_out = False  # Of budget.
        self._sample = sample
        self._focused: TreeSample | None = None
        self._goal = goal
        is_remote = isinstance(sample, TreeSample) and sample.is_remote
        # Less open mass gets no draws. At a server, one from a thin rest is dear.
        self._undrawn = max(goal.width / 10, NEGLIGIBLE) if is_remote else min(goal.width / 2, NEGLIGIBLE)

    @property
    def nodes(self) -> int:
        return self._sample.nodes + (self._focused.nodes if self._focused else 0)

    @property
    def draws(self) -> int:
        return sum(len(each.draws) for each in {self.of_all, self.of_right})

    @property
    def noise_width(self) -> float:
        """That of the widest interval, without what unfinished replies add."""
        return max(each.width(each.estimates()) for each in {self.of_all, self.of_right})

    def run(self, spellings: Collection[Tokens] = ()) -> Stages[None]:
        """The `spellings` are the usual ones of the right answers."""
        sample = self._sample
        if isinstance(sample, TreeSample):
            yield from self._prove(sample)
            if self._narrows(sample) and not any(
                answer in sample.tally.examples for answer in self._goal.right
            ):
                yield from sample.look_at(spellings, self._goal.right)
            if (
                self._goal.right
                and sample.tally.reach(self._goal.right) < FOCUS_UNDER * sample.tally.open_mass
            ):
                yield from self._focus(sample)
        yield from self._draw(self.of_all, sample)

    def weighted_draws(self) -> list[Weighted]:
        """Where the right answers have draws of their own, those alone stand for the mass that can reach them."""
        focused = self._focused
        if focused is None:
            return self.of_all.weighted_draws
        are_outside = [not focused.could_draw(draw.reply) for draw in self.of_all.draws]
        each = (self._sample.tally.open_mass - focused.tally.open_mass) / max(sum(are_outside), 1)
        others = zip(self.of_all.draws, are_outside, strict=True)
        return self.of_right.weighted_draws + [
            Weighted(draw, each * is_outside) for draw, is_outside in others
        ]

    def _narrows(self, sample: Sample) -> bool:
        """Whether the prompt's own intervals may be narrowed."""
        return self._goal.narrows == "always" or (self._goal.narrows == "if_short" and _is_short(sample))

    def _prove(self, sample: TreeSample) -> Stages[None]:
        """Expand the prefixes that the draws would probably compute anyway, until the goal is met."""
        goal = self._goal
        least = least_worth_proving(max(goal.rate, LEAST_DRAWS))
        lightest = LIGHTEST * goal.width
        if self._narrows(sample):
            width = goal.width if goal.threshold is None else max(goal.width, DECIDING_WIDTH)
            least = min(least, PER_WIDTH * width)
        elif sample.max_length > SHORT:
            lightest *= FINER
        most = min(max(CHEAP, sample.budget // 2), sample.budget)
        if goal.narrows == "if_short":
            most = min(most, MOST_NODES)
        yield from sample.prove(least, lightest, most, self.of_all.is_enough)

    def _focus(self, sample: TreeSample) -> Stages[None]:
        goal = self._goal
        self._focused = focused = sample.focused_on(goal.right)
        self.of_right = SequentialEstimator(focused.tally, goal, (), is_focused=True)
        yield from self._draw(self.of_right, focused)
        sample.budget -= focused.nodes
        for draw in focused.draws:
            sample.tally.meet(draw)
        for_the_others = Goal(width=goal.width, confidence=goal.confidence, narrows=goal.narrows)
        if self.of_right.is_decided():
            for_the_others = replace(for_the_others, narrows="never", draws=FEWEST_DRAWS)
        self.of_all = SequentialEstimator(sample.tally, for_the_others, ())

    def _draw(self, estimator: SequentialEstimator, sample: Sample) -> Stages[None]:
        tally = estimator.tally
        if sample.given_shares is None and tally.open_mass - tally.residual < self._undrawn:
            self.ran_out |= self._goal.narrows == "always" and not estimator.is_enough()
            return
        yield from estimator.run(sample, self.nodes - sample.nodes)
        self.ran_out |= estimator.ran_out


def _is_short(sample: Sample) -> bool:
    """Whether answers may be taken to be short before any draw."""
    return sample.tally.has_stems or sample.max_length <= SHORT
