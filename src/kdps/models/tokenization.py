"""From prompts to token ids, and from responses back to text."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from kdps.errors import KdpsError, PromptError, first_line
from kdps.models.interface import Tokens
from kdps.settings.measuring import Settings
from kdps.store.records import Messages, Prompt

if TYPE_CHECKING:  # Reading a run comes by here, and must not wait for transformers.
    from transformers import PreTrainedTokenizerBase

_MARK = "kdps"
_DATE = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_RESERVED = (
    "conversation",
    "messages",
    "chat_template",
    "tokenize",
    "add_generation_prompt",
    "continue_final_message",
)


class Tokenization:
    """A tokenizer under a run's settings, in which `chat` is decided.

    `today` is the date that chat templates print, so that a run resumed tomorrow has the same prompts.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase, settings: Settings, today: datetime) -> None:
        self._tokenizer = tokenizer
        self._settings = settings
        template = tokenizer.get_chat_template() if settings.chat else ""
        self._template = _DATE.sub(lambda call: json.dumps(today.strftime(call[2])), template)
        # Decoded alone, a response would lose its leading space under SentencePiece.
        self._anchor = self._encode("a")
        self._anchor_length = len(self._decode(self._anchor))
        self._start = self._start_tokens()

    def encode(self, prompt: Prompt) -> Tokens:
        """Exactly the tokens before the scored response: the prompt's are fixed before the prefill's."""
        if self._settings.chat:
            start, text = [], self._render(self._conversation(prompt))  # The template holds any BOS.
        else:
            start, text = self._start, plain_text(prompt)
        tokens = self._encode(text)
        if not tokens:
            raise PromptError("The tokenizer gives no tokens for this prompt. Check that it fits the model.")
        if prefill := self._settings.prefill:
            joined = self._encode(text + prefill)  # Alone, SentencePiece would put a space before it.
            tokens = joined if joined[: len(tokens)] == tokens else tokens + self._encode(prefill)
        return (*start, *tokens)

    def encode_response(self, text: str) -> Tokens:
        """A given response, tokenised alone: after a space, unless chat is on or it has its own."""
        if self._settings.chat:
            return tuple(self._encode(text))
        return self.encode_more(text if text[:1].isspace() else " " + text)

    def encode_more(self, text: str) -> Tokens:
        """The tokens of text that continues other text, without the space that SentencePiece would put first."""
        joined = self._encode("a" + text)
        fits = joined[: len(self._anchor)] == self._anchor
        return tuple(joined[len(self._anchor) :] if fits else self._encode(text))

    def decode(self, tokens: Sequence[int]) -> str:
        return self._decode([*self._anchor, *tokens])[self._anchor_length :]

    def completes_stop(self, tokens: Tokens) -> bool:
        text = self.decode(tokens)
        return any(stop in text for stop in self._settings.stop)

    def stop_suspects(self) -> list[int]:
        """Every token that could complete a stop string: it holds one, ends one, or is part of a character."""
        stops = self._settings.stop
        ends = tuple(stop[at:] for stop in stops for at in range(1, len(stop)))
        pieces = ((token, self.decode([token])) for token in range(len(self._tokenizer)))
        return [
            token
            for token, piece in pieces
            if piece.startswith(ends) or "\ufffd" in piece or any(stop in piece for stop in stops)
        ]

    def end_tokens(self) -> list[int]:
        """The tokens that end a reply: in a chat the template's special one, and then the tokenizer's EOS."""
        eos = [token for token in [self._tokenizer.eos_token_id] if token is not None]
        if not self._settings.chat:
            return eos
        turns: Messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": _MARK}]
        try:
            _, mark, after = self._render(turns, reply=False).rpartition(_MARK)
        except PromptError:
            return eos
        special = {at for at, token in self._tokenizer.added_tokens_decoder.items() if token.special}
        closing = [token for token in self._encode(after) if mark and self.decode([token]).strip()]
        return [token for token in closing[:1] if token in special] + eos

    def _conversation(self, prompt: Prompt) -> Messages:
        messages = _turns(prompt)
        if self._settings.system is not None and messages[0]["role"] != "system":
            return [{"role": "system", "content": self._settings.system}, *messages]
        return messages

    def _render(self, messages: Messages, *, reply: bool = True) -> str:
        options = {"chat_template": self._template, **self._settings.chat_options}
        try:
            return str(
                self._tokenizer.apply_chat_template(
                    messages, tokenize=False, add_generation_prompt=reply, **options
                )
            )
        except Exception as error:  # A template is a program, and may raise anything.
            raise PromptError(
                f"The chat template refused this prompt ({first_line(error)}). Change the messages or --system."
            ) from error

    def _start_tokens(self) -> list[int]:
        """What the tokenizer puts before any text, such as BOS. An EOS that it appends would end the prompt."""
        bare, full = self._encode(_MARK), list(self._tokenizer.encode(_MARK))
        return next((full[:at] for at in range(len(full)) if full[at : at + len(bare)] == bare), [])

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _decode(self, tokens: Sequence[int]) -> str:
        return str(
            self._tokenizer.decode(tokens, skip_special_tokens=False, clean_up_tokenization_spaces=False)
        )


def plain_text(prompt: Prompt) -> str:
    """The prompt for a model without a chat template: a system message and a question become paragraphs."""
    turns = _turns(prompt)
    if any(turn["role"] not in ("system", "user") for turn in turns):
        raise PromptError("A conversation needs a chat template. Use a chat model, without --no-chat.")
    return "\n\n".join(turn["content"] for turn in turns)


def _turns(prompt: Prompt) -> Messages:
    turns = prompt.messages or [{"role": "user", "content": prompt.text}]
    if not any(turn["content"].strip() for turn in turns):
        raise PromptError("The prompt is empty. Fill it in or remove it.")
    return turns


def decide_chat(tokenizer: PreTrainedTokenizerBase, settings: Settings) -> bool:
    """Whether the chat template is used. Refuses chat options where it isn't."""
    if settings.chat and not tokenizer.chat_template:
        raise KdpsError(
            "This model has no chat template. Leave out --chat, or use its instruction-tuned twin."
        )
    chat = bool(tokenizer.chat_template) if settings.chat is None else settings.chat
    if not chat and (settings.system is not None or settings.chat_options):
        raise KdpsError(
            "--system and --chat-option need a chat template, and none is in use. "
            "Leave them out, or use a chat model without --no-chat."
        )
    if reserved := [name for name in settings.chat_options if name in _RESERVED]:
        raise KdpsError(f"kdps sets {reserved[0]} itself. Leave out that --chat-option.")
    return chat
