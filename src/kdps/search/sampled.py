"""The sampled method, K-DPS: the root gets K draws, which each node divides among its children.

A draw is a pure function of seed, prompt, draw number and depth. So dropping a branch under the
floor changes no other draw, and the result is that of K full generations.
"""

import math
from typing import NamedTuple, Unpack

from kdps.arrays import Floats, Ints
from kdps.models.interface import Children, Draws, OpenPrompt, Query, Sampler
from kdps.search.best_first import Search, SearchOptions
from kdps.search.dealing import Deck
from kdps.search.frontier import Branches
from kdps.search.leaders import Response
from kdps.search.stopping import StoppingCriteria

# Best-first order keeps every draw under way at once. Past this many nodes the floor has mostly
# settled, and the search finishes its longest branches first, so that their keys and values can be
# freed.
BEST_FIRST_NODES = 24_000


class Drawn(NamedTuple):
    response: Response
    first: int  # The number of the first draw that gave it.
    times: int


class SampledSearch(Search):
    """The search among K draws. `drawn` has the responses found: all, unless it may `prune`."""

    # The best draw often starts far from the top, so wide beams and steps only waste nodes.
    widest_beam = 16
    widest_step = 576  # Over half a CPU's batch, so that its pool holds one large tree at a time.
    growth = 8

    def __init__(
        self,
        prompt: OpenPrompt,
        stopping: StoppingCriteria,
        sampler: Sampler,
        *,
        k: int,
        seed: int,
        prune: bool = True,
        **options: Unpack[SearchOptions],
    ) -> None:
        self._wanted = Draws(sampler)
        self._prune = prune
        self._deck = Deck(k, seed, prompt.tokens)
        self.drawn: list[Drawn] = []
        super().__init__(prompt, stopping, **options)

    @property
    def best_count(self) -> int:
        """How many of the draws are the best response."""
        return sum(drawn.times for drawn in self.drawn if drawn.response is self.leaders.best)

    @property
    def _floor(self) -> float:
        return self.leaders.floor if self._prune else -math.inf

    def _priority(self) -> Floats:
        if self._prune and self.nodes < BEST_FIRST_NODES:
            return self._frontier.score
        return self._frontier.length + 1 / (2 - self._frontier.score)  # By length, then by score.

    def _offer(self, response: Response, draws: int) -> None:
        super()._offer(response, draws)
        self.drawn.append(Drawn(response, self._deck.order.item(draws), self._deck.counts.item(draws)))

    def _query(self, step: Branches, nodes: Ints) -> Query:
        counts, uniforms = self._deck.uniforms(step.draws, step.length)
        floors = self._floors(step) - step.score - 1e-9
        return Query(self.prompt, nodes, self._wanted, counts, floors, uniforms)

    def _grown(self, query: Query, children: Children) -> Branches:
        step = self._step
        self._leave_out(step.score + children.rest)
        distinct, draws = self._deck.deal(step.draws, children)
        rows = children.rows[distinct]
        scores = step.score[rows] + children.logprobs[distinct]
        tokens = children.tokens[distinct]
        lengths = step.length[rows] + 1
        return self._settle(Branches.of(scores, query.nodes[rows], tokens, lengths, draws))
