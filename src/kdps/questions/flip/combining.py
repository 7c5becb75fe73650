"""Finds the fewest edits that flip an answer. Edits are numbers here, and a trial is whatever trying some gives.

Every single edit is tried first. Each moves the present answer's lead over each contender, and those moves roughly add
up. So the next edit is added first where the sum brings some contender closest.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import Generic, Protocol, TypeAlias, TypeVar

import numpy as np

from kdps.arrays import Floats
from kdps.search.tasks import AnyStages

SINGLES_AT_ONCE = 64
COMBINATIONS_AT_ONCE = 16  # The search ends after a round with a flip.
MOST_EXTENDED = 2000  # Combinations of one size, the closest to a flip, to which a further edit is added.

Combination: TypeAlias = tuple[int, ...]
"""Edits, in rising order."""


class Trial(Protocol):
    @property
    def flips(self) -> bool: ...

    @property
    def leads(self) -> Floats:
        """How far the prompt's own answer is ahead of each contender, in nats."""


T = TypeVar("T", bound=Trial)


class Combining(Generic[T]):
    """A search over `count` edits, which fills `tried`.

    `attempt` gives the trials of some combinations, and may leave out those that aren't worth one. `own` are the
    leads without an edit.
    """

    def __init__(
        self,
        count: int,
        own: Floats,
        attempt: Callable[[Sequence[Combination]], AnyStages[Mapping[Combination, T]]],
        *,
        max_edits: int,
        max_tries: int,
    ) -> None:
        self.tried: dict[Combination, T] = {}
        self.ran_out = False  # Of tries, with combinations left.
        self._count, self._own, self._attempt = count, own, attempt
        self._max_edits, self._max_tries = max_edits, max_tries
        self._seen: set[Combination] = set()

    @property
    def flips(self) -> list[Combination]:
        """Those with the fewest edits."""
        found = [edits for edits, trial in self.tried.items() if trial.flips]
        return [edits for edits in found if len(edits) == min(map(len, found))]

    def run(self) -> AnyStages[None]:
        yield from self._try(((edit,) for edit in range(self._count)), self._max_tries, is_thorough=True)
        singles = len(self.tried)
        for size in range(2, min(self._max_edits, singles) + 1):
            if self.flips:
                break
            left = self._max_tries - len(self.tried)
            if size < self._max_edits and math.comb(singles, size) > left:
                left = math.ceil(left * 2 / 3)
            spare = size if size > 2 else 0  # For a flip's own parts.
            yield from self._try(self._extended(size), len(self.tried) + left - spare)
        while self.flips and (parts := self._untried_parts()) and len(self.tried) < self._max_tries:
            yield from self._try(parts, self._max_tries)

    def _try(
        self, wanted: Iterable[Combination], limit: int, *, is_thorough: bool = False
    ) -> AnyStages[None]:
        """Try them in order until `limit` are tried in all, or, unless `is_thorough`, until one flips."""
        waiting = (edits for edits in wanted if edits not in self._seen)
        at_once = SINGLES_AT_ONCE if is_thorough else COMBINATIONS_AT_ONCE
        while (room := min(at_once, limit - len(self.tried))) > 0:
            chosen = dict.fromkeys(islice(waiting, room))
            if not chosen:
                return
            self._seen.update(chosen)
            trials = yield from self._attempt(list(chosen))
            self.tried.update(trials)
            if not is_thorough and any(trial.flips for trial in trials.values()):
                return
        self.ran_out |= next(waiting, None) is not None

    def _extended(self, size: int) -> Iterator[Combination]:
        """The tried combinations of one edit fewer, each with one more, the likeliest to flip first."""
        singles = [edits[0] for edits in self.tried if len(edits) == 1]
        moves = np.array([self.tried[edit,].leads - self._own for edit in singles])  # [singles, contenders]
        smaller = (edits for edits in self.tried if len(edits) == size - 1)
        starts = sorted(smaller, key=lambda edits: self.tried[edits].leads.min())[:MOST_EXTENDED]
        expected = np.array([(self.tried[edits].leads + moves).min(axis=1) for edits in starts])
        for place in np.argsort(expected, axis=None, kind="stable"):
            start, edit = starts[place // len(singles)], singles[place % len(singles)]
            if edit not in start:
                yield tuple(sorted([*start, edit]))

    def _untried_parts(self) -> list[Combination]:
        """The first flip less each of its edits, where that hasn't been tried."""
        edits = self.flips[0]
        return [part for part in combinations(edits, len(edits) - 1) if part and part not in self._seen]
