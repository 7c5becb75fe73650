"""A run of `kdps trace`, in words and in the page."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from kdps.escaping import quoted
from kdps.options.groups import Thresholds
from kdps.questions.trace.options import TraceOptions
from kdps.questions.trace.result import Position, TraceResult
from kdps.questions.trace.summary import (
    AROUND,
    STYLES,
    change_of_answer,
    coloured,
    judged_answer,
    marked_position,
)
from kdps.report.answers import answer_text
from kdps.report.numbers import ratio
from kdps.report.page.content import Column, Part, Span, Tile, column, reply
from kdps.report.race import RaceView
from kdps.report.view import Finding, Hint, Row
from kdps.runner.question import Question
from kdps.store.reader import RunReader
from kdps.store.records import Prompt

NAMED_UNDER = 0.5  # A token with a smaller gap shows that and its runner-up to the pointer.
_CLASSES = {limit: f"level-{at}" for at, limit in enumerate(STYLES, 1)}


class TraceView(RaceView[TraceResult]):
    settings: TraceOptions
    length_option = "--window"
    winner = "response's answer"
    subject = "Where responses are weakest"
    leader = "weakest token"

    def __init__(self, run: RunReader[TraceResult], question: Question[TraceResult]) -> None:
        super().__init__(run, question)
        self._rule, self._follows_answer = self.settings.rule, self.settings.follows_answer
        if self._follows_answer:
            self.subject, self.leader = "Which token decides each answer", "deciding token"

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

    def deciding_gap(self, result: TraceResult) -> float | None:
        return result.answer_gap if result.probed else result.gap

    def priority(self, result: TraceResult) -> tuple[float, ...] | None:
        """Those whose answer no token was found to change come last."""
        return super().priority(result) or (None if result.gap is None else (math.inf, result.gap))

    def legend(self) -> list[tuple[str, str]]:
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

    def tiles(self) -> list[Tile]:
        outcome = "another answer" if self._follows_answer else "another wording"
        return [self.tile("close", f"responses are close to {outcome}")]

    def columns(self, results: Sequence[TraceResult], prompts: Sequence[Prompt]) -> Iterator[Column]:
        yield self.gap_column(results)
        yield column(self.leader.capitalize(), map(_race, results), main=True)
        yield column("Response", [result.response for result in results], [], main=True)
        yield from self.target_column(prompts)
        if self._follows_answer:
            yield column("Other reply", [result.rival_response for result in results], [], main=True)

    def card(self, result: TraceResult, prompt: Prompt) -> Iterator[Part]:
        yield from self.asked(result, prompt)
        positions, at, gap = result.trace or [], marked_position(result), self.deciding_gap(result)
        if at is not None and gap is not None:
            lead = f"The gap is {gap:.4f} nats: one is {ratio(gap)} times as likely as the other."
            yield Part(
                self.leader.capitalize(), [f"Token {at + 1:,} of {len(positions):,}: {_race(result)}. {lead}"]
            )
        elif result.probed:
            yield Part(
                "Deciding token", [f"None of the {result.probed:,} closest tokens changes the answer."]
            )
        answer = "" if result.probed is None else f"Answer: {judged_answer(result, self._rule)}. "
        keys = [span for limit, look in _CLASSES.items() for span in (" ", (f"under {limit:g}", look))]
        yield Part(
            "Response",
            list(_coloured(positions, at)),
            "reply",
            [f"{answer}Tokens by gap:", *keys, " ", (self.leader, "deciding")],
        )
        if result.rival_response is not None and at is not None:
            start = sum(len(each["text"]) for each in positions[:at])
            ending = ", cut off by the token limit" * bool(result.rival_cut_off)
            note = f"Answer: {answer_text(result.rival_answer, self._rule)}{ending}."
            marked = start, start + len(runner_up_of(positions[at]))
            yield reply("The reply after the other token", result.rival_response, marked, note)


def runner_up_of(position: Position) -> str:
    """The likeliest continuation other than the response's own, which in a given response may be the best."""
    best = position["best"] or ""
    return position["runner_up"] or "" if best.startswith(position["text"]) else best


def _race(result: TraceResult) -> str | None:
    at = marked_position(result)
    if not result.trace or at is None:
        return None
    return f'"{result.trace[at]["text"]}" or "{runner_up_of(result.trace[at])}"'


def _coloured(positions: Sequence[Position], marked: int | None) -> Iterator[Span]:
    """The tokens in the classes of their gaps. Neighbours that look the same are joined, to keep the page small."""

    def look(at: int) -> tuple[str, ...]:
        gap = positions[at]["gap"]
        level = next((name for limit, name in _CLASSES.items() if gap is not None and gap < limit), "")
        classes = f"{level} deciding" if at == marked else level
        is_named = gap is not None and gap < NAMED_UNDER
        return (classes, f'gap {gap:.2f} to "{runner_up_of(positions[at])}"') if is_named else (classes,)

    for (classes, *title), places in groupby(range(len(positions)), look):
        text = "".join(positions[at]["text"] for at in places)
        yield (text, classes, title[0]) if title else (text, classes) if classes else text
