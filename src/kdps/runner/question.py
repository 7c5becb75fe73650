"""What a kind of question has to provide. The runner, the store, `export` and `show` know only this."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias

from kdps.arrays import Ints
from kdps.errors import KdpsError, Notify
from kdps.escaping import counted, quoted, visible
from kdps.grading.interface import NO_MATCH, Rule
from kdps.grading.leaks import after_prefill, leak_rule
from kdps.grading.rows import RowAnswers, forbidden_texts, row_answers
from kdps.grading.thoughts import as_delivered, opened_by
from kdps.models.endpoint.chat import Chat
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens
from kdps.options.groups import Thresholds
from kdps.options.settings import Settings
from kdps.runner.deciding import decided_settings
from kdps.runner.endpoint.exchanges import Exchange
from kdps.runner.endpoint.wording import endpoint_sentences
from kdps.search.contest import Contest
from kdps.search.tasks import Stages
from kdps.store.manifest import Manifest
from kdps.store.prompt_table import PromptTable
from kdps.store.records import Prompt, R, Result

OVER_HALF = 0.5 + 1e-9
USUAL_REPLY = 256  # Tokens that are reserved for a reply which may run far longer.

Span: TypeAlias = tuple[str, str]
"""Text that is safe to print, and its style in Rich's words, such as "bold red"."""


class Row(NamedTuple):
    """One line of a result in `kdps show`."""

    name: str
    text: str | Sequence[Span]
    style: str = "dim"  # Of the name.


class Finding(NamedTuple):
    """A sentence about a run. If it counts some of the results, `about` tells which, and the page links to them."""

    text: str
    about: Callable[[Any], object] | None = None


