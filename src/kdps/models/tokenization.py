"""From prompts to token ids, and from responses back to text."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from kdps.errors import KdpsError, PromptError, first_line
from kdps.models.prefixes import Tokens, shared_length
from kdps.models.vocabulary import Vocabulary
from kdps.settings.measuring import Settings
from kdps.store.records import Messages, Prompt

if TYPE_CHECKING:  # Reading a run comes by here, and must not wait for transformers.
    from transformers import PreTrainedTokenizerBase

_MARK = "kdps"
_EXCHANGE: Messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": _MARK}]
_OPENS = re.compile(r"""(?:[\s(\[{“‘«$€£]|\s["'`])\Z""")  # No space follows these,
_CLOSES = re.compile(r"[.,;:!?]+(?:\s|\Z)")  # and none comes before these.
_DATE = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_RESERVED = (
    "conversation",
    "messages",
    "chat_template",
    "tokenize",
    "add_generation_prompt",
    "continue_final_message",
)


class Placed(NamedTuple):
    """A prompt's tokens, and after them those of each given response."""

    prompt: Tokens
    responses: list[Tokens]


class Tokenization:
    """A tokenizer under a run's settings, in which `chat` is decided.

    `today` is the date that chat templates print, so that a run resumed tomorrow has the same prompts.
    """

    def __init__(self, vocabulary: Vocabulary, settings: Settings, today: datetime) -> None:
        self.vocabulary, self._tokenizer = vocabulary, vocabulary.tokenizer
        self._encode, self.decode = vocabulary.encode, vocabulary.decode
        self._settings = settings
        template = self._tokenizer.get_chat_template() if settings.chat else ""
        self._template = _DATE.sub(lambda call: json.dumps(today.strftime(call[2])), template)
        self._start = self._start_tokens()

    def encode(self, prompt: Prompt) -> Tokens:
        """Exactly the tokens before the scored response: the prompt's are fixed before the prefill's."""
        text = self._rendered(prompt)
        tokens = self._encode(text)
        if not tokens:
            raise PromptError("The tokenizer gives no tokens for this prompt. Check that it fits the model.")
        if prefill := self._settings.prefill:
            joined = self._encode(text + prefill)  # Alone, SentencePiece would put a space before it.
            tokens = joined if joined[: len(tokens)] == tokens else tokens + self._encode(prefill)
        return self._started(tokens)

    def place(self, prompt: Prompt, responses: Sequence[str], *, verbatim: bool = False) -> Placed:
        """The tokens of the prompt and of each response, as they are in the joined text.

        Unless they are `verbatim`, the responses follow the separator that a writer would put before them. Where
        a token spans the seam, as after a trailing space, the prompt's part of it moves into every response.
        """
        before = self._rendered(prompt) + self._settings.prefill
        head = self._started(self._encode(before))
        texts = [text if verbatim else self._separator(before, text) + text for text in responses]
        joined = [self._started(self._encode(before + text)) for text in texts]
        kept = min(shared_length([head, *joined]), min(map(len, joined)) - 1)
        if kept < 1:
            raise PromptError("The prompt and the response make a single token. Lengthen the prompt.")
        return Placed(head[:kept], [tokens[kept:] for tokens in joined])

    def spell(self, prompt: Prompt, response: str) -> Tokens:
        """The tokens of a response after the whole prompt, which an open search never changes."""
        with suppress(PromptError):
            placed = self.place(prompt, [response])
            if placed.prompt == self.encode(prompt):
                return placed.responses[0]
        return self.vocabulary.encode_more(
            self._separator(self._rendered(prompt) + self._settings.prefill, response) + response
        )

    def loses_system_turn(self, prompt: Prompt) -> bool:
        """Whether the prompt has a system message that the chat template leaves out."""
        return (
            bool(self._settings.chat)
            and self._conversation(prompt)[0]["role"] == "system"
            and self._drops_system
        )

    @property
    def start_text(self) -> str:
        """What the tokenizer puts before a prompt that has no chat template."""
        return "" if self._settings.chat else self.vocabulary.decode_alone(self._start)

    def completes_stop(self, tokens: Tokens) -> bool:
        text = self.decode(tokens)
        return any(stop in text for stop in self._settings.stop)

    def end_tokens(self) -> list[int]:
        """The tokens that end a reply: in a chat the template's special one, and then the tokenizer's EOS."""
        eos = [token for token in [self._tokenizer.eos_token_id] if token is not None]
        if not self._settings.chat:
            return eos
        try:
            _, mark, after = self._render(_EXCHANGE, reply=False).rpartition(_MARK)
        except PromptError:
            return eos
        special = {at for at, token in self._tokenizer.added_tokens_decoder.items() if token.special}
        closing = [token for token in self._encode(after) if mark and self.decode([token]).strip()]
        return [token for token in closing[:1] if token in special] + eos

    def _rendered(self, prompt: Prompt) -> str:
        return self._render(self._conversation(prompt)) if self._settings.chat else plain_text(prompt)

    def _started(self, tokens: list[int]) -> Tokens:
        """The tokens with exactly one BOS. A chat template holds its own, and so may a prompt."""
        has_start = self._settings.chat or tokens[: len(self._start)] == self._start
        return tuple(tokens) if has_start else (*self._start, *tokens)

    def _separator(self, before: str, response: str) -> str:
        """What a writer would put between the text so far and the response."""
        if response[:1].isspace():
            return ""
        if self._settings.chat and not self._settings.prefill:
            return self._reply_separator
        is_wide = any(unicodedata.east_asian_width(each) in "WF" for each in before[-1:] + response[:1])
        is_joined = (
            _OPENS.search(before[-2:]) or _CLOSES.match(response) or before.endswith(self._special_texts)
        )
        return "" if is_wide or is_joined else " "

    @cached_property
    def _special_texts(self) -> tuple[str, ...]:
        return tuple(
            token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special
        )

    @cached_property
    def _reply_separator(self) -> str:
        """The white space that the chat template puts between its request for a reply and the reply."""
        with suppress(PromptError):
            asking, whole = self._render(_EXCHANGE[:1]), self._render(_EXCHANGE, reply=False)
            between = whole.rpartition(_MARK)[0].removeprefix(asking)
            return between if between.isspace() else ""
        return ""

    @cached_property
    def _drops_system(self) -> bool:
        with suppress(PromptError):
            return _MARK not in self._render([{"role": "system", "content": _MARK}, _EXCHANGE[0]])
        return False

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
