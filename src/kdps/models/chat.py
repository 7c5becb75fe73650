"""A chat template under a run's settings: from messages to text."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kdps.errors import KdpsError, PromptError, first_line
from kdps.options.parsing import Tool
from kdps.options.settings import Settings
from kdps.store.records import Messages, Request

if TYPE_CHECKING:  # Reading a run imports this module, and must not wait for transformers.
    from transformers import PreTrainedTokenizerBase

_MARK = "kdps"
_QUESTION: Messages = [{"role": "user", "content": "Hello"}]
_EXCHANGE: Messages = [*_QUESTION, {"role": "assistant", "content": _MARK}]
_DATE = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_RESERVED = (
    "conversation",
    "messages",
    "chat_template",
    "tokenize",
    "add_generation_prompt",
    "continue_final_message",
)
# The variables by which templates turn thinking off and on.
_SWITCHES = {"enable_thinking": (False, True), "thinking": (False, True), "thinking_budget": (0, -1)}


class ChatTemplate:
    """Renders messages. It prints `today` as the date, so a resumed run has the same prompts."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, settings: Settings, today: datetime) -> None:
        self._tokenizer = tokenizer
        self._options = dict(settings.chat_options)
        self.source = _dated(tokenizer.get_chat_template(), today)
        # Some models have a second template for tools.
        self.tool_source = _dated(tokenizer.get_chat_template(tools=[{}]), today)
        self._wants_parts = False
        if not self._shows_text():  # As in many models that also read images.
            self._wants_parts = True
            self._wants_parts = self._shows_text()
        self.switch: str | None = None  # The variable that `--thinking` sets.
        if settings.thinking:
            self.switch = next((s for s in _SWITCHES if self._has_effect(s, _QUESTION)), None)
        if self.switch:
            off, on = _SWITCHES[self.switch]
            given = self._options.setdefault(self.switch, off if settings.thinking == "off" else on)
            if (given == off) != (settings.thinking == "off"):
                raise KdpsError(
                    f"--thinking {settings.thinking} contradicts --chat-option {self.switch}. Leave out one of them."
                )

    def render(self, messages: Messages, *, reply: bool = True, **options: object) -> str:
        """Render the conversation. With `reply`, end it with the generation prompt."""
        turns: Sequence[Mapping[str, object]] = messages
        if self._wants_parts:
            turns = [{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in messages]
        options = {"chat_template": self.source, **self._options, **options}
        try:
            text = self._tokenizer.apply_chat_template(
                turns, tokenize=False, add_generation_prompt=reply, **options
            )
            return str(text)
        except Exception as error:  # A template is a program, and may raise anything.
            raise PromptError(
                f"The chat template refused this prompt ({first_line(error)}). Change the messages or --system."
            ) from error

    def render_with_tools(self, messages: Messages, tools: Sequence[Tool], /, **options: Any) -> str:
        return self.render(messages, **{**options, "chat_template": self.tool_source, "tools": tools})

    def render_request(self, messages: Messages, request: Request) -> str:
        """Render with the request's tools and options. Refuses what the model would never see."""
        for name in "tool_choice", "response_format":
            if name in request:
                raise KdpsError(
                    f"A row's {name} makes a server constrain the reply, which kdps can't do. "
                    "Remove it, or ask a chat endpoint with --server."
                )
        own = request.get("chat_template_kwargs", {})
        tools = request.get("tools")
        reserved = own.keys() & {*_RESERVED, "reply"}
        if reserved:
            raise KdpsError(
                f"kdps sets {min(reserved)} itself. Remove it from the rows' chat_template_kwargs."
            )
        if not tools:
            return self.render(messages, **own)
        text = self.render_with_tools(messages, tools, **own)
        if self.tool_source == self.source and text == self._without_tools(messages, own):
            raise KdpsError(
                "This model's chat template ignores tools, so the model would never see them. Use a model that "
                "was trained to call tools, or describe them in --system and give --tools '[]'."
            )
        return text

    def _without_tools(self, messages: Messages, options: Mapping[str, Any]) -> str | None:
        with suppress(PromptError):
            return self.render(messages, **options)
        return None

    def obeys_switch(self, messages: Messages) -> bool:
        """Whether the thinking switch acts here. A system message's "/think" beats SmolLM3's."""
        return self.switch is not None and self._has_effect(self.switch, messages)

    @cached_property
    def after_reply(self) -> str:
        """The text that follows a reply."""
        with suppress(PromptError):
            _, mark, after = self.render(_EXCHANGE, reply=False).rpartition(_MARK)
            return after if mark else ""
        return ""

    @cached_property
    def before_reply(self) -> str:
        """The white space between the generation prompt and the reply."""
        with suppress(PromptError):
            asking = self.render(_QUESTION)
            whole = self.render(_EXCHANGE, reply=False)
            between = whole.rpartition(_MARK)[0].removeprefix(asking)
            return between if between.isspace() else ""
        return ""

    @cached_property
    def drops_system(self) -> bool:
        with suppress(PromptError):
            return _MARK not in self.render([{"role": "system", "content": _MARK}, *_QUESTION])
        return False

    @cached_property
    def drops_calls(self) -> bool:
        return "tool_calls" not in self.tool_source

    def _shows_text(self) -> bool:
        with suppress(PromptError):
            return _MARK in self.render([{"role": "user", "content": _MARK}])
        return False

    def _has_effect(self, switch: str, messages: Messages) -> bool:
        with suppress(PromptError):
            off, on = _SWITCHES[switch]
            text = self.render(messages, reply=True, **{switch: off})
            return text != self.render(messages, reply=True, **{switch: on})
        return False


def _dated(source: str, today: datetime) -> str:
    return _DATE.sub(lambda call: json.dumps(today.strftime(call[2])), source)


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
    reserved = [name for name in settings.chat_options if name in _RESERVED]
    if reserved:
        raise KdpsError(f"kdps sets {reserved[0]} itself. Leave out that --chat-option.")
    return chat
