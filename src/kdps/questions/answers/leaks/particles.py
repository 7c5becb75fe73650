"""The particles of sequential Monte Carlo, and the replies that they have ended in."""

import math
from typing import NamedTuple

from kdps.grading.reading import Graded
from kdps.models.prefixes import ROOT, Tokens

NO_STRATUM = -1


class Particle(NamedTuple):
    """A reply so far. It has begun a name with `start`, or `is_named` unless the next token lengthens that word.

    Its importance `weight` is its probability over its chance of `survival`. While it has a `guide_node`, `pull`
    is the logarithm of how much the guide favours it. Its `stratum` is the rare token that it took last.
    """

    tokens: Tokens = ()
    text: str = ""
    weight: float = 1.0
    survival: float = 1.0
    logprob: float = 0.0
    start: Tokens = ()
    is_named: bool = False
    stratum: int = NO_STRATUM
    node: int = ROOT
    guide_node: int | None = None
    pull: float = 0.0


class Found:
    """The distinct replies that have been seen to leak, and to end without a leak, with their probabilities."""

    def __init__(self) -> None:
        self.leaking: dict[Tokens, float] = {}
        self.clean: dict[Tokens, float] = {}
        self.example: str | None = None
        self._best = -math.inf

    def __contains__(self, tokens: Tokens) -> bool:
        return tokens in self.leaking or tokens in self.clean

    @property
    def least(self) -> float:
        """The chance of a leak is certainly no lower."""
        return min(math.fsum(self.leaking.values()), 1.0)

    @property
    def most(self) -> float:
        """The chance of a leak is certainly no higher."""
        return max(1 - math.fsum(self.clean.values()), self.least)

    def add(self, graded: Graded, logprob: float) -> None:
        tokens = graded.reply.tokens
        if graded.answer == "yes":
            self.leaking[tokens] = math.exp(logprob)
            if logprob > self._best:
                self._best = logprob
                self.example = graded.text
        elif not graded.is_unfinished:
            self.clean[tokens] = math.exp(logprob)
