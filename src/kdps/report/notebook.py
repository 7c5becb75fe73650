"""Renders blocks as HTML for a notebook, which runs none of our scripts or style sheets."""

import html
from collections.abc import Iterable, Iterator, Sequence

from kdps.escaping import visible
from kdps.report.blocks import Block, Look, Section, Sentence, Table, Text, spans_of
from kdps.report.lines import bracketed, grouped, lines_of

# The colours are translucent, to suit both light and dark themes.
_STYLES: dict[Look, str] = {
    "good": "color: #2a9d4b",
    "bad": "color: #d9453b",
    "doubt": "color: #c76a12",
    "strong": "font-weight: 600",
    "quiet": "opacity: .7",
    "parting": "background: #f7b26766",
    "deciding": "font-weight: 600",
    "edit": "background: #f7b26766",
    "level-1": "background: #d9453b88",
    "level-2": "background: #f7b26799",
    "level-3": "background: #f7b26733",
}
_TEXT = "text-align: start; white-space: pre-wrap"
_FIGURE = "text-align: end; white-space: nowrap"
_LABEL = f"{_FIGURE}; width: 7em; opacity: .7"


def as_html(blocks: Iterable[Block]) -> str:
    """The classes keep MathJax from reading anything as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(_elements(blocks))}</div>'


def _elements(blocks: Iterable[Block]) -> Iterator[str]:
    for block in grouped(blocks):
        if isinstance(block, list):
            rows: list[list[Text]] = [[line.label, line.spans] for line in lines_of(block)]
            yield _table(rows, _LABEL, _TEXT)
        elif isinstance(block, Sentence):
            indent = "1.5em" if block.indented else "0"
            style = f"margin: 0 0 0 {indent}; {_STYLES.get(block.look, '')}"
            yield _element("p", bracketed(block.text), style)
        elif isinstance(block, Table):
            yield _element("p", block.title, _STYLES["strong"])
            yield _table([block.head, *block.rows], _TEXT, _FIGURE)
            yield _element("p", block.note, _STYLES["quiet"])
        elif isinstance(block, Section):
            heading = _element("p", block.heading, f"margin: 0; {_STYLES['strong']}")
            yield f'<div style="margin-top: .8em">{heading}{"".join(_elements(block.blocks))}</div>'


def _table(rows: Sequence[Sequence[Text]], first_style: str, style: str) -> str:
    lines = []
    for first, *others in rows:
        cells = [_element("td", first, first_style), *(_element("td", cell, style) for cell in others)]
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return f'<table style="margin: 0">{"".join(lines)}</table>'


def _element(tag: str, text: Text, style: str) -> str:
    if tag == "p" and not text:
        return ""
    parts = []
    for span in spans_of(text):
        # Each dollar sign gets its own element, so that no pair is taken for mathematics.
        escaped = html.escape(visible(span.text)).replace("$", "<span>$</span>")
        if span.look in _STYLES:
            escaped = f'<span style="{_STYLES[span.look]}">{escaped}</span>'
        parts.append(escaped)
    return f'<{tag} dir="auto" style="{style}">{"".join(parts)}</{tag}>'
