"""What the boundary searches ask of a model."""

from collections.abc import Sequence
from typing import Protocol, TypeAlias

from kdps.models.prefixes import Tokens
from kdps.store.records import RaceResult

Weights: TypeAlias = tuple[float, ...]
Point: TypeAlias = str | Weights
"""A real prompt, or the weights of the anchors."""


class Probe(Protocol):
    """Measures the points that a search chooses."""

    tolerance: float
    # If answers are ranked by total probability, and not by best response: those intervals' width.
    odds_width: float | None

    def measure(self, points: Sequence[Point]) -> list[RaceResult]: ...

    def leads(self, contests: Sequence[tuple[Weights, Tokens, Tokens]]) -> list[float]:
        """At each point, the log-probability of the first response minus that of the second."""
