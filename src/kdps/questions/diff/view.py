"""The runs inside a diff, as `kdps show` prints them. The diff as a whole has its own report."""

from collections import Counter
from collections.abc import Iterable, Iterator

from kdps.options.groups import Thresholds
from kdps.questions.diff.old_steps import StepResult
from kdps.questions.diff.options import GreedyRun
from kdps.questions.diff.result import DiffResult
from kdps.report.blocks import Sentence
from kdps.report.view import View


class GreedyView(View[DiffResult]):
    settings: GreedyRun

    def priority(self, result: DiffResult) -> None:
        return None

    def standing(self, result: DiffResult) -> str:
        return "compared"

    def findings(self, results: Iterable[DiffResult], thresholds: Thresholds) -> Iterator[Sentence]:
        verdicts = Counter(result.verdict for result in results).most_common()
        against = "itself" if self.settings.role == "first" else "the first model"
        yield Sentence(
            f"Against {against}: {', '.join(f'{count:,} {verdict}' for verdict, count in verdicts)}."
        )

    def _method(self) -> str:
        return "greedy"


class StepView(View[StepResult]):
    def priority(self, result: StepResult) -> None:
        return None

    def standing(self, result: StepResult) -> str:
        return "measured"

    def _method(self) -> str:
        return "one step towards a change in accuracy"
