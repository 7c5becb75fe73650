"""Rules that are a user's regular expression, tried on the folded text and then as written."""

import re

from kdps.grading.folding import certainly_folded, folded, plain
from kdps.grading.mentions import is_past

# With these, more text can undo a match that doesn't reach the end.
_LOOKS_FURTHER = re.compile(r"\$|\\[Zz]|\(\?[!=>]|[*+?}]\+")
_WORD_OR_SYNTAX = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|(?P<word>\w(?:[’‑]?\w)++)")


class Pattern:
    """A regular expression whose own words are folded too, so that "can’t" finds "can't"."""

    def __init__(self, source: str) -> None:
        self._written = re.compile(source)
        self._folded = re.compile(_WORD_OR_SYNTAX.sub(_folded_word, source))
        self.can_settle = not _LOOKS_FURTHER.search(source)

    def search(self, text: str) -> re.Match[str] | None:
        return self._folded.search(folded(text)) or self._written.search(text)

    def first_match(self, text: str) -> str | None:
        """The first match, or its group named `key`."""
        match = self.search(text)
        if match is None:
            return None
        found = match["key" if "key" in match.re.groupindex else 0]
        return found and folded(found)

    def is_found_for_good(self, text: str) -> bool:
        matches = self._written.search(text), self._folded.search(certainly_folded(text))
        return any(match and is_past(match.string, match.end()) for match in matches)


def _folded_word(match: re.Match[str]) -> str:
    if match["word"] is None or match[0].isascii():
        return match[0]
    return re.escape(plain(match[0]))
