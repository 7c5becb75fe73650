"""The numbers of a comparison, as `kdps compare --json` prints them. docs/compare.md defines each entry."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from kdps.analysis.evidence import lack_of_answers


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
    unanswered: int  # Of the undecided.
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
    return None if max_changed is None else not any(objection(each, max_changed) for each in comparisons)


def objection(counts: Counts, max_changed: float) -> str | None:
    """Why the run fails the gate, if it does."""
    if (share := counts["gate_share"]) > max_changed:
        kinds = {
            "changed": counts["changed"],
            "undecided": counts["undecided"] - counts["unanswered"],
            "failed": counts["failed"],
            "unpaired": counts["unpaired"],
        }
        listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
        excess = f"{100 * (share - max_changed):.3g} points over --max-changed {max_changed:g}"
        return f"{share:.1%} of the prompts are not unchanged ({listed}), {excess}"
    if not counts["paired"]:
        return "no prompt was measured in both runs"
    return lack_of_answers(counts["unanswered"], counts["paired"])
