"""An estimate that stays unbiased although the draws decide how many there are.

The mean of draws that stop on what they show is biased. So the draws alternate between two halves, and each half
says how many draws of the other one count.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kdps.questions.answers.search.drawing import Draw
from kdps.questions.answers.search.tally import Answer

GROWTH = 4  # The most by which a half grows before it is asked again.


class Shares(NamedTuple):
    """The share of each answer, and of `unfinished` draws. They are as exact as a plain mean of that many `draws`.

    Where draws split, the variance of a "yes" is only that `spread` times a count's.
    """

    answers: dict[Answer, float]
    unfinished: float = 0.0
    draws: float = 0.0
    spread: float = 1.0


class Halves:
    """`wanted` says how many draws it takes in all, to judge by some. There are at least the `fixed` number."""

    def __init__(self, fixed: int, wanted: Callable[[Sequence[Draw]], float]) -> None:
        self._wanted = wanted
        self._weights = (math.ceil(fixed / 2) / fixed, fixed // 2 / fixed)
        self._counted = [math.ceil(fixed / 2), fixed // 2]  # Of each half, as the other has said so far.
        self._seen = self._counted[::-1]  # How many of its own draws the other half judges by.

    def total(self, draws: Sequence[Draw]) -> int:
        """How many draws are needed, as far as these tell."""
        for half in 0, 1:
            others = draws[1 - half :: 2]
            while self._seen[half] <= len(others):
                wanted = math.ceil(self._wanted(others[: self._seen[half]]) * self._weights[half] - 1e-9)
                if wanted <= self._counted[half]:
                    break
                self._counted[half] = min(wanted, GROWTH * self._counted[half])
                self._seen[half] = max(self._seen[half], self._counted[half] - (half == 0))
        even, odd = max(self._counted[0], self._seen[1]), max(self._counted[1], self._seen[0])
        return max(2 * even - 1, 2 * odd)

    def shares(self, draws: Sequence[Draw]) -> Shares:
        """The estimate. If the budget has left fewer draws than are needed, it is the plain mean."""
        parts = [(1.0, draws)]
        if self.total(draws) <= len(draws):
            parts = [(self._weights[half], draws[half::2][: self._counted[half]]) for half in (0, 1)]
        answers: dict[Answer, float] = defaultdict(float)
        unfinished = squares = yes_squares = 0.0
        for weight, draw in ((weight / len(part), draw) for weight, part in parts for draw in part):
            for branch in draw:
                answers[branch.closed.answer] += weight * branch.weight
                unfinished += weight * branch.weight * branch.closed.is_unfinished
            yes_squares += (
                weight * sum(branch.weight for branch in draw if branch.closed.answer == "yes") ** 2
            )
            squares += weight**2
        yes = answers.get("yes", 0.0)
        has_split = any(len(draw) > 1 for draw in draws) and 1e-9 < yes < 1 - 1e-9 and not unfinished
        spread = max(yes_squares - yes**2, 0.0) / (yes * (1 - yes)) if has_split else 1.0
        return Shares(dict(answers), unfinished, 1 / squares if squares else 0.0, spread)
