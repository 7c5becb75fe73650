"""What a prefix's text says about its answer."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kdps.grading.interface import Rule
from kdps.grading.stops import before_stop, certain_part
from kdps.models.engine import Engine
from kdps.models.prefixes import Tokens
from kdps.search.contest import is_read_whole

# The last tokens, or characters, are read first, to see if a whole text is worth reading.
RECENT, TAIL = 12, 120


class Closed(NamedTuple):
    """A response that has ended, or a prefix whose answer no continuation can change.

    One that kdps itself has ended `is_unfinished`. It has no answer, and might have had any.
    """

    answer: str | None
    text: str
    is_cut_off: bool = False
    is_unfinished: bool = False


@dataclass(frozen=True)
class Reader:
    """Reads responses of up to `max_length` tokens under a rule. `pieces` has each token's text."""

    rule: Rule
    max_length: int
    decode: Callable[[Tokens], str]
    pieces: Sequence[str]
    stop_tokens: Collection[int] = ()
    stops: Sequence[str] = ()
    byte_tokens: Collection[int] = ()
    are_labels: bool = False  # A classifier's, which are whole at one token.
    wants_whole: bool = False  # Whether the limit is kdps's, and no part of the deployment.

    def read(self, prefix: Tokens, before: str, token: int) -> Closed | str:
        """What the token closes the prefix to, or else their text. `before` is the prefix's."""
        rule, stops, is_last = self.rule, self.stops, len(prefix) + 1 >= self.max_length
        if token in self.stop_tokens:
            return Closed(rule.answer(before), before)
        is_byte = token in self.byte_tokens
        text = before + (self.pieces[token] if token < len(self.pieces) else "\ufffd")
        if is_byte or "\ufffd" in text:  # Parts of characters don't decode one by one.
            text = self.decode((*prefix, token))
        ended = before_stop(text, stops)
        if len(ended) < len(text):
            return Closed(rule.answer(ended), ended)
        if rule.is_settled and not is_byte:
            certain = certain_part(text, stops)
            may_be = is_last or is_read_whole(len(prefix) + 1) or rule.settles_alone(certain[-TAIL:])
            if may_be and rule.is_settled(certain):
                return Closed(rule.answer(certain), text)
        if is_last and self.wants_whole:
            return Closed(None, text, is_cut_off=True, is_unfinished=True)
        return Closed(rule.answer(text), text, is_cut_off=not self.are_labels) if is_last else text

    def children(self, prefix: Tokens, tokens: Iterable[int], stem: str = "") -> Iterator[Closed | str]:
        """What each next token closes the prefix to, or else the stem of all the answers that it can still reach."""
        before = self.decode(prefix)
        for token in tokens:
            reading = self.read(prefix, before, token)
            yield reading if isinstance(reading, Closed) else self.stem_of(reading, token) or stem

    def stem_of(self, text: str, last: int) -> str | None:
        """The stem of an open text with that last token, if it shows one."""
        if self.rule.stem is None or last in self.byte_tokens:
            return None
        return self.rule.stem(certain_part(text, self.stops))

    def says_yes(self, text: str) -> bool:
        """Whether the text so far is a "yes", by something near its end."""
        is_near_end = len(text) <= TAIL or (self.rule.bare or self.rule).answer(text[-TAIL:]) == "yes"
        return is_near_end and self.rule.answer(text) == "yes"

    def turning_to_yes(self, prefix: Tokens, tokens: Iterable[int]) -> list[int]:
        """Some of the tokens with which the text so far would be a "yes", where it isn't one yet."""
        end, bare = self.decode(prefix[-RECENT:]), self.rule.bare or self.rule
        found = [t for t in tokens if t < len(self.pieces) and bare.answer(end + self.pieces[t]) == "yes"]
        if not found or self.rule.answer(self.decode(prefix)) == "yes":
            return []
        return [token for token in found if self.rule.answer(self.decode((*prefix, token))) == "yes"]

    def whole(self, tokens: Tokens) -> tuple[Tokens, Closed] | None:
        """The tokens as far as their answer is open, and what closes it. None if nothing does."""
        text = ""
        for at, token in enumerate(tokens):
            reading = self.read(tokens[:at], text, token)
            if isinstance(reading, Closed):
                return tokens[: at + 1], reading
            text = reading
        return None


def reader_for(engine: Engine, rule: Rule, limit: int) -> Reader:
    if engine.labels:
        return Reader(replace(rule, stem=None), 1, engine.decode, engine.labels, are_labels=True)
    vocabulary, settings = engine.tokenization.vocabulary, engine.settings
    return Reader(
        rule,
        limit,
        engine.decode,
        vocabulary.pieces,
        engine.stop_tokens,
        settings.stops,
        vocabulary.byte_tokens,
        wants_whole=settings.whole_replies,
    )
