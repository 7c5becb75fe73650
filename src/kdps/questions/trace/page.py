"""A run of `kdps trace` in the page."""

from collections.abc import Sequence

from kdps.escaping import visible
from kdps.questions.trace.result import Position, TraceResult
from kdps.questions.trace.summary import change_of_answer, named
from kdps.report.page.panels import Page
from kdps.report.page.values import Column, Panel, column


class TracePage(Page[TraceResult]):
    subject = "Where responses are weakest"
    leader = "chosen token"

    def columns(self, results: Sequence[TraceResult]) -> list[Column]:
        return [
            column("Response", [result.response for result in results], main=True),
            column("Weakest token", list(map(_weakest, results)), main=True),
        ]

    def cards(self, results: Sequence[TraceResult]) -> Panel:
        return {"traces": list(map(_card, results))}


def _card(result: TraceResult) -> dict[str, object] | None:
    """A response's tokens, each with its gap and its runner-up."""
    if not result.trace:
        return None
    return {
        "tokens": [
            (
                visible(each["text"], keep_lines=True),
                each["gap"] and round(each["gap"], 4),
                visible(runner_up_of(each)),
            )
            for each in result.trace
        ],
        "weakest": result.position,
        "answer": result.probed is not None
        and f"{named(result.answer)}. A change: {change_of_answer(result)}",
    }


def runner_up_of(position: Position) -> str:
    """The likeliest continuation other than the response's own, which in a given response may be the best."""
    best = position["best"] or ""
    return position["runner_up"] or "" if best.startswith(position["text"]) else best


def _weakest(result: TraceResult) -> str | None:
    if not result.trace or result.position is None:
        return None
    position = result.trace[result.position]
    return f'"{position["text"]}" or "{runner_up_of(position)}"'
