"""What is known of one prompt's change, from its proofs and its rounds of draws."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdps.arrays import Floats
from kdps.questions.diff.change.steps import Given, Judged, Outcome, Proven
from kdps.store.replies import ReplyRow
from kdps.theory.change import Change, Sample, drawn_change, given_change, weighted_sum

FIRST = 0
RIVAL = 1
LEAST_DRAWS = 2  # Fewer show no variance.
MOST_NATS = 100  # Between two probabilities. More would change no weight.


class _Round(NamedTuple):
    change: Change
    rate: float  # The round's, less any share that the budget took from this prompt.
    is_paired: bool
    draws: Sequence[Sequence[Judged]]


class Part:
    """One prompt. Each list of two has the first version's value and then the rival's.

    Where a version's replies are given, that many `copies` of the prompt share them.
    """

    def __init__(self, index: int, copies: int = 1) -> None:
        self.index = index
        self.proofs = [Proven(), Proven()]
        self.error: str | None = None
        self.variance = 0.0  # Of a plain draw from each version, for a unit of open mass.
        self.draws = 0
        self.drawn = [0, 0]  # The number of each version's next draw.
        self.drawing_nodes = [0, 0]
        self.scoring_nodes = 0
        self._copies = copies
        self._given: dict[int, Given] = {}
        self._rounds: list[_Round] = []

    @property
    def nodes(self) -> int:
        return sum(proof.nodes for proof in self.proofs) + sum(self.drawing_nodes) + self.scoring_nodes

    @property
    def open_masses(self) -> list[float]:
        """What further draws can come from."""
        return [proof.open_mass for proof in self.proofs]

    def give(self, side: int, given: Given) -> None:
        self.proofs[side] = given.proven
        self._given[side] = given

    def sample(self, side: int, draws: Sequence[Judged], scores: Sequence[float] | None) -> Sample:
        """That side's draws, with the other's `scores`. What the other has proven is no part of its open mass."""
        proven = {(each.tokens, each.outcome) for each in self.proofs[1 - side].replies}
        ratios = np.zeros(len(draws))
        for at, score in enumerate(scores or ()):
            if (draws[at].tokens, draws[at].outcome) not in proven:
                ratios[at] = math.exp(min(score - draws[at].logprob, MOST_NATS))
        return Sample(self.open_masses[side], _are(draws, "right"), _are(draws, "unfinished"), ratios)

    def observe(self, samples: Sequence[Sample]) -> None:
        """Learn from a round how uncertain the prompt is."""
        size = sum(sample.size for sample in samples)
        if size and _are_enough(samples):
            variance = 2 * sum(sample.variance for sample in samples) / sum(self.open_masses)
            self.variance += (variance - self.variance) * size / (self.draws + size)
            self.draws += size

    def add(
        self, samples: Sequence[Sample], draws: Sequence[Sequence[Judged]], rate: float, *, is_paired: bool
    ) -> None:
        """Count a round, unless the budget left a version too few draws."""
        if rate and _are_enough(samples):
            self._rounds.append(_Round(drawn_change(*samples), rate, is_paired, draws))

    def change(self, gain: float, *, without_noise_of_rounds: bool = False) -> Change:
        """All that is known. A paired draw is worth `gain` plain ones."""
        drawn = self._without_draws()
        if self._rounds:
            # Each round is unbiased on its own, so its size may depend on those before it.
            drawn = weighted_sum(
                zip(self._shares_of_rounds(gain), (each.change for each in self._rounds), strict=True)
            )
        if without_noise_of_rounds:
            drawn = drawn._replace(variance=0.0, skew=0.0, weight=0.0)
        given = [(1.0, self._given_change(side)) for side in self._given]
        total = weighted_sum([(1.0, self._proven_change()), (1.0, drawn), *given])
        if any(len(each.draws) == 1 for each in self._given.values()):
            # One draw shows no variance. On average, the square of the change itself is at least as large.
            size = max(abs(total.estimate - total.below), abs(total.estimate + total.above))
            total = total._replace(variance=max(total.variance, size**2), skew=max(total.skew, size**3))
        copies = self._copies
        return total._replace(
            variance=total.variance * copies, skew=total.skew * copies**2, weight=total.weight * copies
        )

    def rows(self, side: int, gain: float) -> list[ReplyRow]:
        """The version's replies, each with its weight in that version's own chance of being right."""
        proven: list[ReplyRow] = [
            {**each.row, "weight": math.exp(each.logprob)} for each in self.proofs[side].replies
        ]
        drawn: list[tuple[Judged, float]] = []
        if side in self._given:
            given = self._given[side]
            drawn += zip(given.draws, (given.mass * share for share in given.shares), strict=True)
        for share, each in zip(self._shares_of_rounds(gain), self._rounds, strict=True):
            draws = each.draws[side]
            drawn += ((draw, share * self.open_masses[side] / len(draws)) for draw in draws)
        return proven + [
            {**each.row, "draw": number, "weight": weight} for number, (each, weight) in enumerate(drawn)
        ]

    def _shares_of_rounds(self, gain: float) -> list[float]:
        worths = [each.rate * gain if each.is_paired else each.rate for each in self._rounds]
        return [worth / sum(worths) for worth in worths]

    def _proven_change(self) -> Change:
        first_open, rival_open = self.open_masses
        first_right, rival_right = self._proven("right")
        first_doubt, rival_doubt = (
            mass + proof.residual for mass, proof in zip(self._proven("unfinished"), self.proofs, strict=True)
        )
        exact = rival_right - first_right
        return Change(
            estimate=exact,
            below=first_doubt,
            above=rival_doubt,
            least=exact - first_doubt - first_open,
            most=exact + rival_doubt + rival_open,
            before=first_right,
        )

    def _given_change(self, side: int) -> Change:
        given = self._given[side]
        right = _are(given.draws, "right")
        unfinished = _are(given.draws, "unfinished")
        return given_change(given.mass, np.array(given.shares), right, unfinished, is_first=side == FIRST)

    def _without_draws(self) -> Change:
        """Anything that the open masses allow. They are taken to be as often right as what is proven."""
        first_open, rival_open = self.open_masses
        guesses = []
        for mass, right, wrong in zip(
            self.open_masses, self._proven("right"), self._proven("wrong"), strict=True
        ):
            guesses.append(mass * right / (right + wrong) if right + wrong else mass / 2)
        guess = guesses[RIVAL] - guesses[FIRST]
        return Change(
            estimate=guess, below=guess + first_open, above=rival_open - guess, before=guesses[FIRST]
        )

    def _proven(self, outcome: Outcome) -> list[float]:
        return [
            sum(math.exp(each.logprob) for each in proof.replies if each.outcome == outcome)
            for proof in self.proofs
        ]


def _are(draws: Sequence[Judged], outcome: Outcome) -> Floats:
    return np.array([each.outcome == outcome for each in draws], dtype=float)


def _are_enough(samples: Sequence[Sample]) -> bool:
    return all(sample.size >= LEAST_DRAWS for sample in samples if sample.mass)
