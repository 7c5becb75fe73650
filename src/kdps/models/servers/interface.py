"""What kdps needs from a server, whichever protocol it speaks. Every log-probability is raw."""

import math
from typing import Protocol, Required, TypeAlias, TypedDict

from kdps.arrays import Ints
from kdps.models.interface import Sampler
from kdps.models.prefixes import Tokens

Table: TypeAlias = dict[int, float]
"""The likeliest next tokens with their log-probabilities, the best first. Empty if the server gave none."""

GREEDY = Sampler(temperature=0.0)


class ModelCard(TypedDict, total=False):
    """A model's entry in a server's `/v1/models`."""

    id: Required[str]
    owned_by: str
    root: str
    parent: str | None
    max_model_len: int  # vLLM's.
    meta: dict[str, int]  # llama.cpp's.


class Server(Protocol):
    """The requests that a search needs, in one server's protocol."""

    kind: str
    context: int  # The most tokens that it takes as input.
    vocabulary: int
    requests: int  # That many at a time keep it busy.
    draws: int  # The most in one request.
    weight_bytes: int | None
    raw_remedy: str  # How to make it give raw log-probabilities.

    def spell(self, tokens: Tokens) -> str:
        """The text of these tokens, by the server's own vocabulary."""

    def table(self, tokens: Tokens, count: int, sampler: Sampler = GREEDY, *, cached: bool = True) -> Table:
        """The `count` likeliest next tokens, or as many as allowed. The last two arguments should change nothing."""

    def tables(self, prompt: Tokens, response: Tokens, count: int) -> list[Table]:
        """The table before each token of the response."""

    def draw(
        self, tokens: Tokens, sampler: Sampler, uniforms: Ints, start: int
    ) -> list[tuple[int, float | None]]:
        """The next tokens for up to `draws` of the uniforms, from `start` on, with any log-probabilities given."""

    def score(self, tokens: Tokens, token: int) -> float:
        """The log-probability of one next token, however unlikely."""


def as_logprob(value: float | None) -> float:
    """A log-probability from JSON, in which servers write null for NaN, and −9999 or less for −∞."""
    return math.nan if value is None else -math.inf if value <= -9999 else float(value)


def best_first(entries: Table, count: int) -> Table:
    return dict(sorted(entries.items(), key=lambda entry: -entry[1])[:count])
