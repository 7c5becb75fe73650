"""What a page is made of. It goes into the page as JSON, where a named tuple is a list."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, NotRequired, TypeAlias, TypedDict

from kdps.escaping import visible
from kdps.grading.tool_calls import calls_in

LONGEST_CELL = 240  # Characters. The card has the whole text.

Panel: TypeAlias = dict[str, object]
"""One tab of a page."""

Tone: TypeAlias = Literal["", "good", "bad", "doubt"]

Span: TypeAlias = str | int | tuple[str, str] | tuple[str, str, str]
"""Text, the number of a text that many cards share, or text with its class in page.css and what a pointer shows."""


class Tile(NamedTuple):
    """A figure at the top. The first answers the run's question."""

    value: str
    label: str
    tone: Tone = ""


class Line(NamedTuple):
    """A finding, which links to the `prompts` of these numbers."""

    spans: Sequence[Span]
    prompts: Sequence[int] = ()
    look: Tone | Literal["indented", "heading", "quiet"] = ""


class Mark(NamedTuple):
    """A word for the rows that pass its `test`. Each mark is counted, and is a filter."""

    name: str
    meaning: str
    tone: Tone
    test: Callable[[Any], object]


class Bar(NamedTuple):
    """Its `ends` are shares of the track: the estimate, its interval, and any proven interval."""

    name: str
    value: str
    note: str
    ends: Sequence[float]


class Part(NamedTuple):
    """A part of a card. One to "copy" has a button that copies its text."""

    label: str
    spans: Sequence[Span] = ()
    look: Literal["", "reply", "copy"] = ""
    note: Sequence[Span] = ()
    bars: Sequence[Bar] = ()


class Column(TypedDict):
    """It sorts by its `numbers`, or else by its text. A `main` one shows on a phone too."""

    name: str
    cells: list[str | None]
    numbers: list[float | None] | None
    main: bool
    groups: NotRequired[list[str | None]]  # What a map colours by, if not the cells.
    classes: NotRequired[list[tuple[str, str]]]  # The colours of its values, if they are fixed.


def column(
    name: str, values: Iterable[object], numbers: Iterable[float | None] | None = None, *, main: bool = False
) -> Column:
    """A column of the table. Without `numbers`, it has some only if all its values are."""
    cells = [text and visible(text, LONGEST_CELL) for text in map(as_text, values)]
    if numbers is None:
        try:
            numbers = [float(cell) if cell else None for cell in cells]
        except ValueError:
            numbers = []
    finite = [None if each is None or not math.isfinite(each) else float(f"{each:.10g}") for each in numbers]
    return Column(name=visible(name, 80), cells=cells, numbers=finite or None, main=main)


def as_text(value: object) -> str | None:
    return (
        value
        if value is None or isinstance(value, str)
        else json.dumps(value, ensure_ascii=False, default=str)
    )


def texts(parts: dict[str, str | None]) -> list[Part]:
    """A part for each text that there is."""
    return [Part(label, [text]) for label, text in parts.items() if text]


def reply(label: str, text: str, marked: tuple[int, int] | None = None, note: str = "") -> Part:
    """A model's text, with a stretch of it marked. Tool calls are laid out, over the text as it was written."""
    spans: list[Span] = [text] if text.strip() else [(text, "blank")]
    if marked:
        start, end = marked
        spans = [text[:start], (text[start:end], "parting"), text[end:]]
    calls = calls_in(text)
    if not calls:
        return Part(label, spans, "reply", [note] if note else ())
    lines: list[Span] = []
    for call in calls:
        arguments = (
            f"\n  {name}: {json.dumps(value, ensure_ascii=False, default=str)}"
            for name, value in call.arguments.items()
        )
        lines += (call.name, "call"), *arguments, "\n"
    return Part(label, lines[:-1], "reply", [f"{note} As written: ".lstrip(), *spans])
