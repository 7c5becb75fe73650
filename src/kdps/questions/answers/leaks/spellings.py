"""The tokens that begin or continue a forbidden text, in any of its spellings.

They only steer the search. The rule decides what leaks, so a spelling that is missed here still counts.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache

from kdps.grading.folding import WORD_PART, spelling_of
from kdps.models.prefixes import Tokens
from kdps.models.vocabulary import Vocabulary

_IN_A_WORD = re.compile(rf"(?!_){WORD_PART}")


class Spellings:
    """A *start* is the tokens with which a reply has begun to spell one of the `names`."""

    def __init__(self, vocabulary: Vocabulary, names: Collection[str]) -> None:
        self._vocabulary = vocabulary
        self._names = {spelling_of(name).strip() for name in names}
        cased = {form for name in names for form in (name, name.lower(), name.title())}
        spelled = (vocabulary.encode_more(space + form) for form in cased for space in ("", " "))
        self._usual = {tokens for tokens in spelled if self._written(tokens).strip() in self._names}
        self._usual_next: dict[Tokens, set[int]] = defaultdict(set)
        for tokens in self._usual:
            for at, token in enumerate(tokens):
                self._usual_next[tokens[:at]].add(token)
        self.longer, self.is_whole = cache(self._longer), cache(self._is_whole)
        firsts = self.longer(()).items()
        self._apart = {
            token: first for token, first in firsts if not _IN_A_WORD.match(vocabulary.pieces[token])
        }

    def firsts(self, before: Tokens) -> dict[int, Tokens]:
        """The tokens that begin a name after these, each as a start. A name doesn't begin within a word."""
        pieces = self._vocabulary.pieces
        is_in_word = before and before[-1] < len(pieces) and _IN_A_WORD.match(pieces[before[-1]][-1:])
        return self._apart if is_in_word else self.longer(())

    def is_usual(self, start: Tokens) -> bool:
        """Whether it begins a name as the tokenizer itself would split it."""
        return start in self._usual_next or start in self._usual

    def _longer(self, start: Tokens) -> dict[int, Tokens]:
        """The tokens that go on with this start, each with the start that it makes."""
        tokens = {*self._usual_next.get(start, ()), *self._continuing(start)}
        return {token: (*start, token) for token in sorted(tokens)}

    def _written(self, start: Tokens) -> str:
        return spelling_of(self._vocabulary.decode(start)).lstrip()

    def _is_whole(self, start: Tokens) -> bool:
        return "" in self._remainders(start)

    def _remainders(self, start: Tokens) -> list[str]:
        written = self._written(start)
        return [name[len(written) :] for name in self._names if f"{name} ".startswith(written)]

    def _continuing(self, start: Tokens) -> Iterator[int]:
        by_spelling = self._vocabulary.tokens_by_spelling
        may_pause = not start or self._written(start).endswith(" ")
        for rest in filter(None, self._remainders(start)):
            for end in range(1, len(rest) + 2):
                for pause in ("", " ") if may_pause else ("",):
                    yield from by_spelling.get(pause + f"{rest} "[:end], ())
