"""Checks that a model's tool calls can be parsed, on a known call that its chat template writes."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

from kdps.errors import KdpsError, Notify, PromptError
from kdps.escaping import visible
from kdps.grading.call_marks import call_marks
from kdps.grading.interface import Rule
from kdps.grading.thoughts import after_thought, left_open
from kdps.grading.tool_calls import Call, calls_in, has_known_mark
from kdps.models.chat import ChatTemplate
from kdps.models.prefixes import shared_length
from kdps.models.shipped_calls import ShippedCalls, ships_call_parser
from kdps.models.tokenization import Tokenization

_QUESTION = "Please reserve it."
_NAME = "book_table"
# Only digits, since some templates leave out the quotes that their model puts around strings.
_ARGUMENTS = {"phone": "55501", "guests": 4}
_TOOL = {
    "type": "function",
    "function": {
        "name": _NAME,
        "description": "Book a table.",
        "parameters": {
            "type": "object",
            "properties": {
                "phone": {"type": "string", "description": "The number to ring."},
                "guests": {"type": "integer", "description": "How many will come."},
            },
            "required": list(_ARGUMENTS),
        },
    },
}
_UNFINISHED_TAG = re.compile(r"<[^<>]*\Z")
_REMEDY = (
    "Serve it behind a chat endpoint that has a parser for its calls, and give --server. "
    "Or give a --tokenizer whose response_template reads them."
)


def call_parser(
    name: str, tokenization: Tokenization, stop_tokens: Collection[int], rule: Rule, notify: Notify
) -> ShippedCalls | None:
    """Return the checkpoint's own call parser, or None if the rule needs none.

    Refuses a model whose calls neither kdps nor that parser can read.
    """
    vocabulary = tokenization.vocabulary
    written = _known_call(tokenization.chat) if tokenization.chat else None
    if written is None:
        return _by_marks(name, tokenization, notify)
    tokens = vocabulary.encode_more(written)
    end = next((at for at, token in enumerate(tokens) if token in stop_tokens), len(tokens))
    reply = vocabulary.decode(tokens[:end])
    # The rule `tool` needs only the name.
    if _round_trips(calls_in, reply) or rule.answer(reply) == _NAME:
        return None
    cause = "it has no response_template for them"
    if ships_call_parser(vocabulary.tokenizer):
        shipped = ShippedCalls(vocabulary.tokenizer, vocabulary.decode(tokens[end : end + 1]))
        if _round_trips(shipped.calls_in, reply):
            return shipped
        cause = "this version of transformers can't by its response_template"
    raise KdpsError(
        f"kdps can't read the tool calls of {name}, and {cause}. "
        f"They look like {visible(written.strip(), 400)}. {_REMEDY}"
    )


def _by_marks(name: str, tokenization: Tokenization, notify: Notify) -> ShippedCalls | None:
    """`call_parser` for a template that writes no calls. Instructions count before added tokens."""
    tokenizer = tokenization.vocabulary.tokenizer
    if has_known_mark(tokenization.instructions):
        return None
    if ships_call_parser(tokenizer):
        return ShippedCalls(tokenizer)
    mark = next(call_marks(tokenization.instructions), None)
    tokens = "\n".join(token.content for token in tokenizer.added_tokens_decoder.values())
    if mark is None and not has_known_mark(tokens):
        mark = next(call_marks(tokens), None)
    if mark:
        raise KdpsError(
            f"kdps can't read the tool calls of {name}, and it has no response_template for them. "
            f"They are marked with {mark[0].strip()}. {_REMEDY}"
        )
    notify(
        f"The chat template of {name} doesn't show how it writes a tool call, so kdps may take one for no call. "
        "Read some replies, or ask in --system for JSON with a name and arguments, in <tool_call> tags."
    )
    return None


def _round_trips(read: Callable[[str], list[Call] | None], reply: str) -> bool:
    """Whether the known call is read back. Values compare as text: a template may change types."""
    found = [(call.name, _as_texts(call.arguments)) for call in read(reply) or ()]
    return found == [(_NAME, _as_texts(_ARGUMENTS))]


def _as_texts(arguments: Any) -> dict[str, str]:
    return {name: str(value) for name, value in arguments.items()}


def _known_call(chat: ChatTemplate) -> str | None:
    """The call as the model would write it after any thought, unless the template leaves it out."""
    question: Any = {"role": "user", "content": _QUESTION}
    for turn in _turns():
        with suppress(PromptError):
            prompt = chat.render_with_tools([question], [_TOOL]).rpartition(_QUESTION)[2]
            whole = chat.render_with_tools([question, turn], [_TOOL], reply=False)
            written = _after(prompt, whole.rpartition(_QUESTION)[2])
            if str(_ARGUMENTS["phone"]) in written:
                return after_thought(written, left_open(prompt)) or written
    return None


def _after(prompt: str, whole: str) -> str:
    """The conversation from its first divergence from the prompt, or from the tag that holds it.

    For example, <think> and <tool_call> diverge inside a tag.
    """
    shared = whole[: shared_length([prompt, whole])]
    return whole.removeprefix(_UNFINISHED_TAG.sub("", shared))


def _turns() -> Iterator[Any]:
    """The known call as an assistant's turn, in each form that some template requires."""
    for arguments in _ARGUMENTS, json.dumps(_ARGUMENTS):
        call = {"id": "a1b2c3d4e", "type": "function", "function": {"name": _NAME, "arguments": arguments}}
        for rest in {"content": ""}, {"content": None}, {"content": "", "reasoning_content": ""}:
            yield {"role": "assistant", "tool_calls": [call], **rest}
