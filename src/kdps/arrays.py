"""The two kinds of NumPy array that most of kdps uses, and lists of uneven length in one array."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]


def spans(starts: Ints, counts: Ints) -> Ints:
    """`counts[i]` consecutive numbers from `starts[i]` on, for each i in turn."""
    ends = counts.cumsum()
    offsets: Ints = (starts - ends + counts).repeat(counts)
    return offsets + np.arange(len(offsets))


def owners(counts: Ints) -> Ints:
    """The list that each item belongs to, where lists of these lengths are joined."""
    return np.arange(len(counts)).repeat(counts)
