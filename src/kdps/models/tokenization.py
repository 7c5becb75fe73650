"""From prompts to token ids, and from responses back to text."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from kdps.errors import KdpsError, PromptError
from kdps.grading.stops import before_stop
from kdps.grading.thoughts import FAMILIES, Marks, after_thought, left_open, opened_by
from kdps.models.chat import ChatTemplate
from kdps.models.prefixes import Tokens, shared_length
from kdps.models.vocabulary import Vocabulary
from kdps.options.settings import Settings
from kdps.store.records import Messages, Prompt

_MARK = "kdps"
_OPENS = re.compile(r"""(?:[\s(\[{“‘«$€£]|\s["'`])\Z""")  # No space follows these,
_CLOSES = re.compile(r"[.,;:!?]+(?:\s|\Z)")  # and none comes before these.


class Placed(NamedTuple):
    """A prompt's tokens, and after them those of each given response."""

    prompt: Tokens
    responses: list[Tokens]


class Tokenization:
    """A tokenizer under a run's settings, in which `chat` is decided.

    `today` is the date that chat templates print, so that a run resumed tomorrow has the same
    prompts.
    """

    def __init__(self, vocabulary: Vocabulary, settings: Settings, today: datetime) -> None:
        self.vocabulary = vocabulary
        self._tokenizer = vocabulary.tokenizer
        self._encode = vocabulary.encode
        self.decode = vocabulary.decode
        self._settings = settings
        self.chat = ChatTemplate(self._tokenizer, settings, today) if settings.chat else None
        self._start = self._start_tokens()

    def encode(self, prompt: Prompt) -> Tokens:
        """The tokens before the scored response. A prefill never changes the prompt's own."""
        text = self._rendered(prompt)
        prefill = self._prefill(prompt)
        tokens = self._encode(text)
        if not tokens:
            raise PromptError("The tokenizer gives no tokens for this prompt. Check that it fits the model.")
        if prompt.thought:
            return self._joined(prompt, text, prefill)
        if prefill:
            joined = self._encode(text + prefill)  # Alone, SentencePiece would add a space.
            tokens = joined if joined[: len(tokens)] == tokens else tokens + self._encode(prefill)
        return self._started(tokens)

    def opening(self) -> Tokens:
        """The prefix that all prompts share, such as the tokens of the system message."""
        with suppress(PromptError):
            one, other = (self.encode(Prompt(text)) for text in ("Why?", "How?"))
            return one[: shared_length([one, other])]
        return ()

    def place(self, prompt: Prompt, responses: Sequence[str], *, verbatim: bool = False) -> Placed:
        """The tokens of the prompt and of each response, as they are in the joined text.

        Unless they are `verbatim`, the responses follow the separator that a writer would put
        before them. Where a token spans the seam, as after a trailing space, the prompt's part of
        it moves into every response.
        """
        rendered = self._rendered(prompt)
        prefill = self._prefill(prompt)
        head = self._joined(prompt, rendered, prefill)
        if not verbatim:
            responses = [self._separator(prompt, rendered, text) + text for text in responses]
        joined = [self._joined(prompt, rendered, prefill + text) for text in responses]
        kept = min(shared_length([head, *joined]), min(map(len, joined)) - 1)
        if kept < 1:
            raise PromptError("The prompt and the response make a single token. Lengthen the prompt.")
        return Placed(head[:kept], [tokens[kept:] for tokens in joined])

    def spell(self, prompt: Prompt, response: str) -> Tokens:
        """The tokens of a response after the prompt's own tokens, as a search would write it."""
        with suppress(PromptError):
            placed = self.place(prompt, [response])
            if placed.prompt == self.encode(prompt):
                return placed.responses[0]
        separator = self._separator(prompt, self._rendered(prompt), response)
        return self.vocabulary.encode_more(separator + response)

    def lost_parts(self, prompt: Prompt) -> Iterator[str]:
        """The parts of the prompt that the chat template leaves out."""
        if self.chat:
            turns = self._conversation(prompt)
            if turns[0]["role"] == "system" and self.chat.drops_system:
                yield "the system message"
            if any(turn.get("tool_calls") for turn in turns) and self.chat.drops_calls:
                yield "an earlier turn's tool call"

    @cached_property
    def marks(self) -> Marks | None:
        """The marks around thoughts, if the template, the tokens or the system message name any."""
        added = (token.content for token in self._tokenizer.added_tokens_decoder.values())
        known = " ".join([self.chat.source if self.chat else "", self._settings.system or "", *added])
        return next((marks for marks in FAMILIES if marks.sign in known), None)

    @property
    def instructions(self) -> str:
        """The texts that may describe tool calls: the template for tools and the system message."""
        return "\n".join([self.chat.tool_source if self.chat else "", self._settings.system or ""])

    @property
    def controls_thinking(self) -> bool:
        """Whether `--thinking` has a switch to set, or a thought to close."""
        return bool(self.marks or (self.chat and self.chat.switch))

    def thought_left_open(self, prompt: Prompt) -> Marks | None:
        """If the response begins inside an open thought, that thought's marks."""
        if prompt.thought:
            return None
        prefill = self._prefill(prompt)
        marks = left_open(self._rendered(prompt)) or opened_by(prefill)
        return marks if after_thought(prefill, marks) is None else None

    @property
    def start_text(self) -> str:
        """What the tokenizer puts before a prompt that has no chat template."""
        return "" if self._settings.chat else self.vocabulary.decode_alone(self._start)

    def completes_stop(self, tokens: Tokens) -> bool:
        text = self.decode(tokens)
        return before_stop(text, self._settings.stops) != text

    def end_tokens(self) -> list[int]:
        """The tokens that end a reply: a chat template's end-of-turn token, and then EOS."""
        eos = [token for token in [self._tokenizer.eos_token_id] if token is not None]
        if not self.chat:
            return eos
        special = {at for at, token in self._tokenizer.added_tokens_decoder.items() if token.special}
        closing = [token for token in self._encode(self.chat.after_reply) if self.decode([token]).strip()]
        return [token for token in closing[:1] if token in special] + eos

    def _rendered(self, prompt: Prompt) -> str:
        """The prompt's text. With `--thinking off`, any thought in it is closed."""
        text = self._templated(prompt)
        if self._settings.thinking != "off":
            return text
        marks = left_open(text)
        if marks:
            return text + marks.closing
        if not (self.chat and self.marks) or text.rstrip().endswith(self.marks.closer):
            return text
        if self.chat.obeys_switch(self._conversation(prompt)):
            return text
        return text + self.marks.empty

    def _templated(self, prompt: Prompt) -> str:
        if self.chat:
            return self.chat.render_request(self._conversation(prompt), prompt.request)
        return plain_text(prompt)

    def _prefill(self, prompt: Prompt) -> str:
        """The run's prefill, which begins the answer, and so waits until the model has thought."""
        if self._settings.thinking == "greedy" and prompt.thought is None:
            return ""
        return self._settings.prefill

    def _joined(self, prompt: Prompt, rendered: str, more: str) -> Tokens:
        """Encode the prompt and more text. A thought between them keeps its generated tokens."""
        if not prompt.thought:
            return self._started(self._encode(rendered + more))
        after = self.vocabulary.encode_after(prompt.thought, more)
        return self._started(self._encode(rendered)) + prompt.thought + after

    def _started(self, tokens: list[int]) -> Tokens:
        """The tokens with exactly one BOS. A chat template holds its own, and so may a prompt."""
        has_start = self._settings.chat or tokens[: len(self._start)] == self._start
        return tuple(tokens) if has_start else (*self._start, *tokens)

    def _separator(self, prompt: Prompt, rendered: str, response: str) -> str:
        """The white space that belongs between the text so far and the response."""
        if response[:1].isspace():
            return ""
        prefill = self._prefill(prompt)
        thought = self.decode(prompt.thought) if prompt.thought else ""
        before = rendered + thought + prefill
        if self.chat and not prefill:
            follows_thought = before.rstrip().endswith(tuple(marks.closer for marks in FAMILIES))
            return "" if follows_thought and self._settings.thinking else self.chat.before_reply
        is_wide = any(unicodedata.east_asian_width(each) in "WF" for each in before[-1:] + response[:1])
        is_joined = (
            _OPENS.search(before[-2:]) or _CLOSES.match(response) or before.endswith(self._special_texts)
        )
        return "" if is_wide or is_joined else " "

    @cached_property
    def _special_texts(self) -> tuple[str, ...]:
        added = self._tokenizer.added_tokens_decoder.values()
        return tuple(token.content for token in added if token.special)

    def _conversation(self, prompt: Prompt) -> Messages:
        return prompt.conversation(self._settings.system)

    def _start_tokens(self) -> list[int]:
        """What the tokenizer puts before any text, such as BOS, without an EOS that it appends."""
        bare = self._encode(_MARK)
        full = list(self._tokenizer.encode(_MARK))
        return next((full[:at] for at in range(len(full)) if full[at : at + len(bare)] == bare), [])


def plain_text(prompt: Prompt) -> str:
    """The prompt without a chat template: a system message and a question become paragraphs."""
    turns = prompt.conversation()
    if prompt.tools:
        raise KdpsError(
            "Tools need a chat template. Use a chat model without --no-chat, or give --tools '[]'."
        )
    if any(turn["role"] not in ("system", "user") for turn in turns):
        raise PromptError("A conversation needs a chat template. Use a chat model, without --no-chat.")
    return "\n\n".join(turn["content"] for turn in turns)
