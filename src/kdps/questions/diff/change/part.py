"""What is known of one prompt's change, from its proofs and its rounds of draws."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdps.questions.diff.change.work import OpenPart, Outcome, Reply, StepResult
from kdps.theory.change import Change, Sample, drawn_change, weighted_sum

LEAST_DRAWS = 2  # Fewer show no variance.
MOST_NATS = 100  # Between two probabilities. More would change no weight.
UNEXPLORED = StepResult(index=0, status="exact", open=[OpenPart(prefix=[], mass=1.0, share=1.0, listed=[])])


class _Round(NamedTuple):
    change: Change
    rate: float  # The round's, less any share that the budget took from this prompt.
    is_paired: bool


class Part:
    """One prompt. Each pair of values has the first version's and then the rival's."""

    def __init__(self, index: int) -> None:
        self.index, self.nodes = index, 0
        self.proofs = [UNEXPLORED, UNEXPLORED]
        self.error: str | None = None
        self.wrong_reply: str | None = None  # A likely one of the rival's.
        self.variance = 0.0  # Of a plain draw from each version, for a unit of open mass.
        self.draws = 0
        self.asked = [0, 0]  # Draws.
        self._rounds: list[_Round] = []

    @property
    def open_masses(self) -> list[float]:
        return [sum(part["mass"] * part["share"] for part in proof.open or ()) for proof in self.proofs]

    def sample(self, side: int, draws: Sequence[Reply], scores: Sequence[float] | None) -> Sample:
        """That side's draws, with the other's `scores`. What the other has proven is no part of its open mass."""
        proven = {(tuple(each["tokens"]), each["outcome"]) for each in self.proofs[1 - side].replies or ()}
        ratios = [
            0.0
            if (tuple(each["tokens"]), each["outcome"]) in proven
            else math.exp(min(score - each["logprob"], MOST_NATS))
            for each, score in zip(draws, scores or [-math.inf] * len(draws), strict=True)
        ]
        return Sample(
            self.open_masses[side],
            np.array([each["count"] for each in draws], dtype=np.int64),
            np.array([each["outcome"] == "right" for each in draws], dtype=float),
            np.array([each["outcome"] == "unfinished" for each in draws], dtype=float),
            np.array(ratios, dtype=float),
        )

    def observe(self, samples: Sequence[Sample]) -> None:
        """Learn from a round how uncertain the prompt is."""
        size = sum(sample.size for sample in samples)
        if size and _are_enough(samples):
            variance = 2 * sum(sample.variance for sample in samples) / sum(self.open_masses)
            self.variance += (variance - self.variance) * size / (self.draws + size)
            self.draws += size

    def add(self, samples: Sequence[Sample], rate: float, *, is_paired: bool) -> None:
        """Count a round, unless the budget left a version too few draws."""
        if rate and _are_enough(samples):
            self._rounds.append(_Round(drawn_change(*samples), rate, is_paired))

    def change(self, gain: float) -> Change:
        """All that is known. A paired draw is worth `gain` plain ones."""
        first_open, rival_open = self.open_masses
        first_right, rival_right = self._proven("right")
        first_doubt, rival_doubt = (
            mass + (proof.dust or 0.0)
            for mass, proof in zip(self._proven("unfinished"), self.proofs, strict=True)
        )
        exact = rival_right - first_right
        proven = Change(
            estimate=exact,
            below=first_doubt,
            above=rival_doubt,
            least=exact - first_doubt - first_open,
            most=exact + rival_doubt + rival_open,
            before=first_right,
        )
        # Each round is unbiased on its own, so how its draws were shared out may depend on those before it.
        worths = [each.rate * (gain if each.is_paired else 1) for each in self._rounds]
        drawn = [(worth / sum(worths), each.change) for worth, each in zip(worths, self._rounds, strict=True)]
        return weighted_sum([(1.0, proven), *(drawn or [(1.0, self._without_draws())])])

    def _without_draws(self) -> Change:
        """Anything that the open masses allow. They are taken to be as often right as what is proven."""
        first_open, rival_open = self.open_masses
        before, after = (
            mass * (right / (right + wrong) if right + wrong else 1 / 2)
            for mass, right, wrong in zip(
                self.open_masses, self._proven("right"), self._proven("wrong"), strict=True
            )
        )
        guess = after - before
        return Change(estimate=guess, below=guess + first_open, above=rival_open - guess, before=before)

    def _proven(self, outcome: Outcome) -> list[float]:
        return [
            sum(math.exp(each["logprob"]) for each in proof.replies or () if each["outcome"] == outcome)
            for proof in self.proofs
        ]


def _are_enough(samples: Sequence[Sample]) -> bool:
    return all(sample.size >= LEAST_DRAWS for sample in samples if sample.mass)
