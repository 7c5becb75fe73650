"""The numbers that `kdps compare --json` prints. docs/paper/compare.md defines them."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from kdps.report.comparing import excess_over, lack_of_answers
from kdps.report.numbers import percent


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
    gate_share: float  # Of the prompts, those that count against the run at the gate.


class Measures(TypedDict):
    with_gaps: int  # The prompts that have a gap in every run, which the measures cover.
    unproven_gaps: int  # They enter with their estimates.
    measures: dict[str, Change | None]


class Numbers(Counts, Measures):
    """The counts and measures of all prompts, or of one group of them."""

    changed_share: Share | None


class RunComparison(Numbers):
    """One later run against the first."""

    run: str
    model: str
    warnings: list[str]
    hints: list[str]  # Those that `kdps show` gives for either run.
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
    if max_changed is None:
        return None
    return not any(objection(each, max_changed) for each in comparisons)


def objection(counts: Counts, max_changed: float) -> str | None:
    """Why the run fails the gate, if it does."""
    kinds = {
        "changed": counts["changed"],
        "undecided": counts["undecided"] - counts["unanswered"],
        "failed": counts["failed"],
        "unpaired": counts["unpaired"],
    }
    against = sum(kinds.values())
    share = counts["gate_share"]
    excess = against and excess_over("--max-changed", max_changed, against, round(against / share))
    if excess:
        listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
        return f"{percent(share)} of the prompts are not unchanged ({listed}), {excess}"
    if not counts["paired"]:
        return "no prompt was measured in both runs"
    return lack_of_answers(counts["unanswered"], counts["paired"])
