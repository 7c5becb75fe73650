"""The two kinds of NumPy array that most of kdps uses, and helpers for ragged arrays."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]


def spans(starts: Ints, counts: Ints) -> Ints:
    """Concatenate `range(start, start + count)` for each start and count."""
    ends = counts.cumsum()
    offsets: Ints = (starts - ends + counts).repeat(counts)
    return offsets + np.arange(len(offsets))


def owners(counts: Ints) -> Ints:
    """For lists of these lengths, concatenated, the index of the list that each item is from."""
    return np.arange(len(counts)).repeat(counts)
