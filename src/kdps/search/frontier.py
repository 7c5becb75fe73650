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
    parent: Ints
    token: Ints
    length: Ints
    draws: Ints

    @staticmethod
    def of(score: Floats, parent: Ints, token: Ints, length: Ints) -> "Branches":
        """Branches without draws."""
        return Branches(score, parent, token, length, np.zeros(len(score), dtype=np.int64))

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, which: Ints) -> "Branches":
        return Branches(
            self.score[which], self.parent[which], self.token[which], self.length[which], self.draws[which]
        )

    def where(self, kept: NDArray[np.bool_]) -> "Branches":
        (which,) = kept.nonzero()
        return self if len(which) == len(kept) else self[which]

    def __add__(self, other: "Branches") -> "Branches":
        if not len(other):
            return self
        return Branches(
            np.concatenate([self.score, other.score]),
            np.concatenate([self.parent, other.parent]),
            np.concatenate([self.token, other.token]),
            np.concatenate([self.length, other.length]),
            np.concatenate([self.draws, other.draws]),
        )


def highest(values: Floats, count: int) -> Ints:
    """The positions of the `count` highest values, in no particular order."""
    if count >= len(values):
        return np.arange(len(values))
    return (-values).argpartition(count)[:count]
