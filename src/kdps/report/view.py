"""A question measures, and its view words: all that `show`, the page and `run.summary` say about a run."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeAlias

from kdps.escaping import counted
from kdps.options.groups import Thresholds
from kdps.report.answers import target_text
from kdps.report.endpoints import endpoint_sentences
from kdps.report.frames import Frame
from kdps.report.page.content import Column, Mark, Part, Tile, column, texts
from kdps.report.page.listing import MOST_ROWS, Listing
from kdps.runner.question import Question
from kdps.store.reader import RunReader
from kdps.store.records import Prompt, R

Span: TypeAlias = tuple[str, str]
"""Text that is safe to print, and its style in Rich's words, such as "bold red"."""
OVER_HALF = 0.5 + 1e-9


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


LOW_MASS = 0.1  # Choices that hold less probability than this are not what the model wanted to say.

LOW_MASS_HINT = Hint(
    f"the choices get under {LOW_MASS:.0%} of the probability: the model wanted to say something else. "
    "Ask for just the answer, match its case, start it with --prefill, or give a thinking model --thinking."
)


class View(Generic[R]):
    """How one run is shown. A question's own view replaces the parts that don't suit it."""

    subject = "What was measured"
    heading = "The first prompts"  # Of those that `kdps show` lists.
    winner = "best response"
    unproven = "unproven"  # What a map calls a prompt whose gap isn't exact.
    cut_off_remedy = "Raise --max-new-tokens."
    length_option = "--max-new-tokens"  # The one that makes a search shorter.

    def __init__(self, run: RunReader[R], question: Question[R]) -> None:
        self.run = run
        self.question = question
        self.manifest = run.manifest
        self.settings = run.manifest.settings

    def rows(self, result: R) -> Iterator[Row]:
        """The result's lines in `kdps show`, under its prompt."""
        yield from ()

    def hints(self, result: R) -> Iterator[Hint]:
        """The advice that this result calls for."""
        yield from ()

    def deciding_gap(self, result: R) -> float | None:
        """The gap that says how close the prompt is to another answer."""
        return None

    def priority(self, result: R) -> tuple[float, ...] | None:
        """What `kdps show` sorts by, to list the lowest. None leaves the result out."""
        return None if result.error else (result.index,)

    def leader_is_cut_off(self, result: R) -> bool:
        """Whether the token limit ended what leads the race."""
        return False

    def tiles(self) -> list[Tile]:
        """The answer to the run's question, at the top of its page."""
        return []

    def marks(self) -> Iterator[Mark]:
        yield from ()

    def columns(self, results: Sequence[R], prompts: Sequence[Prompt]) -> Iterator[Column]:
        """Those of the page's table that follow the prompt and its marks."""
        yield from ()

    def card(self, result: R, prompt: Prompt) -> Iterator[Part]:
        """All that is known about a prompt that didn't fail."""
        yield from self.asked(result, prompt)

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

    def wrongness(self, result: R) -> float | None:
        """How often the prompt is answered wrongly, if `kdps show` should list it among the worst."""
        return None

    def legend(self) -> Sequence[Span]:
        """What the styles in `rows` mean."""
        return ()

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
        elif not (self.settings.thinking or self.settings.whole_replies) and self._starts_thinking(result):
            yield Hint(
                "the response starts with the model's thinking. Give --thinking off or --thinking greedy."
            )

    def _method(self) -> str:
        return self.settings.command

    def _responses(self) -> str:
        if self.manifest.labels:
            return counted(len(self.manifest.labels), "label")
        limit = f"up to {counted(self.settings.max_new_tokens, 'new token')}"
        if self.settings.whole_replies:
            return (
                f"{'whole replies' if self.settings.stops == self.settings.stop else 'one line'} of {limit}"
            )
        return limit

    def order(self) -> tuple[str, str] | None:
        """The column by which the table starts, and "ascending" or "descending". Else it has the order of `show`."""
        return None

    def tile(self, mark: str, label: str) -> Tile:
        return Tile(f"{self.listing.marked(mark):,} of {self.listing.total:,}", label)

    def asked(self, result: R, prompt: Prompt) -> Iterator[Part]:
        """The prompt with its target, and any thought."""
        yield from self.listing.prompt_parts(prompt)
        yield from texts({"Target": target_text(self.manifest, prompt), "Thought": result.thought})

    def target_column(self, prompts: Sequence[Prompt]) -> Iterator[Column]:
        if self.settings.target is not None:
            yield column("Target", [target_text(self.manifest, prompt) for prompt in prompts], main=True)

    @cached_property
    def listing(self) -> Listing:
        failed = [
            Mark("failed", "It couldn't be measured, and its card says why.", "bad", lambda each: each.error)
        ]
        return Listing([*self.marks(), *failed * bool(self.run.failures)], Frame.of(self.run.prompts.texts))

    def whole_card(self, result: R, prompt: Prompt) -> Iterator[Part]:
        yield from self.asked(result, prompt) if result.error else self.card(result, prompt)
        yield from texts({"Why it failed": result.error, "Note": result.note})

    def rank(self, result: R) -> tuple[float, ...]:
        """As `show` lists them, but a table that can't hold all keeps those that failed or are wrong."""
        is_full = len(self.run) > MOST_ROWS
        urgency = -1.0 if result.error else -(self.wrongness(result) or 0.0)
        return urgency * is_full, *(self.priority(result) or [math.inf])

    def _starts_thinking(self, result: R) -> bool:
        return self.manifest.starts_thinking
