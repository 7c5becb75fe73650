"""A trace in words, for `kdps show` and the report."""

from collections.abc import Iterator

from kdps.escaping import quoted, visible
from kdps.questions.trace.result import Position, TraceResult
from kdps.runner.question import Span

# The colour of a token whose gap is under each value. The weakest one is bracketed too, for plain output.
STYLES = {0.1: "bold red", 0.5: "yellow", 2.0: "cyan"}


AROUND = 200  # Tokens shown on each side of the weakest.


def named(answer: str | None) -> str:
    return "no answer" if answer is None else quoted(answer, 80)


def change_of_answer(result: TraceResult) -> str:
    """Where the answer changes, and to what."""
    if result.answer_position is None or result.trace is None:
        return f"none among the {result.probed:,} closest"
    place = f"token {result.answer_position + 1:,} ({quoted(result.trace[result.answer_position]['text'])})"
    doubt = " (in a response that the token limit cut off)" if result.rival_cut_off else ""
    return f"at {place}, gap {result.answer_gap:.4f}, to {named(result.rival_answer)}{doubt}"


def coloured(positions: list[Position], weakest: int) -> Iterator[Span]:
    """The tokens around the weakest, each in the style of its gap."""
    start, end = max(0, weakest - AROUND), weakest + AROUND
    if start:
        yield "… ", ""
    for at, position in enumerate(positions[start:end], start):
        gap, piece = position["gap"], visible(position["text"])
        style = next((style for limit, style in STYLES.items() if gap is not None and gap < limit), "")
        yield (f"⟦{piece}⟧", f"{style} reverse") if at == weakest else (piece, style)
    if end < len(positions):
        yield " …", ""
