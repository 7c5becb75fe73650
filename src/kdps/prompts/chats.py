"""Converts rows that are chat requests, tools included, to the form that a chat template takes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from kdps.cells import fold, is_missing, structured
from kdps.errors import KdpsError
from kdps.options.parsing import parse_tools
from kdps.prompts.bfcl import as_json_schema
from kdps.prompts.shapes import as_message
from kdps.store.records import Message, Messages, Prompt, Request

# Request fields that are ignored: a run has one sampler and one limit, which its options decide.
OF_THE_RUN = (
    "temperature", "top_p", "top_k", "min_p", "max_tokens", "max_completion_tokens", "stop", "logit_bias",
    "frequency_penalty", "presence_penalty", "repetition_penalty", "reasoning_effort",
)  # fmt: skip
_TEXT_PARTS = ("text", "input_text", "output_text")


def unwrapped(row: object) -> object:
    """Turn the `body` of a line of an OpenAI batch file into columns. Other rows stay the same."""
    if isinstance(row, Mapping) and "custom_id" in row and isinstance(row.get("body"), Mapping):
        others = {name: cell for name, cell in row.items() if name not in ("body", "method", "url")}
        return {"custom_id": row["custom_id"], **row["body"], **others}
    return row


def without_padding(row: Mapping[str, object]) -> dict[str, object]:
    """Drop the null fields that Arrow adds to messages and tools to give all rows one schema."""

    def bare(value: object) -> object:
        if isinstance(value, Mapping):
            return {name: bare(item) for name, item in value.items() if item is not None}
        return list(map(bare, value)) if isinstance(value, list) else value

    padded = ("messages", "tools", "functions", "function", "body", "chat_template_kwargs")
    return {name: bare(cell) if name in padded else cell for name, cell in row.items()}


def messages_in(place: str, turns: Sequence[object]) -> Messages:
    return [_message(place, as_message(turn)) for turn in turns]


def with_request(place: str, prompt: Prompt, used: Sequence[str]) -> Prompt:
    """Add the row's request fields to the prompt, except the columns that a template `used`."""
    row = {
        fold(name): cell
        for name, cell in prompt.columns.items()
        if fold(name) not in used and not is_missing(cell)
    }
    request = cast(Request, dict(_request_fields(place, row)))
    system = row.get("system")
    if not (isinstance(system, str | list) and system and (prompt.messages or prompt.text)):
        return replace(prompt, request=request) if request else prompt
    first = _message(place, {"role": "system", "content": system})
    turns = prompt.messages or [{"role": "user", "content": prompt.text}]
    if turns[0]["role"] != "system":
        turns = [first, *turns]
    elif turns[0]["content"] != first["content"]:
        raise KdpsError(f"{place}: has one system message in 'system' and another in its messages. Keep one.")
    return replace(prompt, messages=turns, request=request)


def _request_fields(place: str, row: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """The row's request fields. A column of the wrong shape, like tools "hammer, saw", is none."""
    names = ("tools", "functions", "function")
    column = next((name for name in names if _holds_objects(row.get(name))), None)
    if column:
        tools = parse_tools(row[column], f"{place}: {column!r}")
        if column == "function":
            tools = list(map(as_json_schema, tools))
        if column != "tools":
            tools = list(map(wrapped, tools))
        yield "tools", tools
        if row.get("tool_choice") not in (None, "", "auto"):
            yield "tool_choice", structured(row["tool_choice"])
        if row.get("parallel_tool_calls") is False:
            yield "parallel_tool_calls", False
    for name in "chat_template_kwargs", "response_format":
        value = structured(row.get(name))
        if isinstance(value, Mapping) and value and value != {"type": "text"}:
            yield name, value


def wrapped(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    """The tool in OpenAI's form."""
    if "function" in tool:
        return {"type": "function", **tool}
    function = {name: each for name, each in tool.items() if name != "type"}
    return {"type": "function", "function": function}


def _holds_objects(cell: object) -> bool:
    value = structured(cell)
    if isinstance(value, str):  # It may be JSON that is broken.
        return "".join(value[:40].split()).startswith(("[{", '{"type"', '{"name"'))
    if isinstance(value, Mapping):
        return "function" in value or {"name", "parameters"} <= value.keys()
    return isinstance(value, list | tuple) and any(isinstance(item, Mapping) for item in value)


def _message(place: str, turn: object) -> Message:
    given = {}
    if isinstance(turn, Mapping):
        given = {name: value for name, value in turn.items() if value is not None}
    if "function_call" in given:  # The form from before there could be several calls.
        given["tool_calls"] = [{"type": "function", "function": given.pop("function_call")}]
    if given.get("role") == "function":
        given["role"] = "tool"
    calls = structured(given.get("tool_calls", []))
    if calls:
        listed = calls if isinstance(calls, list) else [calls]
        given["tool_calls"] = [_call(place, call) for call in listed]
    content = given.get("content", "" if calls else given.get("refusal"))
    if not isinstance(content, str):
        content = structured(content)
    if isinstance(content, list):
        content = "\n".join(_text_of(place, part) for part in content)
    if not isinstance(given.get("role"), str) or not isinstance(content, str):
        raise KdpsError(f'{place}: each message must be like {{"role": "user", "content": "some text"}}.')
    return cast(Message, {**given, "content": content})


def _text_of(place: str, part: object) -> str:
    if isinstance(part, str):
        return part
    fields = part if isinstance(part, Mapping) else {}
    kind = fields.get("type") or next((name for name, each in fields.items() if each is not None), None)
    if kind in _TEXT_PARTS and isinstance(fields.get("text"), str):
        return str(fields["text"])
    raise KdpsError(
        f"{place}: a message has a part of the type {str(kind)[:40]!r}, and kdps passes on only text. "
        "Remove that part, or the row."
    )


def _call(place: str, call: object) -> dict[str, object]:
    """Parse a call's arguments. Requests hold them as JSON text, which a template would escape."""
    function = call.get("function", call) if isinstance(call, Mapping) else None
    if not (
        isinstance(call, Mapping) and isinstance(function, Mapping) and isinstance(function.get("name"), str)
    ):
        raise KdpsError(
            f'{place}: each tool call must be like {{"function": {{"name": "f", "arguments": {{}}}}}}.'
        )
    arguments = function.get("arguments") or {}
    try:
        if isinstance(arguments, str):
            arguments = json.loads(arguments)
    except (ValueError, RecursionError) as error:
        raise KdpsError(
            f"{place}: the arguments of the call to {function['name'][:40]!r} are not valid JSON ({error}). Mend them."
        ) from error
    parsed = {**function, "arguments": arguments}
    return {**call, "function": parsed} if "function" in call else parsed
