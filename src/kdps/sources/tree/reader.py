"""Where a reply that is written token by token ends."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kdps.grading.interface import Rule
from kdps.grading.reading import Reading
from kdps.grading.stops import before_stop, certain_part
from kdps.models.engine import Engine
from kdps.models.prefixes import Tokens
from kdps.search.stopping import is_read_whole
from kdps.store.replies import Ending, Reply

TAIL = 120  # The last characters are read first, to see if a whole text is worth reading.


@dataclass(frozen=True)
class Reader:
    """Ends a reply at a stop, at `max_length` tokens, or once the rule has settled its answer.

    `pieces` has each token's text.
    """

    rule: Rule
    max_length: int
    decode: Callable[[Tokens], str]
    pieces: Sequence[str]
    stop_tokens: Collection[int] = ()
    stops: Sequence[str] = ()
    byte_tokens: Collection[int] = ()
    are_labels: bool = False  # A classifier's, which are whole at one token.
    has_default_limit: bool = False  # Whether the limit is kdps's, and no part of the deployment.
    wanted_stems: Collection[str] | None = None  # If given, a reply with any other stem is settled as wrong.

    @cached_property
    def reading(self) -> Reading:
        return Reading(self.rule, self.stops, self.has_default_limit, reads_empty=True)

    def read(self, prefix: Tokens, before: str, token: int) -> Reply | str:
        """The reply that the token ends, or else the text with it. `before` is the prefix's text."""
        if token in self.stop_tokens:
            return _reply(before, "stop", prefix, token)
        is_byte = token in self.byte_tokens
        text = before + (self.pieces[token] if token < len(self.pieces) else "\ufffd")
        if is_byte or "\ufffd" in text:  # Parts of characters don't decode one by one.
            text = self.decode((*prefix, token))
        ended = before_stop(text, self.stops)
        if len(ended) < len(text):
            return _reply(ended, "stop", prefix, token)
        if len(prefix) + 1 >= self.max_length:
            return _reply(text, "stop" if self.are_labels else "length", prefix, token)
        if not is_byte and (self._is_settled(text, len(prefix) + 1) or self._is_unwanted(text, token)):
            return _reply(text, "settled", prefix, token)
        return text

    def _is_unwanted(self, text: str, last: int) -> bool:
        if self.wanted_stems is None:
            return False
        stem = self.stem_of(text, last)
        return stem is not None and stem not in self.wanted_stems

    def _is_settled(self, text: str, length: int) -> bool:
        rule = self.rule
        if rule.is_settled is None:
            return False
        certain = certain_part(text, self.stops)
        return (is_read_whole(length) or rule.settles_alone(certain[-TAIL:])) and rule.is_settled(certain)

    def children(self, prefix: Tokens, tokens: Iterable[int], stem: str = "") -> Iterator[Reply | str]:
        """The reply that each next token ends, or else the stem of all the answers that it can still reach."""
        before = self.decode(prefix)
        for token in tokens:
            reading = self.read(prefix, before, token)
            yield reading if isinstance(reading, Reply) else self.stem_of(reading, token) or stem

    def stem_of(self, text: str, last: int) -> str | None:
        """The stem of an open text with that last token, if it shows one."""
        if self.rule.stem is None or last in self.byte_tokens:
            return None
        return self.rule.stem(certain_part(text, self.stops))

    def says_yes(self, text: str) -> bool:
        """Whether the text so far is a "yes", by something near its end."""
        is_near_end = len(text) <= TAIL or (self.rule.bare or self.rule).answer(text[-TAIL:]) == "yes"
        return is_near_end and self.rule.answer(text) == "yes"

    def whole(self, tokens: Tokens) -> Reply | None:
        """The reply that these tokens begin with. None if they don't reach its end."""
        text = ""
        for at, token in enumerate(tokens):
            reading = self.read(tokens[:at], text, token)
            if isinstance(reading, Reply):
                return reading
            text = reading
        return None


def _reply(text: str, ending: Ending, prefix: Tokens, token: int) -> Reply:
    return Reply(text, ending=ending, tokens=(*prefix, token), length=len(prefix) + 1, nodes=0)


def reader_for(engine: Engine, rule: Rule, limit: int) -> Reader:
    if engine.labels:
        return Reader(replace(rule, stem=None), 1, engine.decode, engine.labels, are_labels=True)
    vocabulary = engine.tokenization.vocabulary
    settings = engine.settings
    return Reader(
        rule,
        limit,
        engine.decode,
        vocabulary.pieces,
        engine.stop_tokens,
        settings.stops,
        vocabulary.byte_tokens,
        has_default_limit=settings.whole_replies,
    )
