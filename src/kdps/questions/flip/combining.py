"""Searches for the fewest edits that flip an answer. Here an edit is just an index.

Every single edit is tried first. Each changes the present answer's margin over each other answer,
and those changes are roughly additive. So combinations are tried in the order of their predicted
smallest margin.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import Generic, Protocol, TypeAlias, TypeVar

import numpy as np

from kdps.arrays import Floats
from kdps.search.tasks import Stages

SINGLES_AT_ONCE = 64
COMBINATIONS_AT_ONCE = 16  # The search ends after a round with a flip.
MOST_EXTENDED = 2000  # Only this many combinations of a size, the closest to a flip, are extended.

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

    `attempt` gives the trials of some combinations, and may skip those not worth one. `own` are the
    leads without an edit.
    """

    def __init__(
        self,
        count: int,
        own: Floats,
        attempt: Callable[[Sequence[Combination]], Stages[Mapping[Combination, T]]],
        *,
        max_edits: int,
        max_tries: int,
    ) -> None:
        self.tried: dict[Combination, T] = {}
        self.ran_out = False  # Whether the tries ran out with combinations left.
        self._count = count
        self._own = own
        self._attempt = attempt
        self._max_edits = max_edits
        self._max_tries = max_tries
        self._seen: set[Combination] = set()

    @property
    def flips(self) -> list[Combination]:
        """The combinations that flip the answer with the fewest edits."""
        found = [edits for edits, trial in self.tried.items() if trial.flips]
        return [edits for edits in found if len(edits) == min(map(len, found))]

    def run(self) -> Stages[None]:
        each_alone = ((edit,) for edit in range(self._count))
        yield from self._try(each_alone, self._max_tries, is_thorough=True)
        singles = len(self.tried)
        for size in range(2, min(self._max_edits, singles) + 1):
            if self.flips:
                break
            left = self._max_tries - len(self.tried)
            if size < self._max_edits and math.comb(singles, size) > left:
                left = math.ceil(left * 2 / 3)
            spare = size if size > 2 else 0  # Tries that are kept for the subsets of a flip.
            yield from self._try(self._extended(size), len(self.tried) + left - spare)
        while self.flips and (parts := self._untried_parts()) and len(self.tried) < self._max_tries:
            yield from self._try(parts, self._max_tries)

    def _try(self, wanted: Iterable[Combination], limit: int, *, is_thorough: bool = False) -> Stages[None]:
        """Try them in order until `limit` are tried in all or, unless `is_thorough`, one flips."""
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
        """Add an edit to each tried combination of `size` − 1, the likeliest to flip first."""
        singles = [edits[0] for edits in self.tried if len(edits) == 1]
        # [singles, contenders]
        moves = np.array([self.tried[edit,].leads - self._own for edit in singles])
        smaller = (edits for edits in self.tried if len(edits) == size - 1)
        starts = sorted(smaller, key=lambda edits: self.tried[edits].leads.min())[:MOST_EXTENDED]
        expected = np.array([(self.tried[edits].leads + moves).min(axis=1) for edits in starts])
        for place in np.argsort(expected, axis=None, kind="stable"):
            start = starts[place // len(singles)]
            edit = singles[place % len(singles)]
            if edit not in start:
                yield tuple(sorted([*start, edit]))

    def _untried_parts(self) -> list[Combination]:
        """The untried subsets of the first flip that have one edit fewer."""
        edits = self.flips[0]
        parts = combinations(edits, len(edits) - 1)
        return [part for part in parts if part and part not in self._seen]
