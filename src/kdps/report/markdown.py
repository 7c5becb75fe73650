"""Renders blocks as Markdown, for a pull request.

Others' text is only in code spans, where nothing is a link or a mention. That is all of a
field's content, and any span that looks like "code".
"""

import re
from collections.abc import Iterable, Iterator

from kdps.escaping import visible
from kdps.report.blocks import (
    Block,
    Detail,
    Field,
    Section,
    Sentence,
    Table,
    Text,
    capitalised,
    plain,
    spans_of,
)
from kdps.report.lines import grouped, lines_of, shortened

LONGEST = 1000  # Characters of a span.


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(_paragraphs(blocks, depth=2)) + "\n"


def _paragraphs(blocks: Iterable[Block], depth: int) -> Iterator[str]:
    for block in grouped(blocks):
        if isinstance(block, list):
            yield "\n".join(_items(block))
        elif isinstance(block, Sentence):
            is_bold = block.look in ("strong", "good", "bad")
            yield f"**{_inline(block.text)}**" if is_bold else _inline(block.text)
        elif isinstance(block, Table):
            yield from _table(block)
        elif isinstance(block, Section) and block.heading:
            yield f"{'#' * depth} {_inline(block.heading)}"
            yield from _paragraphs(block.blocks, depth + 1)
        elif isinstance(block, Section):
            yield from _paragraphs(block.blocks, depth)


def _inline(text: Text) -> str:
    parts = []
    for span in spans_of(text):
        if span.look == "code":
            parts.append(_code(span.text))
        elif span.look == "link":
            parts.append(span.text.replace("#", "Prompt "))  # "#3" would link to an issue.
        else:
            parts.append(visible(span.text))
    return "".join(parts)


def _items(details: list[Detail]) -> Iterator[str]:
    for detail in details:
        if isinstance(detail, Field):
            texts = [text for text in (detail.text, detail.reply) if text]
            codes = [_code(plain(shortened(text, LONGEST))) for text in texts or [""]]
            yield f"- {capitalised(detail.label)}: {', as in '.join(codes)}"
        else:
            for line in lines_of([detail]):
                yield f"- {line.label}: {_code(plain(line.spans))}"


def _table(table: Table) -> Iterator[str]:
    if table.title:
        yield f"{_inline(table.title)}:"
    alignments = ["---"] + ["---:"] * (len(table.head) - 1)
    lines = []
    for row in [table.head, alignments, *table.rows]:
        cells = (_inline(cell).replace("|", "\\|") for cell in row)
        lines.append(f"| {' | '.join(cells)} |")
    yield "\n".join(lines)
    if table.note:
        yield table.note


def _code(text: str) -> str:
    """A code span, whose fence is longer than any run of backticks in it."""
    shown = visible(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    if len(fence) > 1 or not shown:
        return f"{fence} {shown} {fence}"
    return f"`{shown}`"
