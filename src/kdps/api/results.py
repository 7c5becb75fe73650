"""The dicts that `boundary`, `compare`, `diff` and `converge` return."""

from matplotlib.figure import Figure

from kdps.analysis.boundary.outcome import BoundarySummary
from kdps.analysis.comparison.outcome import PromptRow
from kdps.analysis.comparison.summary import ComparisonSummary
from kdps.analysis.convergence import Tables
from kdps.analysis.diff.summary import DiffRow, DiffSummary


class BoundaryResult(BoundarySummary):
    figure: Figure


class ComparisonResult(ComparisonSummary):
    prompts: list[PromptRow]
    figures: dict[str, Figure]  # Empty without `out`.


class DiffFindings(DiffSummary):
    prompts: list[DiffRow]
    figures: dict[str, Figure]  # Empty without `out`, or with one rival.


class ConvergenceResult(Tables):
    recommended_k: int | None  # None if no K suffices.
    verdict: str
    failed: int
    figures: dict[str, Figure]
