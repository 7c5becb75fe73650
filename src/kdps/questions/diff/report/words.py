"""Which words of a text a change took out and put in."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from kdps.report.blocks import Span

AROUND = 40  # Characters that are shown on either side of a change.
REWRITTEN = 0.4  # Texts that share less of their words are shown whole.


def changed_words(before: str, after: str) -> Iterator[Span]:
    """Both texts in one. A long part that they share loses its middle."""
    old, new = (re.findall(r"\s*(?:\w+|\S)|\s+", text) for text in (before, after))
    matcher = SequenceMatcher(None, old, new)
    if matcher.ratio() < REWRITTEN:
        yield from _replaced(before, after)
        return
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        text = "".join(old[old_start:old_end])
        if tag != "equal":
            yield from _replaced(text, "".join(new[new_start:new_end]))
        elif len(text) <= 2 * AROUND:
            yield Span(text)
        else:
            head = text[:AROUND] if old_start or new_start else ""
            tail = text[-AROUND:] if old_end < len(old) or new_end < len(new) else ""
            yield Span(f"{head}…{tail}")


def changed_value(option: str, before: str, after: str) -> Iterator[Span]:
    """An option's two values. Only texts are compared word by word."""
    if option in ("system", "template", "tools", "prefill") or before == after:
        return changed_words(before, after)
    return _replaced(before or "unset", after or "unset")


def _replaced(before: str, after: str) -> Iterator[Span]:
    if before:
        yield Span(before, "removed")
    if after:
        yield Span(after, "added")
