"""A tokenizer's tokens as text. It depends on no setting, so an opened model computes it once."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from kdps.grading.folding import spelling_of
from kdps.models.prefixes import Tokens
from kdps.store.manifest import digest_of

if TYPE_CHECKING:  # Reading a run imports this module, and must not wait for transformers.
    from transformers import PreTrainedTokenizerBase

_WITHIN_NAMES = (*" -.,'’/:*", "**", " **")


class Vocabulary:
    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.tokenizer = tokenizer
        # Decoded alone, a response would lose its leading space under SentencePiece.
        self._anchor = self.encode("a")
        self._anchor_length = len(self.decode_alone(self._anchor))
        self._suspects: dict[tuple[str, ...], list[int]] = {}

    def encode(self, text: str) -> list[int]:
        """The tokens of a text, without BOS or EOS."""
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def encode_more(self, text: str) -> Tokens:
        """Encode a continuation, without the space that SentencePiece would put first."""
        joined = self.encode("a" + text)
        fits = joined[: len(self._anchor)] == self._anchor
        return tuple(joined[len(self._anchor) :] if fits else self.encode(text))

    def encode_after(self, tokens: Tokens, text: str) -> Tokens:
        """The tokens of text that follows these, which stay as they are."""
        before = self.decode(tokens[-1:])
        own = self.encode(before)
        joined = self.encode(before + text)
        if own and joined[: len(own)] == own:
            return tuple(joined[len(own) :])
        return self.encode_more(text)

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of tokens that continue other text."""
        return self.decode_alone([*self._anchor, *tokens])[self._anchor_length :]

    def decode_alone(self, tokens: Sequence[int]) -> str:
        return str(
            self.tokenizer.decode(tokens, skip_special_tokens=False, clean_up_tokenization_spaces=False)
        )

    @cached_property
    def pieces(self) -> list[str]:
        """Each token's text."""
        return [self.decode([token]) for token in range(len(self.tokenizer))]

    @cached_property
    def tokens_by_initial(self) -> dict[str, list[int]]:
        """The tokens by their first character that isn't white space."""
        tokens = defaultdict(list)
        for token, piece in enumerate(self.pieces):
            tokens[piece.lstrip()[:1]].append(token)
        return dict(tokens)

    @cached_property
    def tokens_by_spelling(self) -> dict[str, list[int]]:
        """The tokens by their letters and digits, and the few others that occur within names."""
        tokens = defaultdict(list)
        for token, piece in enumerate(self.pieces):
            spelling = spelling_of(piece)
            if spelling.strip() or piece in _WITHIN_NAMES:
                tokens[spelling].append(token)
        return dict(tokens)

    @cached_property
    def byte_tokens(self) -> frozenset[int]:
        """SentencePiece's byte tokens. One outside a valid character garbles its neighbours."""
        names = self.tokenizer.get_vocab().items()
        return frozenset(token for name, token in names if re.fullmatch("<0x[0-9A-F]{2}>", name))

    @cached_property
    def names(self) -> list[str | None]:
        """Each token's name in the tokenizer's own list."""
        return list(self.tokenizer.convert_ids_to_tokens(list(range(len(self.tokenizer)))))

    @cached_property
    def digest(self) -> str:
        return digest_of(self.tokenizer.get_vocab())

    def stop_suspects(self, stops: tuple[str, ...]) -> list[int]:
        """Tokens that may complete a stop string: they hold or end one, or split a character."""
        if stops not in self._suspects:
            ends = tuple(stop[at:] for stop in stops for at in range(1, len(stop)))
            self._suspects[stops] = [
                token
                for token, piece in enumerate(self.pieces)
                if piece.startswith(ends) or "\ufffd" in piece or any(stop in piece for stop in stops)
            ]
        return self._suspects[stops]


def agree(first: Sequence[str | None], other: Sequence[str | None]) -> bool:
    """Whether two vocabularies have the same token at each id. One may have more at its end."""
    return all(a == b for a, b in zip(first, other, strict=False))