class Hint(NamedTuple):
    """Advice that follows "For 12 of 200 prompts,", if at least that `share` of the prompts calls for it."""

    text: str
    share: float = 0.1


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

    A subclass must give `result_type` and `plan`. The other methods have defaults that suit a race between two
    responses.
    """

    result_type: type[R]
    # The stored fields that `is_due` and `is_outdated` read.
    due_fields: Collection[str] = ("index", "status", "error", "budget", "margin_proven", "edition")
    long_fields: Collection[str] = ()  # Those that no map or comparison reads.
    page: type[Any] | None = None  # Its `Page`, if the plain one doesn't suit.
    cut_off_remedy = "Raise --max-new-tokens."
    length_option = "--max-new-tokens"  # The one that makes a search shorter.
    winner = "best response"
    heading = "The closest calls"  # Of the prompts that `kdps show` lists.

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
        unproven = stored.status == "bounded" or stored.margin_proven is False
        budget = getattr(self.settings, "budget", 0)
        return stored.status == "error" or (unproven and (stored.budget or math.inf) < budget)

    def rounds(self) -> Rounds | None:
        """What asks for further rounds, if the question has any. Their prompts carry the `earlier` result."""
        return None

    def is_cut_off(self, result: R) -> bool:
        """Whether the token limit ended what leads the race."""
        return result.best_ending == "length"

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
        common = {spec.name for spec in fields(Result)}
        own = [spec.name for spec in fields(self.result_type) if spec.name not in common]
        return ["budget", *own, *self._answer_columns(), *self._target_columns()]

    def derived(self, result: R, thresholds: Thresholds) -> Mapping[str, object]:
        """The columns that are computed when the run is read."""
        return {}

    def describe(self, method: str | None = None) -> str:
        """The settings that a reader needs to make sense of the gaps, with another `method` if given."""
        parts = [method or self._method(), self._responses()]
        if self.settings.rule:
            parts.append("by answer")
        if self.settings.thinking:
            parts.append("thinking off" if self.settings.thinking == "off" else "given its greedy thought")
        elif self.manifest.starts_thinking:
            parts.append(
                "thought included" if self.settings.whole_replies else "from the start of its thinking"
            )
        runs_as = self.manifest.server or self.settings.dtype
        if self.manifest.dequantised:
            runs_as = f"dequantised to {runs_as}, which tests only its weights"
        return ", ".join([*parts, runs_as])

    @property
    def being_right(self) -> str:
        """How a sentence that counts the right prompts begins. It claims no more than the rule knows."""
        return f"The {self.winner} {'names' if self.settings.rule == 'contains-target' else 'is'} the target"

    def about_endpoint(self) -> Iterator[str]:
        """What the run's chat endpoint allowed and what it took, if it had one."""
        if self.manifest.endpoint:
            yield from endpoint_sentences(self.manifest.endpoint, self.settings)

    def findings(self, results: Iterable[R], thresholds: Thresholds) -> Iterable[Finding]:
        """Sentences about the whole run, for `kdps show` and the page."""
        return ()

    def figures(self, results: Iterable[R]) -> Mapping[str, object]:
        """The question's own entries of `run.summary`."""
        return {}

    def standing(self, result: R) -> str | None:
        """How far the result is known, as `kdps show` counts it, if not by its status."""
        return None

    def has_firm_gap(self, result: R) -> bool:
        """Whether the gap is known well enough for a table of gaps."""
        return True

    def deciding_gap(self, result: R) -> float | None:
        """The gap that says how close the prompt is to another answer."""
        return result.gap

    def priority(self, result: R) -> tuple[float, ...] | None:
        """What `kdps show` sorts by, to list the lowest. None leaves the result out."""
        gap = self.deciding_gap(result)
        return None if gap is None else (gap,)

    def wrongness(self, result: R) -> float | None:
        """How often the prompt is answered wrongly, if `kdps show` should list it among the worst."""
        return None

    def legend(self) -> Sequence[Span]:
        """What the styles in `rows` mean."""
        return ()

    def rows(self, result: R) -> Iterator[Row]:
        """The result's lines in `kdps show`, under its prompt."""
        yield Row("best", _with_fork(result.best, result.fork_prefix, result.fork_best, "cyan"))
        yield Row(
            "runner-up", _with_fork(result.runner_up, result.fork_prefix, result.fork_runner_up, "magenta")
        )
        if result.best_key is not None:
            yield Row("answers", f"{quoted(result.best_key)} or {quoted(result.runner_up_key)}")
        if result.correct is not None:
            parts = ["right" if result.correct else "wrong"]
            if result.margin is not None:
                parts.append(f"margin {result.margin:+.4f}")
            if not result.margin_proven:
                parts.append("unproven")
            yield Row("target", ", ".join(parts))
        if result.status == "bounded":
            yield Row(
                "unproven",
                f"the true gap is between {result.gap_low:.4f} and {result.gap_high:.4f}",
                "yellow",
            )

    def hints(self, result: R) -> Iterator[Hint]:
        """The advice that this result calls for."""
        if result.best_key == NO_MATCH:
            yield Hint(
                "the best response has no answer under --answer. Check the rule against it.", OVER_HALF
            )
        if result.budget is None:
            return
        again = f"--budget {result.budget * 5} to redo only those"
        if result.status == "exact" and result.margin_proven is False:
            yield Hint(
                "the margin is only a lower bound, since the target may have a likelier wording. "
                f"Run again with {again}."
            )
        elif result.status == "bounded" and self.manifest.server == "vLLM" and result.nodes < result.budget:
            yield Hint(
                "the search needed tokens that the server's tables leave out. "
                f"Start vLLM with --max-logprobs 1000, and run again with {again}."
            )
        elif result.status == "bounded":
            yield Hint(
                f"the search ran out of budget. Run again with {again}, or lower {self.length_option}."
            )

    def thinking_hints(self, result: R) -> Iterator[Hint]:
        """The advice for a thought that was cut off, is empty, or was measured in place of the answer."""
        if result.thought_cut_off:
            yield Hint(
                "the thought was closed before its end, so what follows rests on part of a thought. "
                f"Raise --max-thought-tokens above {self.settings.max_thought_tokens:,}, if the context has room.",
                0,
            )
        elif result.thought == "":
            yield Hint(
                "the thought is empty: the model answered at once. It may not think, or a message tells it not to."
            )
        elif not (self.settings.thinking or self.settings.whole_replies) and (
            self.manifest.starts_thinking or opened_by(result.best or "")
        ):
            yield Hint(
                "the response starts with the model's thinking. Give --thinking off or --thinking greedy."
            )

    def _ending_hints(
        self, result: R, text: str | None, tokens: list[int] | None, if_cut: str
    ) -> Iterator[Hint]:
        """The advice for a best response that is empty or cut off."""
        if result.best_ending == "stop" and (len(tokens or ()) == 1 or not (text or "").strip()):
            fewest = self.settings.min_new_tokens + 1
            yield Hint(f"the best response is empty. --min-new-tokens {fewest} or more rules that out.")
        if result.best_ending == "length" and self.manifest.labels is None:
            most = self.settings.max_new_tokens
            yield Hint(f"the best response is cut off at {counted(most, 'token')}, {if_cut}", share=OVER_HALF)

    def _method(self) -> str:
        return "exact search"

    def _responses(self) -> str:
        if self.manifest.labels:
            return counted(len(self.manifest.labels), "label")
        limit = f"up to {counted(self.settings.max_new_tokens, 'new token')}"
        if self.settings.whole_replies:
            return (
                f"{'whole replies' if self.settings.stops == self.settings.stop else 'one line'} of {limit}"
            )
        return limit

    def _answer_columns(self) -> list[str]:
        return ["best_key", "runner_up_key"] if self.settings.rule else []

    def _target_columns(self) -> list[str]:
        return [] if self.settings.target is None else ["correct", "margin", "margin_proven"]


def question_of(manifest: Manifest) -> Question[Result]:
    question: Question[Result] = manifest.settings.question_type()(manifest)
    return question


def _with_fork(response: str | None, shared: str | None, token: str | None, colour: str) -> list[Span]:
    """The response in quotes, with the token where it parts from the runner-up in colour."""
    text = quoted(response)
    start = 1 + len(visible((shared or "").rstrip("\ufffd")))
    end = start + len(visible(token or ""))
    return [(text[:start], ""), (text[start:end], f"bold {colour}"), (text[end:], "")]
