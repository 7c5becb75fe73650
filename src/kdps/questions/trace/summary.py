"""A trace in words, for `kdps show` and the page."""

from collections.abc import Iterator

from kdps.escaping import quoted, visible
from kdps.questions.trace.result import Position, TraceResult
from kdps.report.answers import answer_text
from kdps.report.view import Span

# The colour of a token whose gap is under each value. The marked one is bracketed too, for plain output.
STYLES = {0.1: "bold red", 0.5: "yellow", 2.0: "cyan"}
AROUND = 200  # Tokens shown on each side of the marked one.


def marked_position(result: TraceResult) -> int | None:
    """The token that decides the answer, if that was looked for, and otherwise the weakest."""
    return result.answer_position if result.probed else result.position


def judged_answer(result: TraceResult, rule: str | None) -> str:
    side = "" if result.correct is None else ", right" if result.correct else ", wrong"
    return answer_text(result.answer, rule) + side


def change_of_answer(result: TraceResult, rule: str | None) -> str:
    """Where the answer changes, and to what."""
    if result.answer_position is None or result.trace is None:
        return f"none among the {result.probed:,} closest"
    place = f"token {result.answer_position + 1:,} ({quoted(result.trace[result.answer_position]['text'])})"
    doubt = " (in a response that the token limit cut off)" if result.rival_cut_off else ""
    return f"at {place}, gap {result.answer_gap:.4f}, to {answer_text(result.rival_answer, rule)}{doubt}"


def coloured(positions: list[Position], marked: int | None) -> Iterator[Span]:
    """The tokens around the marked one, each in the style of its gap."""
    start, end = max(0, (marked or 0) - AROUND), (marked or 0) + AROUND
    if start:
        yield "… ", ""
    for at, position in enumerate(positions[start:end], start):
        gap, piece = position["gap"], visible(position["text"])
        style = next((style for limit, style in STYLES.items() if gap is not None and gap < limit), "")
        yield (f"⟦{piece}⟧", f"{style} reverse") if at == marked else (piece, style)
    if end < len(positions):
        yield " …", ""
