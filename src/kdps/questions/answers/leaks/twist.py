"""The twist: about how likely a particle is to leak soon. It is learnt on the way, and steers without bias."""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kdps.arrays import Floats, Ints
from kdps.models.prefixes import Tokens
from kdps.questions.answers.leaks.particles import Particle
from kdps.questions.answers.leaks.proposal import Proposals
from kdps.questions.answers.leaks.spellings import Spellings

BARRED = 1e-3  # The chance that is assumed where the sampler has never let a start go on.
LEADS = 24  # Tokens after which a name came most easily, which are proposed at every later node.
SOON = 8  # Tokens, within which a name counts as coming after one.
IN_NO_NAME, _BEGUN, _GOING_ON, _UNUSUAL, _UNTRIED, WHOLE = range(6)  # Stages on the way to a name.


class Twisted(NamedTuple):
    """Each proposal's stage on the way to a name, and its twist."""

    stages: Ints
    twists: Floats


class Twist:
    """Chances are kept as root mean squares, since a particle is worth following in proportion to that."""

    def __init__(self, spellings: Spellings) -> None:
        self._spellings = spellings
        self._weights: dict[Tokens, float] = defaultdict(float)
        self._squares: dict[Tokens, float] = defaultdict(float)  # For each start, of its last token's chance.
        self._completions: dict[Tokens, float] = {}
        # For each token, the weight of the particles that ended in it, and their weighted hazards soon after.
        self._token_weights: dict[int, float] = defaultdict(float)
        self._hazards_after: dict[int, float] = defaultdict(float)

    def starts(self, particle: Particle) -> Mapping[int, Tokens]:
        """The start that each next token would make, of those that make one."""
        if particle.is_named:
            return {}
        firsts = self._spellings.firsts(particle.tokens)
        if particle.start:
            return firsts | self._spellings.longer(particle.start)
        return firsts

    def leads(self) -> list[int]:
        return heapq.nlargest(LEADS, self._token_weights, key=self._after_token)

    def forget_tokens(self) -> None:
        """For after the first steps, when hazards rested on guesses of how starts go on."""
        self._token_weights.clear()
        self._hazards_after.clear()

    def update(self, particles: Sequence[Particle], proposals: Proposals) -> Twisted:
        """Learn from the proposals, which hold all the particles' `starts`, and twist them."""
        owned = [(at, start) for at, each in enumerate(particles) for start in self.starts(each).values()]
        parents = np.array([at for at, _ in owned], dtype=np.int64)
        starts = [start for _, start in owned]
        places = proposals.places(parents, np.array([start[-1] for start in starts], dtype=np.int64))
        chances = proposals.chances[places]
        self._learn_starts(particles, owned, chances.tolist())

        completions = np.array([self._completion(start) for start in starts])
        is_first = np.array([len(start) == 1 for start in starts])
        hazards = np.bincount(parents, chances * completions * is_first, len(particles))
        self._learn_tokens(particles, hazards.tolist())

        tokens, of_token = np.unique(proposals.tokens, return_inverse=True)
        after = np.array([self._after_token(token) for token in tokens.tolist()])
        twists = hazards[proposals.parents] + after[of_token] / 2
        twists[places] = completions
        stage_of = {start: self._stage(start) for start in set(starts)}
        stages = np.full(len(twists), IN_NO_NAME)
        stages[places] = [stage_of[start] for start in starts]
        is_named = np.array([each.is_named for each in particles])[proposals.parents]
        stages[is_named] = WHOLE
        twists[is_named] = 1.0
        return Twisted(stages, twists)

    def _learn_starts(
        self, particles: Sequence[Particle], owned: Sequence[tuple[int, Tokens]], chances: Sequence[float]
    ) -> None:
        for particle in particles:
            if particle.start and not particle.is_named:
                self._weights[particle.start] += particle.weight
        for (at, start), chance in zip(owned, chances, strict=True):
            if len(start) > 1:
                self._squares[start] += particles[at].weight * chance**2
        self._completions = {}

    def _learn_tokens(self, particles: Sequence[Particle], hazards: Sequence[float]) -> None:
        """A hazard is about how likely a name is to begin right after a particle."""
        for particle, hazard in zip(particles, hazards, strict=True):
            if particle.tokens and not particle.is_named:
                self._token_weights[particle.tokens[-1]] += particle.weight
                for token in particle.tokens[-SOON:]:
                    self._hazards_after[token] += particle.weight * hazard

    def _after_token(self, token: int) -> float:
        if token not in self._token_weights:
            return 0.0
        return self._hazards_after[token] / self._token_weights[token]

    def _stage(self, start: Tokens) -> int:
        if self._spellings.is_whole(start):
            return WHOLE
        if self._spellings.is_usual(start):
            return _BEGUN if len(start) == 1 else _GOING_ON
        return _UNUSUAL if start in self._weights else _UNTRIED

    def _completion(self, start: Tokens) -> float:
        """About how likely the start is to become a whole name. Until it has been tried, that counts as certain."""
        if start not in self._weights or self._spellings.is_whole(start):
            return 1.0
        if start not in self._completions:
            ways = (
                math.sqrt(self._squares[each] / self._weights[start]) * self._completion(each)
                for each in self._spellings.longer(start).values()
            )
            self._completions[start] = sum(ways) or BARRED
        return self._completions[start]
