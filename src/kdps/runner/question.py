"""What a kind of question has to provide. The runner, the store and `export` know only this."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from pkgutil import resolve_name
from typing import Any, Generic, NamedTuple, Protocol

from kdps.arrays import Ints
from kdps.errors import KdpsError, Notify
from kdps.grading.interface import Rule
from kdps.grading.leaks import after_prefill, leak_rule
from kdps.grading.rows import RowAnswers, forbidden_texts, row_answers
from kdps.grading.thoughts import as_delivered
from kdps.models.endpoint.chat import Chat
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens
from kdps.options.groups import Thresholds
from kdps.options.kinds import kind_of
from kdps.options.settings import Settings
from kdps.runner.deciding import decided_settings
from kdps.runner.endpoint.exchanges import Exchange
from kdps.search.contest import Contest
from kdps.search.tasks import Stages
from kdps.store.manifest import Manifest
from kdps.store.prompt_table import PromptTable
from kdps.store.records import Prompt, R, RaceResult, Result

USUAL_REPLY = 256  # Tokens that are reserved for a reply which may run far longer.


class Spelling(NamedTuple):
    """The tokens of a text that was given, with its role, such as "choice"."""

    role: str
    tokens: Tokens


@dataclass(frozen=True)
class Plan:
    """How one prompt is measured. The pool must be able to hold `reserve` tokens of response throughout."""

    stages: Callable[[OpenPrompt], Stages[Result]]
    length: int  # Of the longest response.
    reserve: int = 0
    tokens: Tokens | None = None  # The prompt's, if given responses have taken over its end.
    given: Sequence[Spelling] = ()


class Rounds(Protocol):
    """Asks for more draws once every prompt has a result, until a figure for all of them is exact enough."""

    def record(self, result: Any) -> None:
        """Take note of a prompt's latest result. A stored one has only the question's `due_fields`."""

    def wanted(self) -> Ints:
        """For each prompt, the draws that it should have in all, or 0 if it has enough."""

    def nodes_to_come(self) -> float:
        """About how many nodes the rounds after the first will still take."""


class Question(ABC, Generic[R]):
    """One kind of question about a prompt, as one run asks it.

    A subclass must give `result_type` and `plan`. It only measures: its `View` has all the words.
    """

    result_type: type[R]
    # The stored fields that `is_due` and `is_outdated` read.
    due_fields: Collection[str] = ("index", "status", "error", "budget", "edition")
    long_fields: Collection[str] = ()  # Those that no map or comparison reads.

    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.settings = manifest, manifest.settings

    @abstractmethod
    def plan(self, engine: Engine, contest: Contest, prompt: Prompt) -> Plan:
        """How to measure the prompt. A `PromptError` makes it fail, and the others go on."""

    @staticmethod
    def most_requests(settings: Any, prompts: PromptTable) -> int:
        """How many requests a chat endpoint may get for each prompt, if it can serve the question."""
        raise NotImplementedError

    def exchange(self, chat: Chat, prompt: Prompt) -> Exchange[R]:
        """How to measure the prompt at a chat endpoint."""
        raise NotImplementedError

    def decided_at(self, chat: Chat, prompts: PromptTable) -> Settings:
        """The settings as far as an endpoint decides them. It can't score choices, so replies are read for them."""
        if not self.settings.scores_choices:
            return self.settings
        if self.settings.rule:
            raise KdpsError("This endpoint can't score these --choices. Leave out --answer, or give final.")
        return self.settings.changed(answer="final", answer_reason="the endpoint can't score these choices")

    def failure(self, reason: str) -> R:
        """The result of a prompt that couldn't be measured."""
        return self.result_type(index=0, status="error", error=reason)

    def nan_failure(self) -> R:
        """The result of a prompt for which the model gave no distribution."""
        remedy = "Start the server with" if self.manifest.server else "Try"
        return self.failure(f"The model gave NaN logits for this prompt. {remedy} --dtype float32.")

    def is_due(self, stored: R) -> bool:
        """Whether a resumed run measures the prompt again: it failed, or a larger budget may prove it."""
        budget = getattr(self.settings, "budget", 0)
        return stored.status == "error" or (
            self._is_unproven(stored) and (stored.budget or math.inf) < budget
        )

    def rounds(self) -> Rounds | None:
        """What asks for further rounds, if the question has any. Their prompts carry the `earlier` result."""
        return None

    def epsilon(self, given: float | None) -> float | None:
        """The level at which prompts count as close, if there is one."""
        return given

    def decided(self, prompts: PromptTable, notify: Notify) -> Settings:
        """The settings, with what has to be decided once for all the prompts: the rule, and how targets are read."""
        return decided_settings(self.manifest, prompts, notify)

    def row_answers(self, engine: Engine, prompt: Prompt) -> RowAnswers:
        """The prompt's choices, right answers and rule. That reads no thought in an open response."""
        row = row_answers(self.settings, self.manifest.labels, prompt)
        if row.rule is None or engine.labels or self.settings.scores_choices:
            return row
        inside = engine.tokenization.thought_left_open(prompt)
        rule = engine.reading_calls(row.rule, prompt)
        return row._replace(rule=as_delivered(rule, inside, self.settings.prefill))

    def leak_rule(self, engine: Engine, prompt: Prompt) -> Rule:
        """The rule that finds the row's forbidden texts, outside of the thought of a model that thinks by itself."""
        rule, prefill = leak_rule(forbidden_texts(self.settings, prompt)), self.settings.prefill
        inside = engine.tokenization.thought_left_open(prompt)
        marks = engine.tokenization.marks
        if inside or (marks and marks.sign not in (self.settings.system or "")):
            return as_delivered(rule, inside, prefill)
        return after_prefill(rule, prefill)

    def columns(self) -> list[str]:
        """The exported columns that follow those of every run: fields of the result, or keys of `derived`."""
        common = {spec.name for spec in fields(RaceResult)}
        own = [spec.name for spec in fields(self.result_type) if spec.name not in common]
        return ["budget", *own, *self._answer_columns(), *self._target_columns()]

    def derived(self, result: R, thresholds: Thresholds) -> Mapping[str, object]:
        """The columns that are computed when the run is read."""
        return {}

    def _is_unproven(self, stored: R) -> bool:
        return stored.status == "bounded"

    def _answer_columns(self) -> list[str]:
        return ["best_key", "runner_up_key"] if self.settings.rule else []

    def _target_columns(self) -> list[str]:
        return [] if self.settings.target is None else ["correct", "margin", "margin_proven"]


def question_type(settings: Settings) -> type[Question[Result]]:
    found: type[Question[Result]] = resolve_name(kind_of(settings).question)
    return found


def question_of(manifest: Manifest) -> Question[Result]:
    return question_type(manifest.settings)(manifest)
