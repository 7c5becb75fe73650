"""Edits that keep every word, and the right answer. Where that is in doubt, there is no edit."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from kdps.questions.flip.edits.edit import Edit, Region

Spans: TypeAlias = Sequence[tuple[int, int]]

WORD = r"[^\W\d_]+(?:['’][^\W\d_]+)*"
_CASES: tuple[Callable[[str], str], ...] = (str.lower, str.capitalize, str.upper)
_OTHER_ENDINGS = {".": ("", "!", "..."), "?": ("", "??", "?!"), "!": ("", ".", "!!")}
_QUOTES = ('""', "''", "“”", "‘’")
_SEPARATORS = (":", " :", " -")
_LABEL_AND_SEPARATOR = r"(?m)^[ \t]*[^\W\d_]\w*(?: \w+)?(:| :| -)(?=\s|\Z)"
# Only before a sentence, or before nothing, is " -" surely no minus, and ":" no division.
_SENTENCE_FOLLOWS = re.compile(r"\s*\Z|\s+[\"'“]?(?:[A-Z][a-z]|[AI] [a-z]{2}|[^\x00-\u024f\W\d]{2})")
_CODE_OR_FORMULA = (
    r"(?s:```.*?(?:```|\Z))|`[^`\n]+`|\$\$?(?=\S)[^$\n]+(?<=\S)\$|\\\(.+?\\\)|\\\[.+?\\\]|\\[A-Za-z]+"
    r"|\b\w+://\S+|(?m:(?:^.*:)?\n(?:  |\t)[ \t]*+\S.*)"  # An address, or an indented line.
)
_QUOTED = r"""(?<!\w)(?:"[^"\n]+"|“[^”\n]+”|'[^'\n]+'|‘[^’\n]+’)(?!\w)"""
_OPERATOR_WITH_SPACES = r"(?<!\s)\s+[-+*/=<>^×÷−]+\s+|(?<=\d)\s+(?=\d)"
# Words whose case may carry meaning: variables, units, symbols and acronyms (x, 5 mW, Co, US).
_SYMBOL = re.compile(r".+[A-Z].*")
_BEFORE_A_SYMBOL = re.compile(r"(?:[-+*/=^_\d] ?|[<>] |\w\.)\Z")
_AFTER_A_SYMBOL = re.compile(r" ?[+*/=^_]| [<>]|[\d(]| - |\.\w")
# After a term, "!" is a factorial.
_ENDS_IN_A_TERM = re.compile(r"(?:[\d)\]]|(?<![^\W\d])[^\W\d])\Z")


def harmless_edits(region: Region, *, is_continued: bool) -> Iterator[Edit]:
    """The edits of every harmless kind. If `is_continued`, the response directly follows."""
    code = [match.span() for match in region.find(_CODE_OR_FORMULA)]
    quoted = code + [match.span() for match in region.find(_QUOTED)]
    sums = [match.span() for match in region.find(_OPERATOR_WITH_SPACES)]
    yield from _outside(code, punctuation_edits(region, is_continued=is_continued))
    yield from case_edits(region, quoted)
    yield from _outside(quoted + sums, spacing_edits(region))
    yield from _outside(code, quote_edits(region))
    yield from _outside(code, separator_edits(region))


def case_edits(region: Region, fixed: Spans = ()) -> Iterator[Edit]:
    """All the words together, and then each one, in lower case, with a capital, and in capitals."""
    words = [word for word in region.find(WORD) if not (_touches(fixed, *word.span()) or _is_symbol(word))]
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
        others = (" ", "\n", "\n\n") if "\n" in space[0] else (" ", "  ", "\n")
        for new in others:
            if new != space[0]:
                yield Edit("spacing", (region.change(space.span(), new),))
    for place in region.find(r"(?m)(?<=\w)(?=[.?!]+\s*$)"):
        if not (_ends_in_a_term(place) and place.string.startswith("!", place.end())):
            yield Edit("spacing", (region.change(place.span(), " "),))


def punctuation_edits(region: Region, *, is_continued: bool) -> Iterator[Edit]:
    """Change or drop the mark that ends a line. A sentence to be continued is never ended."""
    for mark in region.find(r"(?m)(?<=[^.?!\s])[.?!](?=[ \t\r]*$)"):
        for new in _OTHER_ENDINGS[mark[0]]:
            if not (_ends_in_a_term(mark) and (mark[0] == "!" or new in ("!", "..."))):
                yield Edit("punctuation", (region.change(mark.span(), new),))
    for place in region.find(r"(?<=\w)(?=\s*\Z)"):
        endings = (":",) if is_continued else (":", "...", ".", "?")
        for new in endings:
            if not (_ends_in_a_term(place) and new == "..."):
                yield Edit("punctuation", (region.change(place.span(), new),))


def quote_edits(region: Region) -> Iterator[Edit]:
    """Another style for each pair of quotation marks, and for each apostrophe."""
    for style in _QUOTES:
        opening, closing = map(re.escape, style)
        for pair in region.find(rf"(?<!\w)({opening})(?=\S).+?(?<=\S)({closing})(?!\w)"):
            for other in _QUOTES:
                if other != style:
                    changes = (region.change(pair.span(at + 1), other[at]) for at in (0, 1))
                    yield Edit("quotes", tuple(changes))
    for mark in region.find(r"(?<=[^\W\d])['’](?=[^\W\d])"):
        yield Edit("quotes", (region.change(mark.span(), "’" if mark[0] == "'" else "'"),))


def separator_edits(region: Region) -> Iterator[Edit]:
    """Change the separator after lines' labels, as "Q:" to "Q -": all together, and each one."""
    labels = list(region.find(_LABEL_AND_SEPARATOR))
    for group in labels, *([label] for label in labels):
        for new in _SEPARATORS:
            changes = tuple(region.change(each.span(1), new) for each in group if _may_become(each, new))
            if changes:
                yield Edit("separator", changes)


def _may_become(label: re.Match[str], separator: str) -> bool:
    if label[1] == separator:
        return False
    is_colon_after_a_word = " -" not in (label[1], separator) and not re.search(r"(?:\d| \w) ?:", label[0])
    return is_colon_after_a_word or bool(_SENTENCE_FOLLOWS.match(label.string, label.end()))


def _is_symbol(word: re.Match[str]) -> bool:
    before = word.string[max(word.start() - 2, 0) : word.start()]
    is_variable = len(word[0]) == 1 and word[0] not in "aAI" and word.string.strip() != word[0]
    if is_variable or _SYMBOL.fullmatch(word[0]):
        return True
    is_short_name = (
        len(word[0]) <= 2 and word[0] != "I" and word[0].istitle() and re.fullmatch(r"[\w,] ", before)
    )
    is_in_a_formula = _BEFORE_A_SYMBOL.search(before) or _AFTER_A_SYMBOL.match(word.string, word.end())
    return bool(is_short_name or (len(word[0]) <= 3 and is_in_a_formula))


def _ends_in_a_term(place: re.Match[str]) -> bool:
    return bool(_ENDS_IN_A_TERM.search(place.string[max(place.start() - 2, 0) : place.start()]))


def _outside(fixed: Spans, edits: Iterable[Edit]) -> Iterator[Edit]:
    for edit in edits:
        if not any(_touches(fixed, change.start, change.end) for change in edit.changes):
            yield edit


def _touches(spans: Spans, start: int, end: int) -> bool:
    return any(start < last and first < end for first, last in spans)
