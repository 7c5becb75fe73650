"""The numbers of a comparison, as `kdps compare --json` prints them. docs/compare.md defines each entry."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict


class Change(TypedDict):
    """A number in two runs, with the 95% interval of its change."""

    before: float
    after: float
    change: float
    low: float
    high: float
    shuffled_before: NotRequired[float]
    shuffled_after: NotRequired[float]


class Share(TypedDict):
    value: float
    low: float
    high: float


class Counts(TypedDict):
    paired: int
    changed: int
    unchanged: int
    undecided: int
    failed: int
    unpaired: int
    gate_share: float


class Measures(TypedDict):
    with_gaps: int
    unproven_gaps: int
    measures: dict[str, Change | None]


class Numbers(Counts, Measures):
    """The counts and measures of all prompts, or of one group of them."""

    changed_share: Share | None


class RunComparison(Numbers):
    """One later run against the first."""

    run: str
    model: str
    warnings: list[str]
    groups: dict[str, Numbers]


class ComparisonSummary(Counts):
    """Every later run against the first. The counts are those of the last."""

    first: str
    model: str
    epsilon: float
    by: str | None
    comparisons: list[RunComparison]
    passed: bool | None  # None without a limit.


def passes_gate(comparisons: Sequence[RunComparison], max_changed: float | None) -> bool | None:
    """Whether every run has paired prompts, of which at most that share is not proven unchanged."""
    if max_changed is None:
        return None
    return all(each["paired"] and each["gate_share"] <= max_changed for each in comparisons)
