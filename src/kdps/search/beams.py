"""When best-first search switches to beam search, which reaches whole responses early.

A beam takes the best branches of one length, then of the next, until none is left. The first has
width 1, and its number of steps is the depth. Each further one is four times as wide, and starts
once the search has spent its width times the depth in nodes, which is about what it will cost. The
budget plays no part in this.
"""

import math

from kdps.arrays import Ints
from kdps.search.frontier import Branches, highest

WIDENING = 4


class Beams:
    """The beams of one search, up to the `widest`."""

    def __init__(self, widest: float) -> None:
        self._widest = widest
        self._width = 1  # Of the beam under way, or else of the next.
        self._length = -1  # Of the branches that it took last.
        self._depth = 1

    @property
    def next_start(self) -> float:
        """The number of expanded nodes at which the next beam starts."""
        return self._start_of(self._width)

    def choose(self, frontier: Branches, nodes: int) -> Ints | None:
        """The frontier's indices for a beam's next step, or None if no beam is due at `nodes`."""
        while nodes >= self.next_start:
            lengths = frontier.length
            for length in range(max(self._length + 1, lengths.min()), lengths.max() + 1):
                level: Ints = (lengths == length).nonzero()[0]
                if len(level):
                    self._length = length
                    if self._width == 1:
                        self._depth += 1
                    return level[highest(frontier.score[level], self._width)]
            self._width *= WIDENING
            self._length = -1
        return None

    def most_of_a_length(self, budget: int) -> int:
        """The most branches of one length that beams can still take within a budget of nodes."""
        width = self._width
        total = 0
        while self._start_of(width) < budget:
            total += width
            width *= WIDENING
        return total

    def _start_of(self, width: int) -> float:
        if width > self._widest:
            return math.inf
        return 0 if width == 1 else width * self._depth
