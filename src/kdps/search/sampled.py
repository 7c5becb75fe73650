"""The sampled method, K-DPS: the root gets K draws, and each node deals its draws among its children.

A draw is a pure function of seed, prompt, draw number and depth. So dropping a branch under the floor changes
no other draw, and the result is that of K full generations.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple, Unpack

import numpy as np

from kdps.arrays import Floats, Ints
from kdps.models.interface import Children, Draws, OpenPrompt, Sampler
from kdps.search.best_first import Search, SearchOptions
from kdps.search.frontier import Branches
from kdps.search.leaders import Response
from kdps.search.rules import Rules

# Best-first order keeps every draw under way at once. Past this many nodes the floor has mostly settled, and
# the search finishes its longest branches first, so that their keys and values can be freed.
BEST_FIRST_NODES = 36_000
ROOT = 0


class Drawn(NamedTuple):
    response: Response
    first: int  # The number of the first draw that gave it.
    times: int


class SampledSearch(Search):
    """The search among K draws. `drawn` lists the responses that it came to: all, unless it may `prune`."""

    def __init__(
        self,
        prompt: OpenPrompt,
        rules: Rules,
        sampler: Sampler,
        *,
        k: int,
        seed: int,
        prune: bool = True,
        **options: Unpack[SearchOptions],
    ) -> None:
        self._sampler = sampler
        self._prune = prune
        self._seed = int.from_bytes(hashlib.sha256(repr((seed, prompt.tokens)).encode()).digest())
        self._uniforms: list[Ints] = []  # By depth, then draw.
        self._place = np.full(k, ROOT, dtype=np.int64)  # The branch that each draw has reached.
        self._order = np.arange(k)  # The draws, by place and then by number.
        self.drawn: list[Drawn] = []
        super().__init__(prompt, rules, **options)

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

    def _offer(self, response: Response, parent: int) -> None:
        super()._offer(response, parent)
        first, times = self._draws_at(np.int64(parent), np.int64(response.tokens[-1]))
        self.drawn.append(Drawn(response, int(first), int(times)))

    def _draws_at(self, parent: Ints | np.int64, token: Ints | np.int64) -> tuple[Ints, Ints]:
        """The first draw that each branch holds, and how many it holds."""
        starts, ends = self._spans(_places(parent, token))
        return self._order[starts], ends - starts

    def _spans(self, places: Ints) -> tuple[Ints, Ints]:
        starts, ends = (np.searchsorted(self._place, places, side, self._order) for side in ("left", "right"))
        return starts, ends

    def _wanted(self, step: Branches) -> list[Draws]:
        starts, ends = self._spans(_places(step.parent, step.token) if self.nodes else np.array([ROOT]))
        self._dealt = [self._order[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]
        floors = (self._floors(step) if self.nodes else -math.inf) - step.score - 1e-9
        return [
            Draws(self._sampler, self._uniforms_at(depth)[draws], floor)
            for depth, draws, floor in zip(step.length.tolist(), self._dealt, floors.tolist(), strict=True)
        ]

    def _branches(self, answers: Sequence[Children]) -> Branches:
        drawn = super()._branches(answers)
        places = _places(drawn.parent, drawn.token)
        self._place[np.concatenate(self._dealt)] = places
        self._order = np.argsort(self._place, kind="stable")
        return drawn[np.unique(places, return_index=True)[1]]

    def _uniforms_at(self, depth: int) -> Ints:
        while len(self._uniforms) <= depth:
            stream = np.random.Philox([self._seed, len(self._uniforms)])
            self._uniforms.append((stream.random_raw(len(self._place)) >> 32).astype(np.int64))
        return self._uniforms[depth]


def _places(parent: Ints | np.int64, token: Ints | np.int64) -> Ints:
    """One number for each branch, never ROOT."""
    return np.asarray((parent + 1) * 2**32 + token)
