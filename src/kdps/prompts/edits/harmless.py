"""Edits that keep every word."""

import re
from collections.abc import Callable, Iterator

from kdps.prompts.edits.edit import Edit, Region

WORD = r"[^\W\d_]+(?:['’][^\W\d_]+)*"
_CASES: tuple[Callable[[str], str], ...] = (str.lower, str.capitalize, str.upper)
_OTHER_ENDINGS = {".": ("", "!", "..."), "?": ("", "??", "?!"), "!": ("", ".", "!!")}
_QUOTES = ('""', "''", "“”", "‘’")
_SEPARATORS = (":", " :", " -")
_LABEL_AND_SEPARATOR = r"(?m)^[ \t]*[^\W\d_]\w*(?: \w+)?(:| :| -)(?=\s|\Z)(?<! -(?= \d))"


def case_edits(region: Region) -> Iterator[Edit]:
    """All the words together, and then each one, in lower case, with a capital, and in capitals."""
    words = list(region.find(WORD))
    for group in words, *([word] for word in words):
        for recase in _CASES:
            changes = tuple(
                region.change(word.span(), new)
                for word in group
                if (new := recase(word[0])) != word[0] and new.casefold() == word[0].casefold()
            )
            if changes:
                yield Edit("case", changes)


def spacing_edits(region: Region) -> Iterator[Edit]:
    """Other white space at either end, between words, and before final punctuation."""
    for space in region.find(r"\A\s*|(?<=\S)\s*\Z"):
        for new in "", " ", "\n":
            if new != space[0]:
                yield Edit("spacing", (region.change(space.span(), new),))
    for space in region.find(r"(?<=\S)\s+(?=\S)"):
        for new in (" ", "\n", "\n\n") if "\n" in space[0] else (" ", "  ", "\n"):
            if new != space[0]:
                yield Edit("spacing", (region.change(space.span(), new),))
    for place in region.find(r"(?m)(?<=\w)(?=[.?!]+\s*$)"):
        yield Edit("spacing", (region.change(place.span(), " "),))


def punctuation_edits(region: Region, *, is_continued: bool) -> Iterator[Edit]:
    """Another mark at the end of a line, or none. A sentence that the model is to continue is never ended."""
    for mark in region.find(r"(?m)(?<=[^.?!\s])[.?!](?=[ \t\r]*$)"):
        for new in _OTHER_ENDINGS[mark[0]]:
            yield Edit("punctuation", (region.change(mark.span(), new),))
    for place in region.find(r"(?<=\w)(?=\s*\Z)"):
        for new in (":",) if is_continued else (":", "...", ".", "?"):
            yield Edit("punctuation", (region.change(place.span(), new),))


def quote_edits(region: Region) -> Iterator[Edit]:
    """Another style for each pair of quotation marks, and for each apostrophe."""
    for style in _QUOTES:
        opening, closing = map(re.escape, style)
        for pair in region.find(rf"(?<!\w)({opening})(?=\S).+?(?<=\S)({closing})(?!\w)"):
            for other in _QUOTES:
                if other != style:
                    yield Edit("quotes", tuple(region.change(pair.span(at + 1), other[at]) for at in (0, 1)))
    for mark in region.find(r"(?<=[^\W\d])['’](?=[^\W\d])"):
        yield Edit("quotes", (region.change(mark.span(), "’" if mark[0] == "'" else "'"),))


def separator_edits(region: Region) -> Iterator[Edit]:
    """Another separator after the labels that begin lines, as in "Q -" for "Q:": all together, and each one."""
    labels = list(region.find(_LABEL_AND_SEPARATOR))
    for group in labels, *([label] for label in labels):
        for new in _SEPARATORS:
            if changes := tuple(region.change(label.span(1), new) for label in group if label[1] != new):
                yield Edit("separator", changes)
