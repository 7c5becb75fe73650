"""How many nodes each token of the replies gets."""

import math

import numpy as np

# Where the budget allows, a route with a chance of 1 in 1,000 gets about 8 particles by weight alone. That many
# independent hits are within a factor of 3 of their mean in 98% of runs.
OPENING = 5
OPENING_WIDTH = 9000
# The rest of a reply keeps this width for that many tokens, and then ever less, down to that share of it.
LATER_WIDTH = 300
EARLY = 16
LEAST_SHARE = 1 / 16
USUAL_BUDGET = 100_000  # A larger one widens everything.


class Widths:
    """For replies of up to `max_length` tokens. Too small a budget is taken from the opening first."""

    def __init__(self, max_length: int, budget: int) -> None:
        lengths = np.arange(1, max_length + 1)
        self._shape = np.clip(EARLY / lengths, LEAST_SHARE, 1)
        opening = OPENING_WIDTH * np.minimum(OPENING / lengths, 1) ** 2
        self._wanted = np.maximum(opening, LATER_WIDTH * self._shape) * max(budget / USUAL_BUDGET, 1)
        self._last = min(float(self._wanted[-1]), budget / 2)

    def at(self, length: int, left: int) -> float:
        """The width for prefixes of this length, with that many nodes `left`. Whole replies need none."""
        shape = self._shape[length - 1 : -1]
        wanted = self._wanted[length - 1 : -1]
        if not len(wanted):
            return self._last
        # The cost of capping all widths at each level times their shape. The levels fall with the length.
        levels = wanted / shape
        costs = levels * shape.cumsum() + wanted.sum() - wanted.cumsum()
        spendable = left - 3 * math.sqrt(left)  # The number of particles is random.
        level = np.interp(spendable, np.append(0, costs[::-1]), np.append(0, levels[::-1]))
        return max(float(level * shape[0]), 1.0)
