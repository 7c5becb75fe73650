"""What a prefix's text says about its answer."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kdps.grading.interface import Rule
from kdps.grading.stops import before_stop, certain_part
from kdps.models.prefixes import Tokens


class Closed(NamedTuple):
    """A response that has ended, or a prefix whose answer no continuation can change."""

    answer: str | None
    text: str
    is_cut_off: bool = False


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

    def children(self, prefix: Tokens, tokens: Iterable[int], stem: str = "") -> Iterator[Closed | str]:
        """What each next token closes the prefix to, or else the stem of all the answers that it can still reach."""
        before, is_last = self.decode(prefix), len(prefix) + 1 >= self.max_length
        rule, stops = self.rule, self.stops
        for token in tokens:
            if token in self.stop_tokens:
                yield Closed(rule.answer(before), before)
                continue
            is_byte = token in self.byte_tokens
            text = before + (self.pieces[token] if token < len(self.pieces) else "\ufffd")
            if is_byte or "\ufffd" in text:  # Parts of characters don't decode one by one.
                text = self.decode((*prefix, token))
            ended = before_stop(text, stops)
            if len(ended) < len(text):
                yield Closed(rule.answer(ended), ended)
                continue
            certain = certain_part(text, stops)
            if rule.is_settled and not is_byte and rule.is_settled(certain):
                yield Closed(rule.answer(certain), text)
            elif is_last:
                yield Closed(rule.answer(text), text, is_cut_off=not self.are_labels)
            else:
                yield rule.stem(certain) if rule.stem and not is_byte else stem

    def whole(self, tokens: Tokens) -> tuple[Tokens, Closed] | None:
        """The tokens as far as their answer is open, and what closes it. None if nothing does."""
        for at, token in enumerate(tokens):
            (reading,) = self.children(tokens[:at], [token])
            if isinstance(reading, Closed):
                return tokens[: at + 1], reading
        return None
