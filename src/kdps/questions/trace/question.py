"""The token-level potential along one response, for answers too long to have a likely wording."""

from dataclasses import replace
from typing import TypedDict

from kdps.cells import lookup
from kdps.errors import KdpsError, PromptError
from kdps.models.interface import OpenPrompt
from kdps.options.groups import Thresholds
from kdps.questions.trace.options import TraceOptions
from kdps.questions.trace.result import TraceResult
from kdps.questions.trace.tracing import Tracer, probed
from kdps.runner.question import USUAL_REPLY, Question
from kdps.search.tasks import Stages
from kdps.sources.interface import Plan, Source, Spelling
from kdps.sources.tree.source import tree_of
from kdps.store.manifest import Manifest
from kdps.store.records import Prompt, Result


class LevelColumn(TypedDict):
    level: str


class Trace(Question[TraceResult]):
    """At which token is one response closest to going another way?"""

    result_type = TraceResult
    settings: TraceOptions

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        if manifest.labels is not None:
            raise KdpsError("A classifier gives no text to trace. Use `kdps measure`.")

    def plan(self, source: Source, prompt: Prompt) -> Plan[Result]:
        tree = tree_of(source)
        engine = tree.engine
        stopping = tree.stopping_for(prompt)
        settings = self.settings
        before = None
        given = None
        length = stopping.max_length
        if settings.response is not None:
            text = lookup(prompt.columns, settings.response)
            if not isinstance(text, str) or not text:
                raise PromptError(f"The column {settings.response!r} holds no text to follow. Fill it in.")
            before, (given,) = engine.tokenization.place(prompt, [text])
            length = max(len(given), length if settings.rule else 0)
        _, _, targets, rule = self.row_answers(source, prompt)

        def stages(opened: OpenPrompt) -> Stages[Result]:
            tracer = Tracer(engine, settings, stopping, opened)
            result = yield from tracer.stages(given)
            if rule and result.response_tokens:
                result = yield from probed(
                    engine, stopping.up_to(length), rule, opened, result, tracer.contenders, settings.probe
                )
                result = replace(
                    result, correct=result.answer in rule.right_answers(targets) if targets else None
                )
            return result

        longest = length + settings.window - 1
        branches = settings.probe if rule else 0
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

    def derived(self, result: TraceResult, thresholds: Thresholds) -> LevelColumn:
        return {"level": "token"}
