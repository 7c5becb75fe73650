"""The exact method: consider every child above the floor, within a budget of nodes.

A node may have thousands of children above the floor, of which few are ever expanded. So it first
gives only its likeliest (partial expansion). The bound on the rest waits in the frontier like a
branch, and in its turn the node is asked for more.

The budget only says when to stop, and which branches can be forgotten because it will run out
before their turn. So a larger budget takes the same steps and then further ones, and its responses
are never worse.
"""

from typing import NamedTuple, Unpack

import numpy as np

from kdps.arrays import Ints
from kdps.models.interface import Children, OpenPrompt, Query, Top
from kdps.search.best_first import Search, SearchOptions
from kdps.search.frontier import ITSELF, Branches, highest
from kdps.search.stopping import StoppingCriteria

FEWEST = 64  # Children that a node gives at first.
ROOT_CHILDREN = 4096  # A node gives its probability's share of this many, if that is more.
MORE = 16  # A node that is asked again gives this many times as many.
COMPETING = 4  # Children that suffice where they all compete.
SPARE = 64  # Branches kept beyond the budget, for those that prove not worth a node.


class _Partial(NamedTuple):
    """An expanded node that has more children than the `tokens` that it gave."""

    score: float
    tokens: Ints


class ExactSearch(Search):
    def __init__(
        self, prompt: OpenPrompt, stopping: StoppingCriteria, budget: int, **options: Unpack[SearchOptions]
    ) -> None:
        self._budget = budget
        self._wanted = Top(also=stopping.stop_tokens)
        self._partial: dict[int, _Partial] = {}
        # By length, the score under which the budget runs out first. The last is for all longer.
        self._out_of_reach = np.full(1, -np.inf)
        self._trim_at = budget + SPARE
        super().__init__(prompt, stopping, **options)

    @property
    def _allowance(self) -> int:
        return self._budget - self.nodes

    def _query(self, step: Branches, nodes: Ints) -> Query:
        scores = step.score.copy()
        lengths = self.prompt.prefixes.length[nodes]
        counts = np.maximum(ROOT_CHILDREN * np.exp(scores), FEWEST).astype(np.int64)
        if self.leaders.eta is None and self.leaders.target is None:
            counts[self.stopping.children_all_compete(lengths)] = COMPETING + self.leaders.ranked
        self._asked_again: list[tuple[int, Ints]] = []
        if self.nodes:  # In the first step, ITSELF is the root.
            for row in (step.token == ITSELF).nonzero()[0].tolist():
                scores[row], seen = self._partial.pop(nodes.item(row))
                counts[row] = MORE * len(seen)
                self._asked_again.append((row, seen))
        self._scores = scores
        return Query(self.prompt, nodes, self._wanted, counts, self._floor - scores - 1e-9)

    def _grown(self, query: Query, children: Children) -> Branches:
        rows = children.rows
        lengths = self.prompt.prefixes.length[query.nodes] + 1
        starts = rows.searchsorted(np.arange(len(query.nodes) + 1))
        scores = self._scores[rows] + children.logprobs
        for row, seen in self._asked_again:
            own = slice(starts[row], starts[row + 1])
            scores[own][np.isin(children.tokens[own], seen)] = -np.inf
        found = self._settle(Branches.of(scores, query.nodes[rows], children.tokens, lengths[rows]))

        rest = self._scores + children.rest
        # A server may cap its top logprobs below the count. Asking again wouldn't help then.
        has_more = (rest > self._floor) & (starts[1:] - starts[:-1] >= query.counts)
        has_more &= rest >= self._out_of_reach.take(lengths, mode="clip")
        self._leave_out(rest[~has_more])
        (partial,) = has_more.nonzero()
        for row in partial.tolist():
            tokens = children.tokens[starts[row] : starts[row + 1]].copy()
            self._partial[query.nodes.item(row)] = _Partial(self._scores.item(row), tokens)
        if len(partial):
            found += Branches.of(rest, query.nodes, ITSELF, lengths)[partial]
        return self._within_reach(found) if len(self._out_of_reach) > 1 else found

    def _worth_expanding(self, step: Branches) -> Branches:
        """Drop branches whose answer is settled as the best one's, and that are less likely."""
        best = self.leaders.best
        settled = self.stopping.settled
        if best is None or settled is None:
            return step
        kept = np.ones(len(step), dtype=bool)
        for at in (step.score < best.logprob).nonzero()[0].tolist():
            parent, token, _ = step.at(at)
            prefix = self.prompt.prefixes.tokens(parent)
            kept[at] = settled(prefix if token == ITSELF else (*prefix, token)) != best.key
        return step.where(kept)

    def _trimmed(self, frontier: Branches) -> Branches:
        """Keep the branches above the floor that the search can reach within the budget."""
        frontier = super()._trimmed(frontier)
        if len(frontier) <= self._trim_at:
            return frontier
        lowest = frontier.score[highest(frontier.score, self._allowance + SPARE)].min()
        for_beams = min(self._beams.most_of_a_length(self._budget), self._allowance)
        lower = frontier.where(frontier.score < lowest)
        lengths = lower.length
        reach = np.full(frontier.length.max() + 2, -np.inf)
        for length in np.flatnonzero(np.bincount(lengths) > for_beams).tolist():
            scores = lower.score[lengths == length]
            reach[length] = scores[highest(scores, for_beams)].min(initial=lowest)
        before = self._out_of_reach.take(np.arange(len(reach)), mode="clip")
        self._out_of_reach = np.maximum(reach, before)
        self._out_of_reach[-1] = -np.inf
        frontier = self._within_reach(frontier)
        waiting = frontier.parent[frontier.token == ITSELF].tolist()
        self._partial = {node: self._partial[node] for node in waiting}
        self._trim_at = 3 * len(frontier) // 2
        return frontier

    def _within_reach(self, branches: Branches) -> Branches:
        kept = branches.score >= self._out_of_reach.take(branches.length, mode="clip")
        self._leave_out(branches.score[~kept])
        return branches.where(kept)
