"""Which words of a text a change took out and put in."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from kdps.questions.diff.versions import ChangedOption

AROUND = 40  # Characters that are shown on either side of a change.
REWRITTEN = 0.4  # Texts that share less of their words are shown whole.
_MARKS = {"kept": "{}", "removed": "[-{}-]", "added": "{{+{}+}}"}


class Piece(NamedTuple):
    kind: Literal["kept", "removed", "added"]
    text: str


def changed_words(before: str, after: str) -> Iterator[Piece]:
    """Both texts in one. A long part that they share loses its middle."""
    old, new = (re.findall(r"\s*(?:\w+|\S)|\s+", text) for text in (before, after))
    matcher = SequenceMatcher(None, old, new)
    if matcher.ratio() < REWRITTEN:
        yield from (piece for piece in (Piece("removed", before), Piece("added", after)) if piece.text)
        return
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        removed, added = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        if tag == "equal":
            head, tail = removed[: AROUND if old_start or new_start else 0], removed[-AROUND:]
            tail = "" if (old_end, new_end) == (len(old), len(new)) else tail
            yield Piece("kept", f"{head}…{tail}" if len(removed) > 2 * AROUND else removed)
        else:
            yield from (piece for piece in (Piece("removed", removed), Piece("added", added)) if piece.text)


def pieces_of(change: ChangedOption) -> list[Piece]:
    """An option's two values. Only texts are compared word by word."""
    before, after = change["before"] or "", change["after"] or ""
    if change["option"] in ("system", "template", "tools", "prefill") or before == after:
        return list(changed_words(before, after))
    return [Piece("removed", before or "unset"), Piece("added", after or "unset")]


def marked(pieces: list[Piece]) -> str:
    """As in "Be [-brief-]{+kind+}."."""
    return "".join(_MARKS[kind].format(text) for kind, text in pieces)
