"""The total probability of each answer, under the user's sampler."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import TypedDict

from kdps.errors import Notify
from kdps.grading.interface import Rule
from kdps.grading.rows import RowAnswers
from kdps.grading.rules import is_yes_or_no
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt, Sampler
from kdps.models.prefixes import Tokens
from kdps.options.groups import Thresholds
from kdps.options.settings import Settings
from kdps.questions.answers.options import AnswersOptions
from kdps.questions.answers.page import AnswersPage
from kdps.questions.answers.result import OddsResult, odds_result
from kdps.questions.answers.search.estimates import Estimates
from kdps.questions.answers.search.odds import Goal, OddsSearch
from kdps.questions.answers.search.reading import Closed, Reader
from kdps.questions.answers.search.tally import Tally
from kdps.questions.answers.summary import odds_findings, odds_rows
from kdps.report.numbers import percent
from kdps.runner.closed_sets import LOW_MASS, LOW_MASS_HINT, ClosedSet
from kdps.runner.question import OVER_HALF, Hint, Plan, Question, Row, Spelling
from kdps.runner.races import usual_spellings
from kdps.search.contest import Contest
from kdps.search.tasks import Stages
from kdps.store.prompt_table import PromptTable
from kdps.store.records import Prompt, Result

MUCH_CUT_OFF = 0.1
_STANDINGS = {"proven": "with a proven leader", "likely": "with a likely leader", "open": "with an open race"}


class ThresholdColumn(TypedDict):
    above_threshold: bool | None


class Answers(Question[OddsResult]):
    """How likely is each answer, and how close is the race?"""

    result_type = OddsResult
    settings: AnswersOptions
    page = AnswersPage
    due_fields = (*Question.due_fields, "width", "p_right_low", "p_right_high")
    winner = "likeliest answer"

    def plan(self, engine: Engine, contest: Contest, prompt: Prompt) -> Plan:
        settings, row = self.settings, self.row_answers(engine, prompt)
        rule = row.rule or Rule(str)
        if settings.lists_choices and settings.rule == "normalized":
            rule = Rule(str.strip)  # Listed choices that differ only in case or punctuation are still two.
        right = rule.right_answers(row.targets)
        if settings.scores_choices:
            return self._closed_plan(ClosedSet(engine, prompt, row.choices), row, rule, right)
        bare: list[Tokens] = []
        spellings: list[Tokens] = [(at,) for at in row.right]
        if engine.labels is None:
            bare = [engine.tokenization.spell(prompt, text) for text in row.targets]
            spellings = usual_spellings(engine, prompt, row.targets, bare)
        sampler = Sampler(settings.temperature, settings.top_k, settings.top_p)
        goal = Goal(
            width=settings.width,
            confidence=settings.confidence,
            budget=settings.budget,
            right=right,
            threshold=settings.threshold,
        )

        def stages(opened: OpenPrompt) -> Stages[Result]:
            reader, remote = _reader(engine, rule), engine.server is not None
            search = OddsSearch(opened, reader, goal, sampler, settings.seed, remote=remote)
            estimates = yield from search.run(spellings)
            result = odds_result(search.tally, estimates, right, self.manifest.tolerance)
            return replace(result, nodes=search.nodes, budget=settings.budget if search.ran_out else None)

        return Plan(stages, settings.max_new_tokens, given=[Spelling("target", tokens) for tokens in bare])

    def decided(self, prompts: PromptTable, notify: Notify) -> Settings:
        settings = super().decided(prompts, notify)
        # Among choices, this rule adds up those such as yes and Yes.
        return settings.changed(answer="normalized") if settings.awaits_rule else settings

    @property
    def being_right(self) -> str:
        return (
            "A reply more likely names the target than not"
            if self.settings.rule == "contains-target"
            else super().being_right
        )

    def is_cut_off(self, result: OddsResult) -> bool:
        return (result.cut_off or 0) > 0.5

    def is_due(self, stored: OddsResult) -> bool:
        """Whether it failed, or this run asks more than it gives and has the budget to go further."""
        if stored.budget is not None:
            return stored.budget < self.settings.budget
        return stored.status == "error" or not self._is_enough(stored)

    def columns(self) -> list[str]:
        settings = self.settings
        names = [
            "answers",
            "best_key",
            "runner_up_key",
            "leader",
            "no_answer",
            "cut_off",
            "unassigned",
            "other_high",
        ]
        names += "entropy", "width", "draws", "budget"
        if settings.scores_choices:
            names.append("choice_logprobs")
        if settings.target is not None:
            names += "p_right", "p_right_low", "p_right_high", *self._target_columns()
        if settings.threshold is not None:
            names.append("above_threshold")
        return names

    def derived(self, result: OddsResult, thresholds: Thresholds) -> ThresholdColumn:
        return {"above_threshold": result.is_above(self.settings.threshold)}

    def standing(self, result: OddsResult) -> str | None:
        return _STANDINGS.get(result.leader or "")

    def findings(self, results: Iterable[OddsResult], thresholds: Thresholds) -> Iterator[str]:
        return odds_findings(results, self.settings)

    def rows(self, result: OddsResult) -> Iterator[Row]:
        return odds_rows(result, self.settings.threshold)

    def hints(self, result: OddsResult) -> Iterator[Hint]:
        settings = self.settings
        if (result.cut_off or 0) > MUCH_CUT_OFF:
            can_stop = not (settings.stop or is_yes_or_no(settings.rule))
            yield Hint(
                f"over {percent(MUCH_CUT_OFF, 0)} of the probability is cut off at the token limit, and judged "
                f"by its text so far. Raise --max-new-tokens above {settings.max_new_tokens}"
                + (", or end answers with --stop." if can_stop else " if the answer may come later.")
            )
        if settings.scores_choices and (result.no_answer or 0) > 1 - LOW_MASS:
            yield LOW_MASS_HINT
        elif not settings.scores_choices and (result.no_answer or 0) > OVER_HALF:
            yield Hint("most responses have no answer under --answer. Check the rule, and --max-new-tokens.")
        scores = {score for score in result.choice_logprobs or () if math.exp(score) > 0}
        if settings.rule == "normalized" and len(result.answers or ()) < len(scores):
            yield Hint(
                "choices that differ only in case, spacing or punctuation are added up as one answer. "
                "To keep them apart, give --answer '(?s).+'.",
                0,
            )
        if result.budget is not None:
            yield Hint(
                f"the budget ran out. Run again with --budget {settings.budget * 5} to redo only those.",
                0,
            )

    def _closed_plan(self, closed: ClosedSet, row: RowAnswers, rule: Rule, right: Collection[str]) -> Plan:
        """The plan for given choices, whose raw probabilities are the odds."""

        def conclude(logprobs: list[float], nodes: int) -> Result:
            tally = Tally()
            for tokens, (choice, logprob) in dict(
                zip(closed.identities, zip(row.choices, logprobs, strict=True), strict=True)
            ).items():
                text = choice.text if choice.context is None else closed.names[tokens]
                tally.prove(tokens, Closed(rule.answer(text), text), math.exp(logprob))
            tally.prove((), Closed(None, ""), max(1 - sum(tally.proven.values()), 0.0))
            estimates = Estimates(tally, rule.only, self.settings.width, self.settings.confidence)
            result = odds_result(tally, estimates, right, self.manifest.tolerance)
            return replace(result, nodes=nodes, choice_logprobs=logprobs)

        return closed.plan(row.right, conclude)

    def _is_enough(self, result: OddsResult) -> bool:
        return (result.width or 0) <= self.settings.width or result.is_above(
            self.settings.threshold
        ) is not None

    def _method(self) -> str:
        settings = self.settings
        sampler = {"temperature": settings.temperature, "top-p": settings.top_p, "top-k": settings.top_k}
        changes = [
            f"{name} {value:g}"
            for name, value in sampler.items()
            if value and (value != 1 or name == "top-k")
        ]
        return ", ".join(["total probability", *changes])

    def _responses(self) -> str:
        return "given choices" if self.settings.scores_choices else super()._responses()


def _reader(engine: Engine, rule: Rule) -> Reader:
    if engine.labels:
        return Reader(replace(rule, stem=None), 1, engine.decode, engine.labels, are_labels=True)
    vocabulary, settings = engine.tokenization.vocabulary, engine.settings
    return Reader(
        rule,
        settings.max_new_tokens,
        engine.decode,
        vocabulary.pieces,
        engine.stop_tokens,
        settings.stop,
        vocabulary.byte_tokens,
    )
