"""A run of `kdps trace` in the page."""

from collections.abc import Sequence

from kdps.escaping import visible
from kdps.questions.trace import change_of_answer, named
from kdps.questions.trace_result import Position, TraceResult
from kdps.report.page.values import Column, column
from kdps.store.records import Result


def trace_card(result: Result) -> dict[str, object] | None:
    """A response's tokens, each with its gap and its rival."""
    if not isinstance(result, TraceResult) or not result.trace:
        return None
    return {
        "tokens": [
            (
                visible(each["text"], keep_lines=True),
                each["gap"] and round(each["gap"], 4),
                visible(rival_of(each)),
            )
            for each in result.trace
        ],
        "weakest": result.position,
        "answer": result.probed is not None
        and f"{named(result.answer)}. A change: {change_of_answer(result)}",
    }


def trace_columns(results: Sequence[Result]) -> list[Column]:
    found = [
        each if isinstance(each, TraceResult) else TraceResult(index=0, status="error") for each in results
    ]
    return [
        column("Response", [each.response for each in found], main=True),
        column("Weakest token", list(map(_weakest, found)), main=True),
    ]


def rival_of(position: Position) -> str:
    """The likeliest continuation other than the response's own, which in a given response may be the best."""
    best = position["best"] or ""
    return position["runner_up"] or "" if best.startswith(position["text"]) else best


def _weakest(result: TraceResult) -> str | None:
    if not result.trace or result.position is None:
        return None
    position = result.trace[result.position]
    return f'"{position["text"]}" or "{rival_of(position)}"'
