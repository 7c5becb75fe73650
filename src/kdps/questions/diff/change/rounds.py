"""Proves, and then draws in rounds, until the change is known well enough. The versions take turns."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple, Protocol

from kdps.errors import PromptError
from kdps.questions.answers.mean import first_rate
from kdps.questions.diff.change.goal import Goal
from kdps.questions.diff.change.part import FIRST, LEAST_DRAWS, RIVAL, Part
from kdps.questions.diff.change.steps import Draw, Drawn, Judged, Prove, all_given
from kdps.search.dealing import seed_for
from kdps.sources.interface import Planner
from kdps.sources.tree.drawing import USUAL_LENGTH
from kdps.sources.tree.proof import least_worth_proving
from kdps.theory.change import Change, Sample, kept_variance, mean_change

FIRST_DRAWS = 100  # Of each version, over all prompts.
TRIAL = 64  # Prompts whose draws are scored to see whether pairing pays.
PAIRED_COST = 2  # A paired draw is computed under both versions.
BLIND_ROOM = 40  # For a budget that is named before any draw has shown how near the limit the change is.
MORE_OPEN = 1.5  # A version proves its own replies if the other's leave it this many times as much open.
NEAR_THE_FLOOR = 1.1  # Times the half-width that given replies leave, however much the other version draws.


class Side(Protocol):
    """A version. If it `is_given`, it has all its replies already."""

    @property
    def is_given(self) -> bool: ...

    def ask(self, steps: Mapping[int, Planner]) -> Mapping[int, Any]:
        """What the steps return for the prompts with these indices, or their `PromptError`."""


class Measured(NamedTuple):
    """Intervals of means reach `z` standard errors to either side. A paired draw is worth `gain` plain ones.

    `budget` is about the one that would have met the goal. It is None if this one did, and infinite if none would.
    """

    parts: Mapping[int, Part]
    changes: Mapping[int, Change]  # Of the parts that didn't fail.
    z: float
    gain: float
    is_paired: bool
    budget: float | None


class Rounds:
    """The change over `count` prompts, of which only the `parts` can have one.

    Replies have up to `longest` tokens. Without `probabilities`, as from a server, they can only be counted.
    """

    def __init__(
        self,
        sides: Sequence[Side],
        goal: Goal,
        parts: Sequence[Part],
        count: int,
        longest: int,
        *,
        probabilities: bool,
    ) -> None:
        self._sides = sides
        self._goal = replace(goal, looks_once=all(side.is_given for side in sides))
        self._all = parts
        self._count = count
        self._longest = longest
        self._has_probabilities = probabilities
        self._loaded = RIVAL  # The side that took the last step.
        self._looks = 0
        self._plain_rate = 0.0  # Each version's draws so far, for a unit of open mass.
        self._paired_rate = 0.0
        self._aim = goal.first_aim  # For the half-width of the noise.
        self._kept: float | None = (
            None if probabilities else 1.0
        )  # The share of the variance that pairing leaves.
        self._is_paired = False

    def run(self, report: Callable[[Change, float, float], None]) -> Measured:
        """Measure, and `report` the mean, its z and the growth of the draws before each further round."""
        for side in FIRST, RIVAL:
            if self._sides[side].is_given:
                for part, given in self._ask(side, dict.fromkeys(self._parts, all_given)).items():
                    part.give(side, given)
        if self._has_probabilities and self._parts:
            self._prove()
        if self._goal.looks_once:
            self._looks = 1

        is_spent = False
        needed = None
        while self._parts and not self._goal.is_met(mean := self._mean(), self._looks):
            growth, self._aim = self._goal.next_round(mean, self._looks)
            can_narrow = bool(growth) and not self._is_at_the_floor(mean)
            if is_spent or not can_narrow:
                lacks_draws = any(not part.draws and any(part.open_masses) for part in self._parts)
                needed = self._needed_budget(mean, lacks_draws) if can_narrow or lacks_draws else math.inf
                break
            if self._looks:
                report(mean, self._z, growth)
            is_spent = self._round(self._rate_for(growth) or self._first_rate()) < 1 / 2
        gain = self._gain if self._parts else 1.0
        return Measured(
            parts={part.index: part for part in self._all},
            changes={part.index: part.change(gain) for part in self._parts},
            z=self._z,
            gain=gain,
            is_paired=self._is_paired,
            budget=needed,
        )

    @property
    def _parts(self) -> list[Part]:
        return [part for part in self._all if not part.error]

    @property
    def _z(self) -> float:
        return self._goal.z(self._looks)

    @property
    def _variance(self) -> float:
        """That of a plain draw from each version, for a unit of open mass, over all prompts."""
        masses = [(sum(part.open_masses), part.variance) for part in self._parts]
        return sum(mass * variance for mass, variance in masses) / (sum(mass for mass, _ in masses) or 1)

    @property
    def _unseen(self) -> float:
        """The variance that costs as many draws as ruling out rare replies does. Pairing can't lessen it."""
        masses = sum(fmean(part.open_masses) for part in self._parts) / self._count
        return self._aim / 2 / (masses or 1)

    @property
    def _gain(self) -> float:
        """How many plain draws a paired one is worth."""
        kept = 1.0 if self._kept is None else self._kept
        return (self._variance + self._unseen) / (kept * self._variance + self._unseen)

    @property
    def _pairing_pays(self) -> bool:
        return self._gain > PAIRED_COST

    def _mean(self, *, without_noise_of_rounds: bool = False) -> Change:
        gain = self._gain
        changes = [part.change(gain, without_noise_of_rounds=without_noise_of_rounds) for part in self._parts]
        return mean_change(changes + [Change()] * (self._count - len(self._all)))

    def _is_at_the_floor(self, mean: Change) -> bool:
        if not (self._looks and any(side.is_given for side in self._sides)):
            return False
        floor = self._mean(without_noise_of_rounds=True).half_width(self._z)
        return mean.half_width(self._z) <= NEAR_THE_FLOOR * floor

    def _first_rate(self) -> float:
        masses = [fmean(part.open_masses) for part in self._parts]
        return max(FIRST_DRAWS, LEAST_DRAWS * len(masses)) / (sum(masses) or 1)

    def _rate_for(self, growth: float) -> float:
        """That of a round after which all draws are worth that many times as much, if it pairs where that pays."""
        gain = self._gain
        worth = self._plain_rate + gain * self._paired_rate
        return (growth - 1) * worth / (gain if self._pairing_pays else 1)

    def _ask(self, side: int, steps: Mapping[Part, Planner]) -> dict[Part, Any]:
        """What the steps return, but for the prompts that fail."""
        asked = {part: step for part, step in steps.items() if not part.error}
        if not asked:
            return {}
        self._loaded = side
        results = self._sides[side].ask({part.index: step for part, step in asked.items()})
        for part in asked:
            if isinstance(results[part.index], PromptError):
                part.error = str(results[part.index])
        return {part: results[part.index] for part in asked if not part.error}

    def _prove(self) -> None:
        least = least_worth_proving(first_rate(2 * self._aim, self._goal.confidence, self._count))
        for side in RIVAL, FIRST:
            steps = {}
            for part in self._parts:
                enough = MORE_OPEN * part.open_masses[RIVAL] + least if side == FIRST else 0.0
                steps[part] = Prove(part.proofs[1 - side].replies, enough, least, self._share_of_budget(part))
            for part, proven in self._ask(side, steps).items():
                part.proofs[side] = proven

    def _round(self, rate: float) -> float:
        """Draw at that rate. Returns the share of those draws that the budget allowed."""
        leader = self._loaded
        follower = 1 - leader
        parts = self._parts
        self._is_paired = self._pairing_pays
        wanted = {part: [_draws_for(mass, rate) for mass in part.open_masses] for part in parts}
        draws: list[dict[Part, Sequence[Judged]]] = [{}, {}]
        scores: list[dict[Part, Sequence[float]]] = [{}, {}]  # Of a side's draws, under the other.

        def step(side: int, to_score: Sequence[Part], *, with_draws: bool) -> None:
            unscored = {
                part: draws[1 - side].get(part, ()) for part in to_score if part not in scores[1 - side]
            }
            steps = {
                part: self._drawing(
                    part, side, wanted[part][side] if with_draws else 0, unscored.get(part, ())
                )
                for part in parts
            }
            results: dict[Part, Drawn] = self._ask(
                side, {part: each for part, each in steps.items() if each.numbers or each.to_score}
            )
            for part, drawn in results.items():
                part.drawn[side] += len(drawn.draws)
                part.drawing_nodes[side] = max(part.drawing_nodes[side], drawn.drawing_nodes)
                part.scoring_nodes += drawn.scoring_nodes
                if drawn.scores:
                    scores[1 - side][part] = drawn.scores
                if with_draws:
                    draws[side][part] = drawn.draws

        def sample(part: Part, side: int, *, is_scored: bool) -> Sample:
            return part.sample(side, draws[side].get(part, ()), scores[side].get(part) if is_scored else None)

        trial = parts[:: math.ceil(len(parts) / TRIAL)] if self._kept is None else []
        step(leader, (), with_draws=True)
        step(follower, parts if self._is_paired else trial, with_draws=True)
        if trial:
            self._kept = kept_variance(sample(part, leader, is_scored=True) for part in trial)
        for part in parts:
            part.observe([sample(part, side, is_scored=False) for side in (FIRST, RIVAL)])
        if trial:
            self._is_paired = self._pairing_pays
        if self._is_paired:
            step(follower, parts, with_draws=False)
            step(leader, parts, with_draws=False)
            self._kept = kept_variance(
                sample(part, side, is_scored=True) for part in parts for side in (FIRST, RIVAL)
            )

        made = 0
        for part in parts:
            samples = [sample(part, side, is_scored=self._is_paired) for side in (FIRST, RIVAL)]
            own = sum(each.size for each in samples)
            own_rate = rate * own / max(sum(wanted[part]), 1)
            part.add(samples, [each.get(part, ()) for each in draws], own_rate, is_paired=self._is_paired)
            made += own
        self._looks += 1
        if self._is_paired:
            self._paired_rate += rate
        else:
            self._plain_rate += rate
        return made / max(sum(map(sum, wanted.values())), 1)

    def _drawing(self, part: Part, side: int, draws: int, to_score: Sequence[Judged]) -> Draw:
        first = part.drawn[side]
        draws = int(min(draws, self._goal.most_draws - first))
        if draws < LEAST_DRAWS:
            return Draw(to_score=to_score)
        return Draw(
            proven=part.proofs[side],
            numbers=range(first, first + draws),
            seed=seed_for(self._goal.seed, (part.index, side)),
            budget=part.drawing_nodes[side] + self._share_of_budget(part),
            to_score=to_score,
        )

    def _share_of_budget(self, part: Part) -> int:
        """The nodes for one step."""
        return max(self._goal.budget - part.nodes, 0) // (2 * PAIRED_COST)

    def _needed_budget(self, mean: Change, lacks_draws: bool) -> float:
        """For a prompt's nodes to grow as far as the goal needs, with room for rounds that overshoot."""
        goal = self._goal
        if goal.most_draws < LEAST_DRAWS:
            return 2 * goal.most_draws * BLIND_ROOM
        if goal.most_draws < math.inf:
            return 2 * goal.most_draws * max(goal.growth_needed(mean, self._looks), 1)
        spent = max(part.nodes for part in self._parts)
        if not lacks_draws:
            return 4 * spent * goal.growth_needed(mean, self._looks)
        draws = max((self._z / self._aim) ** 2 / 2 / self._count, self._first_rate(), 2 * LEAST_DRAWS)
        return spent + BLIND_ROOM * PAIRED_COST * draws * min(self._longest, USUAL_LENGTH)


def _draws_for(mass: float, rate: float) -> int:
    return max(round(rate * mass), LEAST_DRAWS) if mass else 0
