"""What `kdps diff` needs from a model besides its search, without any tensor."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from kdps.models.prefixes import Tokens


class Decoded(NamedTuple):
    """One step of decoding: the top logprobs by token, the likeliest first.

    No other token is above `rest`. A local model may also give its hidden `state`.
    """

    table: Mapping[int, float]
    rest: float
    state: NDArray[np.float32] | None = None

    def of(self, token: int) -> float:
        return self.table.get(token, self.rest)

    @property
    def best(self) -> int:
        return next(iter(self.table))

    @property
    def gap(self) -> float:
        first, second, *_ = *self.table.values(), self.rest
        return first - second


class Written(NamedTuple):
    """A greedy response."""

    prompt: Tokens
    tokens: Tokens
    text: str
    is_cut_off: bool


class Divergence(NamedTuple):
    """How two models differ at each position of one response."""

    kl: list[float]  # Of the first against the rival, in nats.
    is_bound: bool  # Whether those are lower bounds, since only the top of a table was known.
    first_best: list[int]
    rival_best: list[int]
    first_gaps: list[float]  # The first's logprob of its best token minus the rival's best, or inf.
    # The least lead of the first's best token over any other, under the first and under the rival. Or -inf.
    leads: tuple[float, float] | None = None


class Scorer(Protocol):
    """Scores whole responses, and keeps the first model's tables under a `key` for each prompt.

    A divergence is None if the model gave no distribution.
    """

    listed: int  # How many tokens each `Decoded` table needs.

    def keep(self, key: str, written: Written, steps: Sequence[Decoded]) -> Divergence | None:
        """Score and keep the model's own response. Returns its divergence from the `steps`."""

    def has(self, key: str) -> bool:
        """Whether the first model's response is kept."""

    def kept(self, key: str) -> Written:
        """The first model's response. Raises `PromptError` if there is none."""

    def can_read(self, response: Tokens) -> bool:
        """Whether the first model's tokens mean the same to this one."""

    def against(self, key: str, prompt: Tokens, response: Tokens) -> Divergence | None:
        """Score the first model's response after this model's own prompt."""
