"""Best-first branch and bound over responses, which the exact and the sampled method share.

Extending a prefix never raises its probability, so a prefix under the runner-up (the floor) can be
pruned, and the search is over when none is left. It advances in steps: `queries` names the nodes to
expand next, and `advance` takes their children. What a step holds depends on this search alone,
never on the batch it joins.

Best-first order is the cheapest proof, but it reaches whole responses late. So it takes turns with
ever wider beams (`beams.py`), which find good responses early and so raise the floor.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TypedDict

import numpy as np

from kdps.arrays import Floats, Ints
from kdps.models.interface import Children, Nodes, OpenPrompt, Query
from kdps.models.prefixes import Tokens
from kdps.search.beams import Beams
from kdps.search.frontier import ITSELF, Branches, highest
from kdps.search.leaders import Leaders, Response, logprob
from kdps.search.stopping import StoppingCriteria
from kdps.theory.certificate import Certificate, certify


class SearchOptions(TypedDict, total=False):
    """The keywords that every search takes. `Search` says what they mean."""

    leaders: Leaders
    start: Tokens
    enough: Callable[[Certificate], bool] | None


class Search(ABC):
    """The search for one prompt's two best responses. It is finished when `queries` is empty.

    Every response begins with `start`, which is not scored. The search stops early once its
    certificate is `enough`.
    """

    widest_beam = math.inf
    # A best-first step takes one more node for every `growth` expanded. Wider steps waste more
    # nodes under the final floor.
    growth = 4
    widest_step = 1024

    def __init__(
        self,
        prompt: OpenPrompt,
        stopping: StoppingCriteria,
        *,
        leaders: Leaders | None = None,
        start: Tokens = (),
        enough: Callable[[Certificate], bool] | None = None,
    ) -> None:
        self.prompt = prompt
        self.stopping = stopping
        self.leaders = leaders or Leaders()
        self._enough = enough
        self.nodes = 0
        self.failed = False
        self.queries: list[Query] = []
        self._beams = Beams(self.widest_beam)
        self._left_out = -math.inf  # The best score that is neither expanded nor in the frontier.
        first = prompt.prefixes.path(start)[-1:]
        self._step = Branches.of(np.zeros(1), first, ITSELF, len(start))
        self._frontier = self._step[np.arange(0)]
        self.queries = [self._query(self._step, first)]

    def advance(self, answers: Sequence[Children]) -> None:
        """Take the children of `queries`, and choose the next step."""
        (children,) = answers
        (query,) = self.queries
        self.queries = []
        if math.isnan(children.rest.max()):
            self.failed = True
            return
        self.nodes += len(query.nodes)
        self._frontier = self._trimmed(self._frontier + self._grown(query, children))
        if self._enough and self.leaders.runner_up and self._enough(self.certificate()):
            return

        step = self._step = self._next_step()
        if len(step):
            nodes = step.parent
            tokens = step.token
            is_new = tokens != ITSELF
            nodes[is_new] = self.prompt.prefixes.grow(nodes[is_new], tokens[is_new])
            self.queries = [self._query(step, nodes)]

    @property
    def unexplored(self) -> float:
        """An upper bound on the log-probability of any unseen response above the floor."""
        return float(self._frontier.score.max(initial=self._left_out))

    def certificate(self) -> Certificate:
        best = logprob(self.leaders.best)
        runner_up = logprob(self.leaders.runner_up)
        return certify(best, runner_up, self.unexplored, keyed=self.stopping.key is not None)

    def upcoming(self) -> Iterator[Nodes]:
        """This step's nodes, then the frontier's parents, in the order of their likely need."""
        yield from ((self.prompt, query.nodes) for query in self.queries)
        priority = np.full(len(self.prompt.prefixes.parent), -np.inf)
        np.maximum.at(priority, self._frontier.parent, self._priority())
        (waiting,) = (priority > -np.inf).nonzero()
        yield self.prompt, waiting[np.argsort(-priority[waiting])]

    @abstractmethod
    def _query(self, step: Branches, nodes: Ints) -> Query:
        """The query for a step, whose branches have become these nodes."""

    @abstractmethod
    def _grown(self, query: Query, children: Children) -> Branches:
        """Offer the step's finished children to the leaders, and return the others as branches."""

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
        """Prune the branches that are under their floor."""
        return frontier.where(frontier.score >= self._floors(frontier))

    def _priority(self) -> Floats:
        """The priority of each branch of the frontier. The highest is expanded first."""
        return self._frontier.score

    def _worth_expanding(self, step: Branches) -> Branches:
        """The chosen branches that could still change the result."""
        return step

    def _offer(self, response: Response, draws: int) -> None:
        self.leaders.offer(response)

    def _leave_out(self, scores: Floats) -> None:
        self._left_out = float(scores.max(initial=self._left_out))

    def _settle(self, found: Branches) -> Branches:
        """Offer the finished responses among new branches, and return the branches that go on."""
        found = found.where((found.score >= self._floors(found)) & (found.score > -math.inf))
        is_open = ~self.stopping.may_end(found.length, found.token)
        (doubtful,) = (~is_open).nonzero()
        if not len(doubtful):
            return found
        for at in doubtful[(-found.score[doubtful]).argsort()]:
            score = found.score.item(at)
            if score < self._floor:
                break
            parent, token, draws = found.at(at)
            tokens = (*self.prompt.prefixes.tokens(parent), token)
            verdict = self.stopping.judge(tokens)
            if verdict == "open":
                is_open[at] = True
            elif verdict != "barred":
                key = self.stopping.key(tokens) if self.stopping.key else None
                self._offer(Response(tokens, score, verdict, key), draws)
        return found.where(is_open)

    def _next_step(self) -> Branches:
        """Take the next nodes out of the frontier. There are none once the search is over."""
        while len(frontier := self._frontier) and self._allowance:
            chosen = self._beams.choose(frontier, self.nodes)
            if chosen is None:
                until_beam = self._beams.next_start - self.nodes
                width = min(2 + self.nodes // self.growth, self.widest_step, until_beam)
                chosen = highest(self._priority(), int(width))
            if len(chosen) > self._allowance:
                chosen = chosen[highest(frontier.score[chosen], self._allowance)]
            stays = np.ones(len(frontier), dtype=bool)
            stays[chosen] = False
            self._frontier = frontier.where(stays)
            step = self._worth_expanding(frontier[chosen])
            if len(step):
                return step
        return self._frontier[np.arange(0)]
