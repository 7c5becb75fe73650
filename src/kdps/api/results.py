"""The dicts that `boundary`, `compare` and `converge` return."""

from matplotlib.figure import Figure

from kdps.paper.boundary.outcome import BoundarySummary
from kdps.paper.compare.findings import ComparisonSummary
from kdps.paper.compare.outcome import PromptRow
from kdps.paper.converge.outcome import Tables


class BoundaryResult(BoundarySummary):
    figure: Figure


class ComparisonResult(ComparisonSummary):
    prompts: list[PromptRow]
    figures: dict[str, Figure]  # Empty without `out`.


class ConvergenceResult(Tables):
    recommended_k: int | None  # None if no K suffices.
    verdict: str
    failed: int
    figures: dict[str, Figure]
