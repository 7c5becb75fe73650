"""An estimate that stays unbiased although the draws decide how many there are.

The mean of draws that stop on what they show is biased. So the draws alternate between two folds,
and each fold says how many draws of the other one count.
"""

import math
from collections.abc import Callable, Sequence

from kdps.grading.reading import Graded

GROWTH = 4  # The most by which a fold grows before it is asked again.


class CrossFitting:
    """`wanted` says how many draws it takes in all, to judge by some. There are at least the `fixed` number."""

    def __init__(self, fixed: int, wanted: Callable[[Sequence[Graded]], float]) -> None:
        self._wanted = wanted
        self._counted = [math.ceil(fixed / 2), fixed // 2]  # Of each fold, as the other has said so far.
        self._weights = [count / fixed for count in self._counted]
        self._seen = self._counted[::-1]  # How many of its own draws the other fold judges by.

    def total(self, draws: Sequence[Graded]) -> int:
        """How many draws are needed, as far as these tell."""
        for fold in 0, 1:
            others = draws[1 - fold :: 2]
            while self._seen[fold] <= len(others):
                wanted = math.ceil(self._wanted(others[: self._seen[fold]]) * self._weights[fold] - 1e-9)
                if wanted <= self._counted[fold]:
                    break
                self._counted[fold] = min(wanted, GROWTH * self._counted[fold])
                self._seen[fold] = max(self._seen[fold], self._counted[fold] - (fold == 0))
        even = max(self._counted[0], self._seen[1])
        odd = max(self._counted[1], self._seen[0])
        return max(2 * even - 1, 2 * odd)

    def shares(self, draws: Sequence[Graded]) -> list[float]:
        """Each draw's share in the estimate. If the budget has left fewer than are needed, all count equally."""
        if self.total(draws) > len(draws):
            return [1 / len(draws) for _ in draws]
        shares = [0.0] * len(draws)
        for fold, count in enumerate(self._counted):
            shares[fold : 2 * count : 2] = [self._weights[fold] / count] * count
        return shares
