"""What the search needs from a model: token ids and numbers, in arrays that cover many nodes at once."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Floats, Ints
from kdps.models.prefixes import Prefixes, Tokens


@dataclass(eq=False)
class OpenPrompt:
    """A prompt that a model is working on. The model fills in `embedding` when it expands the root.

    The model's cache has `room` for that many tokens of its responses.
    """

    tokens: Tokens
    room: float = math.inf
    prefixes: Prefixes = field(default_factory=Prefixes)
    embedding: NDArray[np.float32] | None = None


Nodes: TypeAlias = tuple[OpenPrompt, Ints]
"""A prompt, and some of its `prefixes` by number."""


@dataclass(frozen=True)
class Penalties:
    """What changes a token's logit before any is chosen, and so changes greedy decoding too.

    `repetition` falls on the last `window` tokens of prompt and response, or on all. Tokens that are
    `suppressed` never come, and those `suppressed_first` don't begin a response.
    """

    repetition: float = 1.0
    window: int | None = None
    suppressed: Tokens = ()
    suppressed_first: Tokens = ()

    def __bool__(self) -> bool:
        return self.repetition != 1 or bool(self.suppressed or self.suppressed_first)


NO_PENALTIES = Penalties()


@dataclass(frozen=True)
class Sampler:
    """Decides which tokens get drawn: temperature, top-k, top-p and min-p, in that order or `temperature_last`.

    It never changes a score. Only a server gets its `penalties` here, since a local model's scores include them.
    """

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    min_p: float = 0.0
    temperature_last: bool = False
    penalties: Penalties = NO_PENALTIES


@dataclass(frozen=True)
class Top:
    """Asks for at least a node's `count` likeliest children, as far as they reach its floor.

    A model that sees the whole distribution adds the tokens in `also`, however low they rank.
    """

    also: Tokens = ()


@dataclass(frozen=True)
class Onward:
    """How far a server goes on with a draw: up to `length` tokens, or a stop. It should avoid the `barred` tokens."""

    length: int
    stop_tokens: Tokens = ()
    stops: tuple[str, ...] = ()
    barred: Tokens = ()


@dataclass(frozen=True)
class Draws:
    """Asks for one drawn child for each of a node's `numbers`, which are uniform integers in [0, 2³²).

    If every child is under the node's floor, it doesn't matter which are drawn. A local model also takes numbers
    that `as_given` has made, and gives their tokens.

    A server can draw `onward` from one node. The children are then the tokens of each draw in turn, without
    scores, and their `rows` say which draw.
    """

    sampler: Sampler
    onward: Onward | None = None


def as_given(tokens: Ints) -> Ints:
    """The numbers that stand for these tokens among those of `Draws`, and the reverse."""
    return -1 - tokens


@dataclass(frozen=True)
class Given:
    """Asks for the tokens in a node's `numbers`. Scores that are `raw` leave out the model's penalties."""

    raw: bool = False


Wanted: TypeAlias = Top | Draws | Given


@dataclass(slots=True)
class Query:
    """Distinct nodes of one prompt to expand, and which of their children matter.

    `counts` and `floors`, which are log-probabilities of a next token, have an entry for each node. `numbers`
    has `count` entries for each node in turn, unless the `Top` children are wanted. A model that sees the
    whole distribution can answer `under` a sampler, as if the sampler's distribution were its own. If the query
    `embeds`, the prompt's embedding becomes that of its one node.
    """

    prompt: OpenPrompt
    nodes: Ints
    wanted: Wanted
    counts: Ints
    floors: Floats
    numbers: Ints = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    under: Sampler | None = None
    embeds: bool = False


@dataclass(slots=True)
class Children:
    """The answer to a query: next tokens with their log-probabilities, node after node.

    `rows` says which of the query's nodes each token follows. For each node, `rest` bounds the log-probability
    of every token left out. It is NaN where the model's output was not a distribution.
    """

    rows: Ints
    tokens: Ints
    logprobs: NDArray[np.float32]
    rest: NDArray[np.float32]


Pending: TypeAlias = Callable[[], list[Children]]
"""Waits for the answers to a batch of queries."""


class Model(Protocol):
    """Opens prompts, expands batches of their nodes, and releases them."""

    @property
    def batch_size(self) -> int:
        """How many tokens, of prompts and nodes together, keep the model busy."""

    @property
    def lookahead(self) -> int:
        """How many batches it can run on its own while the caller prepares another."""

    @property
    def live_tokens(self) -> float:
        """How many tokens the paths of a batch may hold, so that none is forgotten before the next."""

    def has_room(self, tokens: int) -> bool:
        """Whether prompts of that many tokens can join those under way without crowding them."""

    def open(self, tokens: Tokens) -> OpenPrompt:
        """Start work on a prompt."""

    def expand(self, queries: Sequence[Query], upcoming: Iterable[Nodes]) -> Pending:
        """Start to answer the queries.

        `upcoming` lists the nodes whose children may be asked for later, the most promising first. A model
        that keeps state reads it when it has to choose what to forget.
        """

    def release(self, prompt: OpenPrompt) -> None:
        """End work on a prompt."""
