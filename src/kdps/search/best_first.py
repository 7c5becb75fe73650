"""The search that both methods share.

Extending a prefix never raises its probability, so a prefix under the runner-up (the floor) can be dropped,
and the search is over when none is left. It advances in steps: `queries` names the nodes to expand next, and
`advance` takes their children. What a step holds depends on this search alone, never on the batch it joins.

Best-first order reaches whole responses late. So the search opens with a greedy dive, which gives it a floor,
and later spends a small share of each step on ever wider dives, which raise the floor. A dive is a beam
search: it takes the best branches of one length, then of the next.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TypedDict

import numpy as np

from kdps.arrays import Floats, Ints
from kdps.models.interface import Children, Node, OpenPrompt, Query, Tokens, Wanted
from kdps.search.frontier import Branches, highest
from kdps.search.leaders import Leaders, Response, logprob
from kdps.search.rules import Rules
from kdps.theory.certificate import Certificate, certify

MAX_WIDTH = 1024
GROWTH = 8  # A step adds one node for this many expanded. Wider steps overshoot the final floor more.
DIVE_SHARE = 16  # One node in this many goes to dives.
FEWEST = 8  # Even a node far under the others gets this many children, so that a dive can go on.


class SearchOptions(TypedDict, total=False):
    """The keywords that every search takes. `Search` says what they mean."""

    leaders: Leaders
    start: Tokens
    enough: Callable[[Certificate], bool] | None


class Search(ABC):
    """The search for one prompt's two best responses. It is finished when `queries` is empty.

    Every response begins with `start`, which is not scored. The search stops early once its certificate is
    `enough`.
    """

    def __init__(
        self,
        prompt: OpenPrompt,
        rules: Rules,
        *,
        leaders: Leaders | None = None,
        start: Tokens = (),
        enough: Callable[[Certificate], bool] | None = None,
    ) -> None:
        self.prompt = prompt
        self.rules = rules
        self.leaders = leaders or Leaders()
        self._enough = enough
        self._depth = rules.max_length - len(start)
        self.nodes = 0
        self.failed = False
        self.queries: list[Query] = []
        self._prefixes: list[Tokens] = [start]  # Of the expanded nodes, then of this step's.
        self._frontier = Branches.none()
        self._left_out = -math.inf  # The best score that is neither expanded nor in the frontier.
        self._out_of_reach = -math.inf  # A budget will run out before best-first order gets this low.
        self._dive_length = len(start)
        self._dived = False
        root = np.zeros(1, dtype=np.int64)
        self._ask(Branches(np.zeros(1), root, root, root + len(start)))

    def advance(self, answers: Sequence[Children]) -> None:
        """Take the children of `queries`, and choose the next step."""
        left_out = float(np.max(self._step.score + [children.rest for children in answers]))
        if math.isnan(left_out):
            self.failed, self.queries = True, []
            return
        self._left_out = max(self._left_out, left_out)
        found = self._branches(answers)
        self.nodes += len(answers)
        frontier = self._frontier + self._settle(found)
        self._frontier = self._trimmed(frontier)
        if self._enough and self.leaders.runner_up and self._enough(self.certificate()):
            self.queries = []
            return

        step = self._next_step()
        for parent, token in zip(step.parent.tolist(), step.token.tolist(), strict=True):
            self._prefixes.append((*self._prefixes[parent], token))
        self._ask(step)

    @property
    def unexplored(self) -> float:
        """The highest log-probability that a response could have without the search having seen it."""
        return float(self._frontier.score.max(initial=self._left_out))

    def certificate(self) -> Certificate:
        best, runner_up = logprob(self.leaders.best), logprob(self.leaders.runner_up)
        return certify(best, runner_up, self.unexplored, keyed=self.rules.key is not None)

    def upcoming(self) -> Iterator[Node]:
        """The expanded nodes whose children are still waiting, in the order they are likely to be needed."""
        waiting = self._frontier.parent[np.argsort(-self._priority())]
        for parent in dict.fromkeys([*self._step.parent.tolist(), *waiting.tolist()]):
            yield self.prompt, self._prefixes[parent]

    @abstractmethod
    def _wanted(self, step: Branches) -> Sequence[Wanted]:
        """Which children matter, for each node of a step."""

    @property
    def _floor(self) -> float:
        return self.leaders.floor

    def _floors(self, branches: Branches) -> Floats | float:
        """The floor of each branch, or one for all. None is under `_floor`."""
        return self._floor

    @property
    def _allowance(self) -> int:
        """The most nodes that the next step may hold."""
        return len(self._frontier)

    def _trimmed(self, frontier: Branches) -> Branches:
        """The branches that are still worth keeping."""
        return frontier[frontier.score >= self._floors(frontier)]

    def _priority(self) -> Floats:
        """The priority of each branch of the frontier. The highest is expanded first."""
        return self._frontier.score

    def _worth_expanding(self, step: Branches) -> Branches:
        """The chosen branches that could still change the result."""
        return step

    def _next_step(self) -> Branches:
        """Take the next nodes out of the frontier. There are none once the search is over."""
        while True:
            chosen = np.zeros(len(self._frontier), dtype=bool)
            chosen[self._choose()] = True
            step, self._frontier = self._worth_expanding(self._frontier[chosen]), self._frontier[~chosen]
            if len(step) or not chosen.any():
                return step

    def _offer(self, response: Response, parent: int) -> None:
        self.leaders.offer(response)

    def _ask(self, step: Branches) -> None:
        self._step = step
        pairs = zip(self._prefixes[self.nodes :], self._wanted(step), strict=True)
        self.queries = [Query(self.prompt, prefix, wanted) for prefix, wanted in pairs]

    def _branches(self, answers: Sequence[Children]) -> Branches:
        row = np.repeat(np.arange(len(answers)), [len(children.tokens) for children in answers])
        return Branches(
            self._step.score[row] + np.concatenate([children.logprobs for children in answers]),
            row + self.nodes,
            np.concatenate([children.tokens for children in answers]),
            self._step.length[row] + 1,
        )

    def _settle(self, found: Branches) -> Branches:
        """Offer the finished responses among new branches, and return the branches that go on."""
        found = found[(found.score >= self._floors(found)) & (found.score > -math.inf)]
        is_open = ~self.rules.may_end(found.length, found.token)
        doubtful = np.flatnonzero(~is_open)
        for rank, at in enumerate(doubtful[np.argsort(-found.score[doubtful])]):
            score, parent = float(found.score[at]), int(found.parent[at])
            if score < self._floor:
                break
            if score < self._out_of_reach and rank >= FEWEST * len(self._step):
                self._left_out = max(self._left_out, score)
                break
            tokens = (*self._prefixes[parent], int(found.token[at]))
            verdict = self.rules.judge(tokens)
            if verdict == "open":
                is_open[at] = True
            elif verdict != "barred":
                key = self.rules.key(tokens) if self.rules.key else None
                self._offer(Response(tokens, score, verdict, key), parent)
        return found[is_open]

    def _choose(self) -> Ints:
        """The places in the frontier of the next step's nodes."""
        frontier, allowance = self._frontier, self._allowance
        if not len(frontier):
            return np.empty(0, dtype=np.int64)
        self._dive_length += 1
        level = np.flatnonzero(frontier.length == self._dive_length)
        if not len(level):
            self._dived = True
            self._dive_length = int(frontier.length.min())
            level = np.flatnonzero(frontier.length == self._dive_length)

        if self._dived and (self.leaders.runner_up or self.nodes > 4 * self._depth):
            width = min(2 + self.nodes // GROWTH, MAX_WIDTH)
            dive_width = width // DIVE_SHARE
        else:
            width, dive_width = 0, min(1 + self.nodes // self._depth, MAX_WIDTH)
        best = highest(self._priority(), min(width, allowance))
        dive = level[highest(frontier.score[level], min(dive_width, allowance - len(best)))]
        return np.concatenate([best, dive])
