"""A run of `kdps measure`, in words and in the page."""

import math
import statistics
from collections.abc import Iterable, Iterator

from kdps.escaping import quoted
from kdps.grading.choices import Choice
from kdps.grading.rows import row_targets
from kdps.options.groups import Thresholds
from kdps.questions.measure.choices import ChoicesResult
from kdps.questions.measure.error_bounds import local_advice
from kdps.questions.measure.options import MeasureOptions
from kdps.questions.measure.responses import KeyShare, Responses, ResponsesResult
from kdps.report.blocks import Detail, Field, Sentence
from kdps.report.numbers import percent
from kdps.report.plane.scores import Score, Scores, closed_over
from kdps.report.race import LOW_MASS, LOW_MASS_HINT, RaceView
from kdps.report.view import Hint
from kdps.store.records import Prompt

SHARES_SHOWN = 4


class ChoicesView(RaceView[ChoicesResult]):
    def findings(self, results: Iterable[ChoicesResult], thresholds: Thresholds) -> Iterator[Sentence]:
        masses = [result.choice_mass for result in results if result.choice_mass is not None]
        if masses:
            yield Sentence(
                f"The choices hold {percent(statistics.median(masses))} of the probability (median)."
            )

    def hints(self, result: ChoicesResult) -> Iterator[Hint]:
        if result.choice_mass is not None and result.choice_mass < LOW_MASS:
            yield LOW_MASS_HINT

    def scores(self, result: ChoicesResult, prompt: Prompt) -> Scores | None:
        # A rule may take several choices for one answer.
        if self.settings.rule or result.choice_logprobs is None:
            return self._scores_of_the_race(result)
        choices, right, _, _ = row_targets(self.settings, self.manifest.labels, prompt)
        listed: dict[Choice, Score] = {}
        for at, (choice, logprob) in enumerate(zip(choices, result.choice_logprobs, strict=True)):
            twin = Choice(choice.text.strip(), context=choice.context)
            if twin not in listed or at in right:
                listed[twin] = Score.exact(twin.text, logprob, is_right=at in right)
        return Scores(list(listed.values()), is_closed=True)


class ResponsesView(RaceView[ResponsesResult]):
    settings: MeasureOptions
    question: Responses
    cut_off_remedy = (
        "Give --choices, or --stop and more --max-new-tokens. For long answers, use `kdps trace`."
    )

    def findings(self, results: Iterable[ResponsesResult], thresholds: Thresholds) -> Iterator[Sentence]:
        if self.settings.eta is not None:
            bounds = (self.question.derived(result, thresholds) for result in results)
            needed = [each["k_needed"] for each in bounds if "k_needed" in each]
            if needed:
                yield Sentence(local_advice(needed, self.settings.eta, thresholds.delta))

    def details(self, result: ResponsesResult) -> Iterator[Detail]:
        yield from super().details(result)
        if result.key_shares:
            yield Field("draws", ", ".join(map(_share_text, result.key_shares[:SHARES_SHOWN])))

    def hints(self, result: ResponsesResult) -> Iterator[Hint]:
        if_cut = (
            "so the gap compares openings. Raise --max-new-tokens and end answers with --stop, or give --choices. "
            "For whole answers use `kdps answers`, and for long ones `kdps trace`."
        )
        yield from self._ending_hints(result, result.best, result.best_tokens, if_cut)
        yield from super().hints(result)
        if self.settings.method == "sample" and (result.status == "bounded" or result.margin_proven is False):
            if result.gap is None:
                yield Hint("no second response was drawn. Raise -k, --top-p or --temperature.")
            yield Hint(
                "the gap is an estimate that an undrawn response could change. --method exact can prove it."
            )

    def scores(self, result: ResponsesResult, prompt: Prompt) -> Scores | None:
        scores = self._scores_of_the_race(result)
        if result.ranking:
            listed = [
                Score.exact(each["answer"], each["logprob"], is_right=each["right"])
                for each in result.ranking
            ]
            scores = Scores(listed, -math.inf if result.unranked is None else result.unranked)
        if scores and self.manifest.labels and not self.settings.rule:
            return closed_over(self.manifest.labels, scores)
        return scores and scores._replace(has_best_right=bool(result.margin_proven))

    def _method(self) -> str:
        settings = self.settings
        return (
            "exact search" if settings.method == "exact" else f"K = {settings.k:,}, top-p {settings.top_p:g}"
        )


def _share_text(each: KeyShare) -> str:
    interval = f"{percent(each['low'])} to {percent(each['high'])}"
    return f"{quoted(each['key'])} {percent(each['share'])} ({interval})"
