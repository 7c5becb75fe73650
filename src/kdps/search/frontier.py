"""Prefixes that are scored but not yet expanded, as parallel arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Floats, Ints

ITSELF = -1
"""In place of a token, this makes a branch stand for its `parent` node itself."""


@dataclass(slots=True)
class Branches:
    """Scored prefixes, each an expanded node, `parent`, and one more `token`.

    `draws` is for the sampled search: where in its order of draws those of the branch begin.
    """

    score: Floats
    _columns: NDArray[np.int32]  # [branches, 4], since whole rows are the fastest to move.

    @staticmethod
    def of(
        score: Floats, parent: Ints, token: Ints | int, length: Ints | int, draws: Ints | int = 0
    ) -> "Branches":
        columns = np.empty((len(score), 4), dtype=np.int32)
        columns[:, 0] = parent
        columns[:, 1] = token
        columns[:, 2] = length
        columns[:, 3] = draws
        return Branches(score, columns)

    @property
    def parent(self) -> Ints:
        return self._columns[:, 0].astype(np.int64)

    @property
    def token(self) -> Ints:
        return self._columns[:, 1].astype(np.int64)

    @property
    def length(self) -> Ints:
        return self._columns[:, 2].astype(np.int64)

    @property
    def draws(self) -> Ints:
        return self._columns[:, 3].astype(np.int64)

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, which: Ints) -> "Branches":
        return Branches(self.score.take(which), self._columns.take(which, axis=0))

    def __add__(self, other: "Branches") -> "Branches":
        if not len(other):
            return self
        score = np.concatenate([self.score, other.score])
        return Branches(score, np.concatenate([self._columns, other._columns]))

    def where(self, kept: NDArray[np.bool_]) -> "Branches":
        return self if kept.all() else self[kept.nonzero()[0]]

    def at(self, place: int) -> tuple[int, int, int]:
        """One branch's parent, token and draws."""
        parent, token, _, draws = self._columns[place].tolist()
        return parent, token, draws


def highest(values: Floats, count: int) -> Ints:
    """The positions of the `count` highest values, in no particular order."""
    if count >= len(values):
        return np.arange(len(values))
    return (-values).argpartition(count)[:count]
