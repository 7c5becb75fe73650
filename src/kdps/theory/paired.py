"""Statistics for two models that answered the same prompts."""

import math
from collections.abc import Sequence


def mcnemar(fixed: int, broken: int) -> float:
    """The exact two-sided p-value for equal accuracy: the chance of so uneven a split, were each a coin's toss."""
    tosses = fixed + broken
    ways = tail = 1
    for heads in range(min(fixed, broken)):
        ways = ways * (tosses - heads) // (heads + 1)
        tail += ways
    return min(1.0, float(2 * tail / 2**tosses))


def pooled_error(sums: Sequence[float], counts: Sequence[int]) -> float | None:
    """The standard error of sum(sums) / sum(counts), if only the prompts are independent and not their tokens."""
    prompts = len(sums)
    if prompts < 2:
        return None
    mean = sum(sums) / sum(counts)
    squares = sum((total - mean * count) ** 2 for total, count in zip(sums, counts, strict=True))
    return math.sqrt(squares * prompts / (prompts - 1)) / sum(counts)
