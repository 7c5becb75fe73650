"""An edit, and the text that several make together."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from kdps.questions.flip.edits.kinds import Kind


class Change(NamedTuple):
    """Puts `text` in place of the original's characters from `start` to `end`."""

    start: int
    end: int
    text: str


class Edit(NamedTuple):
    """Changes that count as one. Of listed choices it may give a new `order`, or new `labels`.

    An edit with `tools` only reorders the tools, and that field is the permutation.
    """

    kind: Kind
    changes: tuple[Change, ...]
    order: tuple[int, ...] = ()  # For each place in the list, the choice that stands there.
    labels: tuple[str, ...] = ()
    tools: tuple[int, ...] = ()

    def clashes(self, other: "Edit") -> bool:
        """Whether both change a character, insert at one place, or move the tools."""
        return bool(self.tools and other.tools) or any(
            (a.start < b.end and b.start < a.end) or a[:2] == b[:2]
            for a in self.changes
            for b in other.changes
        )


class Region(NamedTuple):
    """The part of a text that may be edited."""

    text: str
    start: int
    end: int

    def find(self, pattern: str) -> Iterator[re.Match[str]]:
        """The matches within the region alone, with their places counted from its start."""
        return re.finditer(pattern, self.text[self.start : self.end])

    def change(self, span: tuple[int, int], text: str) -> Change:
        return Change(self.start + span[0], self.start + span[1], text)


def applied(text: str, edits: Iterable[Edit]) -> tuple[str, list[tuple[int, int]]]:
    """The text after edits that don't clash, and where in it each change stands."""
    result = ""
    marks = []
    done = 0
    for start, end, new in sorted(change for edit in edits for change in edit.changes):
        result += text[done:start] + new
        marks.append((len(result) - len(new), len(result)))
        done = end
    return result + text[done:], marks


def before_and_after(text: str, edit: Edit) -> tuple[str, str]:
    """The stretch that the edit changes, with the words that it touches."""
    start = min(edit.changes).start
    end = max(edit.changes).end
    while start and not text[start - 1].isspace():
        start -= 1
    while end < len(text) and not text[end].isspace():
        end += 1
    edited, _ = applied(text, [edit])
    return text[start:end], edited[start : end + len(edited) - len(text)]


def words_in(regions: Sequence[Region]) -> list[Change]:
    """Each run of characters between white space, as a change that replaces it by itself."""
    return [region.change(word.span(), word[0]) for region in regions for word in region.find(r"\S+")]
