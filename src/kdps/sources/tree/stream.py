"""A prompt's stored draws, as a sample of whatever a later proof leaves open.

Draws avoid the replies that were proven when they were made, and that depends on the rule. So each *batch* of
draws is stored with those replies and their masses. Putting such replies back between the draws, each with its
probability, gives independent draws from the model's whole distribution. Rejection sampling then drops the ones
that are proven now, and what remains is a sample of today's open mass. Under the same proof, that is just the
stored draws.
"""

import math
from collections.abc import Iterator, Mapping
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from kdps.models.prefixes import Tokens
from kdps.search.dealing import random_numbers
from kdps.sources.tree.drawing import PICK
from kdps.sources.tree.kept import Kept
from kdps.store.replies import Reply


class _Batch(TypedDict):
    proven: list[tuple[list[int], float]]
    open: float  # The mass that its `draws` come from.
    draws: list[int]  # Their numbers among the stream's replies.
    put_back: dict[str, int]  # Likewise for the proven replies that have been put back, by their place.


class Stream:
    """`replies` has all that is stored under the `name`. Today's proof has closed the prefixes in `proven`."""

    def __init__(
        self, kept: Kept, name: str, seed: int, proven: Mapping[Tokens, float], open_mass: float
    ) -> None:
        self.replies = kept.replies(name)
        self._batches: list[_Batch] = kept.note(name) or []
        self._kept = kept
        self._name = name
        self._seed = seed
        self._proven = proven
        self._open_mass = open_mass
        self._longest = max(map(len, proven), default=0)
        self._stored = self._stored_draws(len(self._batches))
        self._changed: set[int] = set()

    def is_proven(self, tokens: Tokens) -> bool:
        return any(tokens[:length] in self._proven for length in range(min(len(tokens), self._longest) + 1))

    def take(self, count: int) -> list[int]:
        """The numbers of the next stored draws, of which about `count` will not turn out to be proven."""
        numbers = []
        expected = 0.0
        while expected < count - 1e-3 and (following := next(self._stored, None)):
            number, acceptance = following
            numbers.append(number)
            expected += acceptance
        return numbers

    def add(self, draws: list[Reply]) -> None:
        """Append new draws from today's open mass."""
        last = self._batches[-1]["proven"] if self._batches else None
        if last is None or {tuple(tokens) for tokens, _ in last} != self._proven.keys():
            proven = [(list(tokens), mass) for tokens, mass in self._proven.items()]
            self._batches.append(_Batch(proven=proven, open=self._open_mass, draws=[], put_back={}))
        self._batches[-1]["draws"] += map(self._append, draws)

    def replace(self, number: int, reply: Reply) -> None:
        self.replies[number] = reply
        self._changed.add(number)

    def save(self) -> None:
        if self._changed:
            self._kept.save(
                self._name, self._batches, {number: self.replies[number] for number in self._changed}
            )
            self._changed = set()

    def _append(self, reply: Reply) -> int:
        self._changed.add(len(self.replies))
        self.replies.append(reply)
        return len(self.replies) - 1

    def _stored_draws(self, batches: int) -> Iterator[tuple[int, float]]:
        """Each one's number, and its chance of lying in today's open mass."""
        for at, batch in enumerate(self._batches[:batches]):
            is_reopened = np.array(
                [not self.is_proven(tuple(tokens)) for tokens, _ in batch["proven"]], dtype=bool
            )
            masses = np.array([mass for _, mass in batch["proven"]])
            acceptance = min(self._open_mass / (batch["open"] + masses[is_reopened].sum()), 1.0)
            numbers = (
                self._with_replies_put_back(at, is_reopened) if is_reopened.any() else list(batch["draws"])
            )
            yield from ((number, acceptance) for number in numbers)

    def _with_replies_put_back(self, at: int, is_reopened: NDArray[np.bool_]) -> Iterator[int]:
        """It ends with the batch's last draw. That is a stopping time, so whatever follows is independent."""
        batch = self._batches[at]
        draws = list(batch["draws"])
        ends = np.cumsum([batch["open"], *(mass for _, mass in batch["proven"])])
        ample = math.ceil(2 * (len(draws) + 10) / batch["open"])
        picks = ends.searchsorted((random_numbers(self._seed, [PICK, at], ample) + 0.5) / 2**32 * ends[-1])
        taken = 0
        for place in np.flatnonzero(np.append(True, is_reopened)[picks]).tolist():
            if taken == len(draws):
                return
            if picks[place] == 0:
                yield draws[taken]
                taken += 1
                continue
            if str(place) not in batch["put_back"]:
                tokens, mass = batch["proven"][picks[place] - 1]
                opening = Reply(
                    "", ending="interrupted", tokens=tuple(tokens), logprob=math.log(mass), nodes=0
                )
                batch["put_back"][str(place)] = self._append(opening)
            yield batch["put_back"][str(place)]
