"""What the search needs from a model. Token ids and numbers only."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Ints

Tokens: TypeAlias = tuple[int, ...]


@dataclass(eq=False)
class OpenPrompt:
    """A prompt that a model is working on. The model fills in `embedding` when it expands the root."""

    tokens: Tokens
    embedding: NDArray[np.float32] | None = None


Node: TypeAlias = tuple[OpenPrompt, Tokens]
"""A prompt and a prefix of a response to it."""


@dataclass(frozen=True)
class Sampler:
    """Decides which tokens get drawn: temperature, then top-k, then top-p. It never changes a score."""

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0


@dataclass(slots=True)
class Top:
    """Asks for at least the `count` most likely children."""

    count: int


@dataclass(slots=True)
class Draws:
    """Asks for one drawn child for each of `uniforms`, which are integers in [0, 2³²).

    If every child is under the log-probability `floor`, it doesn't matter which are drawn.
    """

    sampler: Sampler
    uniforms: Ints
    floor: float = -math.inf


@dataclass(slots=True)
class Given:
    """Asks for these children. With a `sampler`, their log-probabilities are those of being drawn."""

    tokens: Ints
    sampler: Sampler | None = None


Wanted: TypeAlias = Top | Draws | Given


@dataclass(slots=True)
class Query:
    """A node to expand, and which of its children matter."""

    prompt: OpenPrompt
    prefix: Tokens
    wanted: Wanted


@dataclass(slots=True)
class Children:
    """Next tokens with their raw log-probabilities. `rest` bounds that of every token left out.

    `rest` is NaN where the model's output was not a distribution.
    """

    tokens: Ints
    logprobs: NDArray[np.float32]
    rest: float


class Model(Protocol):
    """Opens prompts, expands batches of their nodes, and releases them."""

    @property
    def batch_size(self) -> int:
        """How many tokens, of prompts and nodes together, keep the model busy."""

    def has_room(self, tokens: int) -> bool:
        """Whether prompts of that many tokens can join those under way without crowding them."""

    def open(self, tokens: Tokens) -> OpenPrompt:
        """Start work on a prompt."""

    def expand(self, queries: Sequence[Query], upcoming: Iterable[Node]) -> list[Children]:
        """Answer each query.

        `upcoming` lists the nodes whose children may be asked for later, the most promising first. A model
        that keeps state reads it when it has to choose what to forget.
        """

    def release(self, prompt: OpenPrompt) -> None:
        """End work on a prompt."""
