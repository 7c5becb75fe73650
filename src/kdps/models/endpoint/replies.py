"""What an endpoint's response says, whichever of the usual forms it has."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeAlias

from kdps.grading.thoughts import FAMILIES, after_thought, opened_by
from kdps.models.servers.interface import as_logprob

Ending: TypeAlias = Literal["stop", "length", "filter"]
_ENDINGS: dict[str, Ending] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "content_filter": "filter",
    "safety": "filter",
}
_BROKEN_OFF = (None, "error", "abort", "insufficient_system_resource")


class Reply(NamedTuple):
    """`calls` has its tool calls, written as Qwen writes them. `thought` is None unless it thought, even unseen.

    `table` has the likeliest first tokens with their log-probabilities, if those were asked for and given.
    """

    content: str
    calls: str
    thought: str | None
    ending: Ending
    table: list[tuple[str, float]]

    @property
    def text(self) -> str:
        return self.content + self.calls


def replies_in(response: Mapping[str, Any]) -> list[Reply]:
    """Raises one of Python's errors if the response is of another shape, or a reply was broken off."""
    details = (response.get("usage") or {}).get("completion_tokens_details") or {}
    choices = sorted(response["choices"], key=lambda choice: choice.get("index") or 0)
    if not choices:
        raise ValueError("no choices")
    return [_reply(choice, bool(details.get("reasoning_tokens"))) for choice in choices]


def _reply(choice: Mapping[str, Any], has_thought: bool) -> Reply:
    reason = choice.get("finish_reason")
    if reason in _BROKEN_OFF or choice.get("error"):
        raise ValueError(f"finish_reason is {reason}")
    ending = _ENDINGS.get(reason.lower(), "stop")
    message = (choice.get("message") or {}) if ending == "filter" else choice["message"]
    content = message.get("content") or message.get("refusal") or ""
    thought = message.get("reasoning_content") or message.get("reasoning") or ("" if has_thought else None)
    if isinstance(content, list):
        thought = thought or ("" if any(part["type"] == "thinking" for part in content) else thought)
        content = "".join(part["text"] for part in content if part["type"] == "text")
    # Where the template opens the thought, the content has only its end.
    marks = opened_by(content) or next(
        (each for each in FAMILIES if each.closer in content and each.opener not in content), None
    )
    if marks:
        answer = after_thought(content, marks) or ""
        thought, content = content.removesuffix(answer), answer
    calls = "".join(_written(call["function"]) for call in message.get("tool_calls") or ())
    return Reply(content, calls, thought, ending, _table(choice))


def _written(function: Mapping[str, Any]) -> str:
    arguments = function.get("arguments") or "{}"
    with suppress(ValueError, TypeError, RecursionError):  # Text that isn't JSON stays, and is a broken call.
        arguments = json.loads(arguments)
    call = json.dumps({"name": function["name"], "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>{call}</tool_call>"


def _table(choice: Mapping[str, Any]) -> list[tuple[str, float]]:
    steps = (choice.get("logprobs") or {}).get("content") or [{}]
    return [(each["token"], as_logprob(each["logprob"])) for each in steps[0].get("top_logprobs") or ()]
