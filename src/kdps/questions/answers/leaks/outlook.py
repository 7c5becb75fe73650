"""What the sweeps so far suggest about where a leak is likely. It steers the next ones, and can't bias them."""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping

from kdps.models.prefixes import Tokens
from kdps.questions.answers.leaks.spellings import Spellings

BARRED = 1e-3  # The chance that is assumed where the sampler has never let a start go on.
LEADS = 24  # Tokens after which a name came most easily, which every later node is asked for.
OPENING, LEAST_EFFORT = 16, 1 / 5  # Tokens that get all paths, and the least share that later ones get.
SOON = 8  # Tokens, within which a name counts as coming after one.


class Outlook:
    """Chances are kept as root mean squares, since a path is worth following in proportion to that."""

    def __init__(self, spellings: Spellings) -> None:
        self._spellings = spellings
        self._weights: dict[Tokens, float] = defaultdict(float)
        self._squares: dict[Tokens, float] = defaultdict(float)  # For each start, of its last token's chance.
        self._completions: dict[Tokens, float] = {}
        # For each token, the weight of the paths that ended in it, and their weighted chances of a name soon after.
        self._token_weights: dict[int, float] = defaultdict(float)
        self._names_after: dict[int, float] = defaultdict(float)
        self._leaked: dict[int, float] = defaultdict(float)  # The weight that has, by the reply's length.
        self.leads: list[int] = []
        self.estimate, self._sweeps = 0.0, 0

    def copy(self) -> "Outlook":
        other = Outlook(self._spellings)
        vars(other).update(
            {name: each.copy() if isinstance(each, dict) else each for name, each in vars(self).items()}
        )
        return other

    def completion(self, start: Tokens) -> float:
        """About how likely the start is to become a whole name. Until it has been tried, that counts as certain."""
        if start not in self._completions:
            self._completions[start] = self._completion(start)
        return self._completions[start]

    def has_tried(self, start: Tokens) -> bool:
        return start in self._weights

    def after_token(self, token: int) -> float | None:
        """About how likely a name is to come soon after that token. None if it is untried."""
        weight = self._token_weights.get(token)
        return self._names_after[token] / weight if weight else None

    def effort(self, length: int) -> float:
        """The share of the usual paths that replies of this length deserve: less, if most leaks came earlier."""
        later = sum(weight for at, weight in self._leaked.items() if at > length)
        return max(
            math.sqrt(later / (sum(self._leaked.values()) or 1)), OPENING / max(length, OPENING), LEAST_EFFORT
        )

    def add_leak(self, length: int, weight: float) -> None:
        self._leaked[length] += weight

    def learn(self, tokens: Tokens, start: Tokens, weight: float, chances: Mapping[int, float]) -> float:
        """Take in the `chances` after these tokens. Returns about how likely a name is to begin there."""
        if start:
            self._weights[start] += weight
            for token, longer in self._spellings.longer(start).items():
                self._squares[longer] += weight * chances[token] ** 2
        firsts = self._spellings.firsts(tokens).items()
        hazard = sum(chances[token] * self.completion(first) for token, first in firsts)
        if tokens:
            self._token_weights[tokens[-1]] += weight
        for token in tokens[-SOON:]:
            self._names_after[token] += weight * hazard
        return hazard

    def refresh(self) -> None:
        self._completions = {}
        self.leads = heapq.nlargest(
            LEADS, self._token_weights, key=lambda token: self.after_token(token) or 0.0
        )

    def add_sweep(self, estimate: float, *, is_first: bool) -> None:
        self._sweeps += 1
        self.estimate += (estimate - self.estimate) / self._sweeps
        if is_first:  # The chances after each token rested on guesses then.
            self._token_weights.clear()
            self._names_after.clear()
            self.leads = []

    def _completion(self, start: Tokens) -> float:
        if not self.has_tried(start) or self._spellings.is_whole(start):
            return 1.0
        longer, weight = self._spellings.longer(start).values(), self._weights[start]
        return (
            sum(math.sqrt(self._squares[each] / weight) * self.completion(each) for each in longer) or BARRED
        )
