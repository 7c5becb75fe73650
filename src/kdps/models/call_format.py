"""Whether a model's tool calls can be read, as shown by a known call that its own chat template writes."""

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
# The text is all digits, since some templates write texts without the quotes that their model gives them.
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
    """The checkpoint's own parser, or None if the rule needs none. Refuses a model whose calls neither can read."""
    vocabulary = tokenization.vocabulary
    written = _known_call(tokenization.chat) if tokenization.chat else None
    if written is None:
        return _by_marks(name, tokenization, notify)
    tokens = vocabulary.encode_more(written)
    end = next((at for at, token in enumerate(tokens) if token in stop_tokens), len(tokens))
    reply = vocabulary.decode(tokens[:end])
    if _reads_back(calls_in, reply) or rule.answer(reply) == _NAME:  # The rule `tool` needs only the name.
        return None
    cause = "it has no response_template for them"
    if ships_call_parser(vocabulary.tokenizer):
        shipped = ShippedCalls(vocabulary.tokenizer, vocabulary.decode(tokens[end : end + 1]))
        if _reads_back(shipped.calls_in, reply):
            return shipped
        cause = "this version of transformers can't by its response_template"
    raise KdpsError(
        f"kdps can't read the tool calls of {name}, and {cause}. "
        f"They look like {visible(written.strip(), 400)}. {_REMEDY}"
    )


def _by_marks(name: str, tokenization: Tokenization, notify: Notify) -> ShippedCalls | None:
    """The same where the template writes no calls. What the model is told counts first, and then its tokens."""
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


def _reads_back(read: Callable[[str], list[Call] | None], reply: str) -> bool:
    """Values are compared as text, since a template may write their types otherwise than its model."""
    found = [(call.name, _as_texts(call.arguments)) for call in read(reply) or ()]
    return found == [(_NAME, _as_texts(_ARGUMENTS))]


def _as_texts(arguments: Any) -> dict[str, str]:
    return {name: str(value) for name, value in arguments.items()}


def _known_call(chat: ChatTemplate) -> str | None:
    """The call as the model would write it after any thought, unless the template leaves it out."""
    question: Any = {"role": "user", "content": _QUESTION}
    for turn in _turns():
        with suppress(PromptError):
            asking = chat.render_with_tools([question], [_TOOL]).rpartition(_QUESTION)[2]
            whole = chat.render_with_tools([question, turn], [_TOOL], reply=False).rpartition(_QUESTION)[2]
            written = _after(asking, whole)
            if str(_ARGUMENTS["phone"]) in written:
                return after_thought(written, left_open(asking)) or written
    return None


def _after(asking: str, whole: str) -> str:
    """The conversation from where it parts from the prompt. That may be inside a tag, as of <think> and <tool_call>."""
    shared = whole[: shared_length([asking, whole])]
    return whole.removeprefix(_UNFINISHED_TAG.sub("", shared))


def _turns() -> Iterator[Any]:
    """The call in each form that some template insists on."""
    for arguments in _ARGUMENTS, json.dumps(_ARGUMENTS):
        call = {"id": "a1b2c3d4e", "type": "function", "function": {"name": _NAME, "arguments": arguments}}
        for rest in {"content": ""}, {"content": None}, {"content": "", "reasoning_content": ""}:
            yield {"role": "assistant", "tool_calls": [call], **rest}
