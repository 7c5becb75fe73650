"""When a response is finished, and whether it counts."""

import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Ints
from kdps.models.prefixes import Tokens

Ending: TypeAlias = Literal["stop", "length"]
Verdict: TypeAlias = Ending | Literal["open", "barred"]

RECENT = 48  # Tokens.


def is_read_whole(length: int) -> bool:
    """Whether a growing response of this length is read from its start, to see if its answer is settled.

    A long one is read at eight lengths in each doubling, and between those only if its recent text settles an
    answer. So a token costs the same at any length, and an answer is at worst settled an eighth later.
    """
    return length <= RECENT or length % 2 ** (length.bit_length() - 4) == 0


@dataclass(frozen=True)
class StopStrings:
    """The test for stop strings: whether a response has `completed` one, which only `suspects` can do."""

    suspects: Collection[int]
    completed: Callable[[Tokens], bool]


class StoppingCriteria:
    """A response ends at a stop token, at the token that completes a stop string, or at `max_length`.

    One that stops with fewer than `min_length` tokens before its last is barred, and doesn't count.
    Responses with the same `key` count as one answer. `settled` gives the key that every response after a
    prefix has, or None where that isn't known.
    """

    def __init__(
        self,
        max_length: int,
        *,
        min_length: int = 0,
        stop_tokens: Collection[int] = (),
        stop_strings: StopStrings | None = None,
        key: Callable[[Tokens], str] | None = None,
    ) -> None:
        self.max_length = max_length
        self.key = key
        self.settled: Callable[[Tokens], str | None] | None = None
        self.min_length = min_length
        self.stop_tokens = tuple(sorted(stop_tokens))
        self._stop_strings = stop_strings
        suspects = [*stop_tokens, *(stop_strings.suspects if stop_strings else ())]
        self._suspect = np.zeros(max(suspects, default=0) + 2, dtype=bool)  # The last entry stays False.
        self._suspect[suspects] = True

    def may_end(self, lengths: Ints, tokens: Ints) -> NDArray[np.bool_]:
        """Mark the prefixes, given by length and last token, that need `judge`. All others are open."""
        return (lengths >= self.max_length) | self._suspect.take(tokens, mode="clip")

    def judge(self, tokens: Tokens) -> Verdict:
        """What a prefix is, given that all its own prefixes are open."""
        strings = self._stop_strings if self._suspect.take(tokens[-1], mode="clip") else None
        if tokens[-1] in self.stop_tokens or (strings and strings.completed(tokens)):
            return "stop" if len(tokens) > self.min_length else "barred"
        return "length" if len(tokens) >= self.max_length else "open"

    def is_settled(self, tokens: Tokens) -> bool:
        return self.settled is not None and self.settled(tokens) is not None

    def has_just_settled(self, tokens: Tokens) -> bool:
        """`is_settled` for a response that is asked about after each token."""
        may_have = is_read_whole(len(tokens)) or self.is_settled(tokens[-RECENT:])
        return may_have and self.is_settled(tokens)

    def children_all_compete(self, lengths: Ints) -> NDArray[np.bool_]:
        """For prefixes this long, whether every child is a response, which competes with each of the others."""
        all_count = self.key is None and self.max_length > self.min_length
        contenders: NDArray[np.bool_] = (lengths == self.max_length - 1) & all_count
        return contenders

    def with_answers(
        self, key: Callable[[Tokens], str], settled: Callable[[Tokens], str | None] | None
    ) -> "StoppingCriteria":
        """The same criteria with one prompt's way to read answers."""
        stopping = copy.copy(self)
        stopping.key = key
        stopping.settled = settled
        return stopping

    def up_to(self, max_length: int) -> "StoppingCriteria":
        """The same criteria with another length limit."""
        stopping = copy.copy(self)
        stopping.max_length = max_length
        return stopping
