"""Prefixes that are scored but not yet expanded, as parallel arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class Branches:
    """Scored prefixes, each an expanded node, `parent`, and one more `token`."""

    score: Floats
    parent: Ints
    token: Ints
    length: Ints

    @staticmethod
    def none() -> "Branches":
        nothing = np.empty(0, dtype=np.int64)
        return Branches(np.empty(0), nothing, nothing, nothing)

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, which: Ints | NDArray[np.bool_]) -> "Branches":
        return Branches(self.score[which], self.parent[which], self.token[which], self.length[which])

    def __add__(self, other: "Branches") -> "Branches":
        return Branches(
            np.concatenate([self.score, other.score]),
            np.concatenate([self.parent, other.parent]),
            np.concatenate([self.token, other.token]),
            np.concatenate([self.length, other.length]),
        )


def highest(values: Floats, count: int) -> Ints:
    """The positions of the `count` highest values, in no particular order."""
    if count >= len(values):
        return np.arange(len(values))
    return np.argpartition(-values, count)[:count]
