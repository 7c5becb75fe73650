"""The token-level potential along one response, for answers too long to have a likely wording."""

import math
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypedDict

from kdps.cells import lookup
from kdps.errors import KdpsError, PromptError
from kdps.escaping import quoted
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.options.groups import Thresholds
from kdps.questions.trace.options import TraceOptions
from kdps.questions.trace.page import TracePage
from kdps.questions.trace.result import TraceResult
from kdps.questions.trace.summary import (
    AROUND,
    STYLES,
    change_of_answer,
    coloured,
    judged_answer,
    marked_position,
)
from kdps.questions.trace.tracing import Tracer, probed
from kdps.runner.question import USUAL_REPLY, Finding, Hint, Plan, Question, Row, Span, Spelling
from kdps.search.contest import Contest
from kdps.search.tasks import Stages
from kdps.store.manifest import Manifest
from kdps.store.records import Prompt, Result


class LevelColumn(TypedDict):
    level: str


class Trace(Question[TraceResult]):
    """At which token is one response closest to going another way?"""

    result_type = TraceResult
    settings: TraceOptions
    page = TracePage
    length_option = "--window"
    winner = "response's answer"

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        if manifest.labels is not None:
            raise KdpsError("A classifier gives no text to trace. Use `kdps measure`.")

    def plan(self, engine: Engine, contest: Contest, prompt: Prompt) -> Plan:
        settings, before, given = self.settings, None, None
        length = contest.max_length
        if settings.response is not None:
            text = lookup(prompt.columns, settings.response)
            if not isinstance(text, str) or not text:
                raise PromptError(f"The column {settings.response!r} holds no text to follow. Fill it in.")
            before, (given,) = engine.tokenization.place(prompt, [text])
            length = max(len(given), length if settings.rule else 0)
        _, _, targets, rule = self.row_answers(engine, prompt)

        def stages(opened: OpenPrompt) -> Stages[Result]:
            tracer = Tracer(engine, settings, contest, opened)
            result = yield from tracer.stages(given)
            if rule and result.response_tokens:
                result = yield from probed(
                    engine, contest.up_to(length), rule, opened, result, tracer.contenders, settings.probe
                )
                result = replace(
                    result, correct=result.answer in rule.right_answers(targets) if targets else None
                )
            return result

        longest, branches = length + settings.window - 1, settings.probe if rule else 0
        spelled = [Spelling("response", given)] if given else []
        return Plan(stages, longest, min(longest, USUAL_REPLY) * (2 + branches) // 2, before, spelled)

    def columns(self) -> list[str]:
        names = ["budget", "level", "response", "response_tokens", "position", "trace"]
        if self.settings.rule:
            names += (
                "answer",
                "answer_gap",
                "answer_position",
                "rival_answer",
                "rival_response",
                "rival_cut_off",
            )
            names.append("probed")
        return names if self.settings.target is None else [*names, "correct"]

    def findings(self, results: Iterable[TraceResult], thresholds: Thresholds) -> Iterator[Finding]:
        gaps = [result.answer_gap for result in results if result.probed]
        if gaps:
            found = [gap for gap in gaps if gap is not None]
            median = f", at a median gap of {statistics.median(found):.3f} nats" if found else ""
            yield Finding(
                f"Another token among the {self.settings.probe} closest changes the answer for {len(found):,} of "
                f"{len(gaps):,}{median}.",
                lambda result: result.answer_gap is not None,
            )

    def derived(self, result: TraceResult, thresholds: Thresholds) -> LevelColumn:
        return {"level": "token"}

    def deciding_gap(self, result: TraceResult) -> float | None:
        return result.answer_gap if result.probed else result.gap

    def priority(self, result: TraceResult) -> tuple[float, ...] | None:
        """Those whose answer no token was found to change come last."""
        return super().priority(result) or (None if result.gap is None else (math.inf, result.gap))

    def legend(self) -> list[Span]:
        colours = ((f"under {gap:g}  ", style) for gap, style in STYLES.items())
        return [
            ("Tokens by gap: ", ""),
            *colours,
            ("⟦deciding⟧" if self.settings.follows_answer else "⟦weakest⟧", ""),
        ]

    def rows(self, result: TraceResult) -> Iterator[Row]:
        if result.trace:
            yield Row("response", list(coloured(result.trace, marked_position(result))))
        if result.trace and result.position is not None and not result.probed:
            yield Row("weakest", f"token {result.position + 1:,} of {len(result.trace):,}")
            yield from (row for row in super().rows(result) if row.name != "target")
        if result.probed is not None:
            yield Row("answer", judged_answer(result, self.settings.rule))
            yield Row("changes", change_of_answer(result, self.settings.rule))
        if result.rival_response is not None:
            yield Row("other", quoted(result.rival_response, 2 * AROUND))

    def hints(self, result: TraceResult) -> Iterator[Hint]:
        if_cut = "so its weakest point may lie later. Raise --max-new-tokens."
        yield from self._ending_hints(result, result.response, result.response_tokens, if_cut)
        yield from super().hints(result)

    def _method(self) -> str:
        return "token level" if self.settings.window == 1 else f"token level, window {self.settings.window}"

    def _responses(self) -> str:
        return "given responses" if self.settings.response else f"greedy, {super()._responses()}"
