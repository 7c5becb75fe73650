"""The exact method: consider every child above the floor, within a budget of nodes."""

from typing import Unpack

import numpy as np

from kdps.models.interface import OpenPrompt, Top
from kdps.search.best_first import FEWEST, Search, SearchOptions
from kdps.search.frontier import Branches, highest
from kdps.search.rules import Rules

SPARE = 64  # Children beyond those the budget can expand, for the ones that end and so cost no node.


class ExactSearch(Search):
    def __init__(
        self, prompt: OpenPrompt, rules: Rules, budget: int, **options: Unpack[SearchOptions]
    ) -> None:
        self._budget = budget
        super().__init__(prompt, rules, **options)

    @property
    def _allowance(self) -> int:
        return self._budget - self.nodes

    def _wanted(self, step: Branches) -> list[Top]:
        # Probabilities sum to 1, so a node d nats above the floor has at most e^d children above it.
        headroom = step.score - max(self._floor, self._out_of_reach)
        most = min(self._allowance + SPARE, 2**30)
        counts = np.clip(np.exp(np.minimum(headroom, 30)) + 2, FEWEST, most).astype(np.int64)
        two_suffice = self.leaders.eta is None and self.leaders.target is None
        return [
            Top(FEWEST if two_suffice and self.rules.children_are_rivals(length) else count)
            for length, count in zip(step.length.tolist(), counts.tolist(), strict=True)
        ]

    def _worth_expanding(self, step: Branches) -> Branches:
        """The branches that aren't merely a less likely wording of the best answer."""
        best, settled = self.leaders.best, self.rules.settled
        if best is None or settled is None:
            return step
        branches = zip(step.score.tolist(), step.parent.tolist(), step.token.tolist(), strict=True)
        kept = [
            score >= best.logprob or settled((*self._prefixes[at], token)) != best.key
            for score, at, token in branches
        ]
        return step[np.array(kept, dtype=bool)]

    def _trimmed(self, frontier: Branches) -> Branches:
        """The branches that matter and that the budget can reach, and those of the dive under way."""
        frontier = super()._trimmed(frontier)
        if len(frontier) <= 2 * (self._allowance + SPARE):
            return frontier
        kept = np.zeros(len(frontier), dtype=bool)
        kept[highest(frontier.score, self._allowance + SPARE)] = True
        self._out_of_reach = float(frontier.score[kept].min())
        level = np.flatnonzero(frontier.length == self._dive_length + 1)
        kept[level[highest(frontier.score[level], SPARE)]] = True
        self._left_out = float(frontier.score[~kept].max(initial=self._left_out))
        return frontier[kept]
