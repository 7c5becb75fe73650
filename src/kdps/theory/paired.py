"""Statistics for two models that answered the same prompts."""

import math
from collections.abc import Sequence


def mcnemar(fixed: int, broken: int) -> float:
    """McNemar's exact two-sided p-value for equal accuracy: a binomial test of the changes."""
    tosses = fixed + broken
    ways = tail = 1
    for heads in range(min(fixed, broken)):
        ways = ways * (tosses - heads) // (heads + 1)
        tail += ways
    return min(1.0, float(2 * tail / 2**tosses))


def pooled_error(sums: Sequence[float], counts: Sequence[int]) -> float | None:
    """The standard error of sum(sums) / sum(counts), with tokens clustered by prompt."""
    prompts = len(sums)
    if prompts < 2:
        return None
    mean = sum(sums) / sum(counts)
    squares = sum((total - mean * count) ** 2 for total, count in zip(sums, counts, strict=True))
    return math.sqrt(squares * prompts / (prompts - 1)) / sum(counts)
