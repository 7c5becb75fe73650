"""Proves, and then draws in rounds, until the change is known well enough. The versions take turns."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple, TypeAlias

from kdps.questions.answers.search.drawing import USUAL_LENGTH
from kdps.questions.diff.change.goal import Goal
from kdps.questions.diff.change.part import LEAST_DRAWS, Part
from kdps.questions.diff.change.work import Proving, Reply, StepResult, Work
from kdps.search.dealing import seed_for
from kdps.theory.change import Change, Sample, kept_variance, mean_change

FIRST, RIVAL = 0, 1
FIRST_DRAWS = 100  # Of each version, over all prompts.
TRIAL = 64  # Prompts whose draws are scored to see whether pairing pays.
PAIRED_COST = 2  # A paired draw is computed under both versions.
POOLED = 1 / 4  # Of all prompts' variance. Each one's gets it too, since a few draws may agree by chance.
USUAL_VARIANCE = 0.01  # Of a paired draw, until some are known.
NODES_A_DRAW = 12  # Of a proof, which cost about as much as one paired draw.
BLIND_ROOM = 40  # For a budget that is named before any draw has shown how near the limit the change is.
MORE_OPEN = 1.5  # A version proves its own replies if the other's leave it this many times as much open.

Step: TypeAlias = Callable[[int, Mapping[int, Work]], Mapping[int, StepResult]]
"""Has one side do some work for the prompts with these indices."""


class Measured(NamedTuple):
    """Each prompt's change or error, by index. Intervals of means are `z` standard errors wide on either side.

    `budget` is about the one that would have met the goal. It is None if this one did, and infinite if none would.
    """

    changes: Mapping[int, Change]
    errors: Mapping[int, str]
    nodes: Mapping[int, int]
    wrong_replies: Mapping[int, str | None]
    z: float
    is_paired: bool
    budget: float | None


class Rounds:
    """The change over `count` prompts, of which only those with these `indices` can have one.

    Replies have up to `longest` tokens. Without `probabilities`, as from a server, they can only be counted.
    """

    def __init__(
        self, step: Step, goal: Goal, indices: Sequence[int], count: int, longest: int, *, probabilities: bool
    ) -> None:
        self._step, self._goal, self._count, self._longest = step, goal, count, longest
        self._all = [Part(index) for index in indices]
        self._has_probabilities = probabilities
        self._side = RIVAL  # The one that took the last step, and so is loaded.
        self._looks = 0
        self._plain_rate = self._paired_rate = 0.0  # Each version's draws so far, for a unit of open mass.
        self._aim = goal.first_aim  # For the noise's reach.
        self._kept: float | None = (
            None if probabilities else 1.0
        )  # The share of the variance that pairing leaves.
        self._is_paired = False

    def run(self, report: Callable[[Change, float, float], None]) -> Measured:
        """Measure, and `report` the mean, its z and the growth of the draws before each further round."""
        if self._has_probabilities and self._parts:
            self._prove()
        is_spent, needed = False, None
        while self._parts and not self._goal.is_met(self._mean(), self._looks):
            mean = self._mean()
            growth, self._aim = self._goal.next_round(mean, self._looks)
            if is_spent or not growth:
                needed = self._needed_budget(mean, can_narrow=bool(growth))
                break
            if self._looks:
                report(mean, self._z, growth)
            is_spent = self._round(self._rate_for(growth) or self._first_rate()) < 1 / 2
        gain = self._gain if self._parts else 1.0
        return Measured(
            changes={part.index: part.change(gain) for part in self._parts},
            errors={part.index: part.error for part in self._all if part.error},
            nodes={part.index: part.nodes for part in self._all},
            wrong_replies={part.index: part.wrong_reply for part in self._parts},
            z=self._z,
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

    def _mean(self) -> Change:
        gain, unchanged = self._gain, [Change()] * (self._count - len(self._all))
        return mean_change([*(part.change(gain) for part in self._parts), *unchanged])

    def _first_rate(self) -> float:
        masses = [fmean(part.open_masses) for part in self._parts]
        return max(FIRST_DRAWS, LEAST_DRAWS * len(masses)) / (sum(masses) or 1)

    def _rate_for(self, growth: float) -> float:
        """That of a round after which all draws are worth that many times as much, if it pairs where that pays."""
        gain = self._gain
        worth = self._plain_rate + gain * self._paired_rate
        return (growth - 1) * worth / (gain if self._pairing_pays else 1)

    def _ask(self, side: int, work: Mapping[Part, Work]) -> dict[Part, StepResult]:
        """The results of the prompts that have work to do, unless they fail."""
        asked = {part.index: own for part, own in work.items() if own and not part.error}
        if not asked:
            return {}
        self._side, results = side, self._step(side, asked)
        for part in work:
            if part.index in results:
                part.nodes, part.error = part.nodes + results[part.index].nodes, results[part.index].error
                if side == RIVAL and not part.wrong_reply:
                    part.wrong_reply = results[part.index].wrong_reply
        return {part: results[part.index] for part in work if part.index in results and not part.error}

    def _prove(self) -> None:
        draws = self._z**2 * (USUAL_VARIANCE / self._aim**2 + 1 / self._aim) / self._count
        least = 1 / NODES_A_DRAW / max(draws, LEAST_DRAWS)
        for side in RIVAL, FIRST:
            work = {}
            for part in self._parts:
                enough = MORE_OPEN * part.open_masses[RIVAL] + least if side == FIRST else 0.0
                proving = Proving(proven=part.proofs[1 - side].replies or [], enough=enough, least=least)
                work[part] = Work(
                    proving=proving, budget=self._share_of_budget(part, round(NODES_A_DRAW / least))
                )
            for part, result in self._ask(side, work).items():
                part.proofs[side] = result

    def _round(self, rate: float) -> float:
        """Draw at that rate. Returns the share of those draws that the budget allowed."""
        leader, follower, parts = self._side, 1 - self._side, self._parts
        self._is_paired = self._pairing_pays
        wanted = dict(zip(parts, self._shared_out(rate), strict=True))
        draws: dict[int, dict[Part, list[Reply]]] = {}
        scores: dict[int, dict[Part, list[float]]] = {leader: {}, follower: {}}

        def step(side: int, to_score: Sequence[Part], *, with_draws: bool) -> None:
            work = {part: self._drawing(part, side, wanted[part][side]) for part in parts if with_draws}
            for part in to_score:
                if draws[1 - side].get(part) and part not in scores[1 - side]:
                    work[part] = work.get(part, Work()) | {"score": draws[1 - side][part]}
            results = self._ask(side, work)
            scores[1 - side] |= {part: result.scores for part, result in results.items() if result.scores}
            if with_draws:
                draws[side] = {part: result.replies or [] for part, result in results.items()}

        def sample(part: Part, side: int, *, is_scored: bool) -> Sample:
            return part.sample(side, draws[side].get(part, []), scores[side].get(part) if is_scored else None)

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
            self._kept = kept_variance(sample(part, side, is_scored=True) for part in parts for side in draws)

        made = 0
        for part in parts:
            samples = [sample(part, side, is_scored=self._is_paired) for side in (FIRST, RIVAL)]
            own = sum(each.size for each in samples)
            part.add(samples, rate * own / max(sum(wanted[part]), 1), is_paired=self._is_paired)
            made += own
        self._looks += 1
        if self._is_paired:
            self._paired_rate += rate
        else:
            self._plain_rate += rate
        return made / max(sum(map(sum, wanted.values())), 1)

    def _shared_out(self, rate: float) -> Iterator[list[int]]:
        """Each prompt's draws of each version. Uncertain prompts get more."""
        kept, pooled, unseen = self._kept if self._is_paired else 1, POOLED * self._variance, self._unseen
        spreads = [math.sqrt((kept or 0) * (part.variance + pooled) + unseen) for part in self._parts]
        masses = [part.open_masses for part in self._parts]
        mean = fmean(spreads, [sum(own) + 1e-12 for own in masses])
        for spread, own in zip(spreads, masses, strict=True):
            yield [max(round(rate * mass * spread / mean), LEAST_DRAWS) if mass else 0 for mass in own]

    def _drawing(self, part: Part, side: int, draws: int) -> Work:
        draws = int(min(draws, self._goal.most_draws - part.asked[side]))
        if draws < LEAST_DRAWS:
            return Work()
        part.asked[side] += draws
        return Work(
            draws=draws,
            open=part.proofs[side].open or [],
            seed=seed_for(self._goal.seed, (part.index, side, self._looks)),
            budget=self._share_of_budget(part, 2 * draws * self._longest),
        )

    def _share_of_budget(self, part: Part, ample: int) -> int:
        """A step's nodes. They don't depend on a budget that is `ample`, so a larger one can reuse the step."""
        return min(max(self._goal.budget - part.nodes, 0) // (2 * PAIRED_COST), ample)

    def _needed_budget(self, mean: Change, *, can_narrow: bool) -> float:
        """For a prompt's nodes to grow as far as the goal needs, with room for rounds that overshoot."""
        if self._goal.most_draws < math.inf:
            growth = (
                self._goal.growth_needed(mean, self._looks)
                if self._goal.most_draws >= LEAST_DRAWS
                else BLIND_ROOM
            )
            return 2 * self._goal.most_draws * max(growth, 1) if can_narrow else math.inf
        spent = max(part.nodes for part in self._parts)
        if all(part.draws or not any(part.open_masses) for part in self._parts):
            return 4 * spent * self._goal.growth_needed(mean, self._looks) if can_narrow else math.inf
        draws = max((self._z / self._aim) ** 2 / 2 / self._count, self._first_rate(), 2 * LEAST_DRAWS)
        return spent + BLIND_ROOM * PAIRED_COST * draws * min(self._longest, USUAL_LENGTH)
