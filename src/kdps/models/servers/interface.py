"""What kdps needs from a server, whichever protocol it speaks. Every log-probability is raw."""

import math
from collections.abc import Sequence
from operator import itemgetter
from typing import Protocol, Required, TypeAlias, TypedDict

from kdps.arrays import Ints
from kdps.models.interface import Onward, Sampler
from kdps.models.prefixes import Tokens

Table: TypeAlias = dict[int, float]
"""The likeliest next tokens with their log-probabilities, the best first. Empty if the server gave none."""

TOKEN_SERVERS = ("vllm", "llamacpp")  # By the owner that they list for a model.
ONLY_CHATS = (
    "A chat endpoint can serve answers, diff and flip. The other commands need token ids, so give them "
    "vLLM or llama-server with the model's tokenizer, or the model itself."
)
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
    in_flight: int  # That many sequences at a time keep it busy.
    inputs: int  # The most in one request.
    draws: int  # The most in one request.
    given: (
        int  # The most tokens that one request scores after each input. With 0, `scores` takes one, slowly.
    )
    temperatures: tuple[float, float]  # The lowest and the highest that it draws at.
    weight_bytes: int | None
    raw_remedy: str  # How to make it give raw log-probabilities,
    rounding_remedy: str  # and logits of 32 bits.

    def spell(self, tokens: Tokens) -> str:
        """The text of these tokens, by the server's own vocabulary."""

    def tables(
        self, inputs: Sequence[Tokens], count: int, sampler: Sampler = GREEDY, *, cached: bool = True
    ) -> list[Table]:
        """The `count` likeliest tokens after each input, or as many as allowed. The rest should change nothing."""

    def along(self, prompt: Tokens, response: Tokens, count: int) -> list[Table]:
        """The table before each token of the response."""

    def draw(
        self, tokens: Tokens, sampler: Sampler, uniforms: Ints, part: range
    ) -> list[tuple[int, float | None]]:
        """The next tokens for that part of the uniforms, with any log-probabilities that come with them."""

    def draw_onward(
        self, tokens: Tokens, sampler: Sampler, onward: Onward, uniforms: Ints, part: range
    ) -> list[Tokens]:
        """A continuation for each of that part of the uniforms. It is empty if the model gave no distribution."""

    def scores(self, inputs: Sequence[Tokens], tokens: Sequence[int]) -> list[Table]:
        """The log-probabilities of these tokens after each input, however unlikely they are."""


def as_logprob(value: float | None) -> float:
    """A log-probability from JSON, in which servers write null for NaN, and −9999 or less for −∞."""
    return math.nan if value is None else -math.inf if value <= -9999 else float(value)


def best_first(entries: Table, count: int) -> Table:
    return dict(sorted(entries.items(), key=itemgetter(1), reverse=True)[:count])
