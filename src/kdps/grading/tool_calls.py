"""The tool calls in a reply's text, as Qwen, SmolLM, Llama, Mistral and gpt-oss write them.

Each family has its own mark, after which come JSON, Python or XML parameters. A chat template
doesn't say which, so all are read. A call under any other mark counts as broken.
"""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from kdps.grading.call_marks import call_marks

NO_CALL = "none"
ARGUMENTS = ("arguments", "parameters", "args", "input")  # The keys that may hold them.

_NAME = r"[\w.-]++"
_NAME_KEY = r'\{\s*+(?:"type":\s*"function",\s*)?"name"\s*:\s*'
_BARE_JSON = rf'\[?\s*+{_NAME_KEY}"{_NAME}",\s*"(?:parameters|arguments)"'
_PYTHON = rf"\[\s*+{_NAME}\((?:\w+\s*=|\))"
_MARK = re.compile(
    r"<tool_call>(?!\s*\[\s*\])|\[TOOL_CALLS\]|<\|python_tag\|>|<function="
    rf"|(?:\A|\bto=)functions\.(?={_NAME}(?: json| code)?\s*<\|)"
    rf"|\A\s*+(?={_BARE_JSON}|{_PYTHON})"
)
_HEAD = re.compile(
    rf'\s*+(?:<function=|\[\s*+)?(?:{_NAME_KEY}"(?P<quoted>[^"\\]+)"'
    rf"|(?P<bare>{_NAME})(?=[>\[{{(]|(?: json| code)?\s*<))"
)
_UP_TO_ARGUMENTS = re.compile(r"(?:>|\[CALL_ID\]\w+|\[ARGS\]|[^{]{0,80}?<\|message\|>)*\s*")
_JSON_START = re.compile(r"[\s;,]*+(?=\{|\[\s*\{)")
_PARAMETER = re.compile(r"<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_DECODER = json.JSONDecoder()
_BROKEN = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


class Untyped(str):
    """An argument written without quotes, so that only the tool's schema tells 7 from "7"."""


class Call(NamedTuple):
    name: str
    arguments: Mapping[str, Any]


def first_name(text: str) -> str | None:
    """The first call's name, whatever follows it, or `NO_CALL`. None if it can't be read."""
    mark = _MARK.search(text)
    if _has_unknown_call(text, 0, mark):
        return None
    if mark is None:
        return NO_CALL
    head = _HEAD.match(text, mark.end())
    if head:
        return head["quoted"] or head["bare"]
    try:
        return call_in(_first_of(_DECODER.raw_decode(text[mark.end() :].lstrip())[0])).name
    except _BROKEN:
        return None


def has_first_name(text: str) -> bool:
    """Whether no more text can change the first name."""
    mark = _MARK.search(text)
    return bool(mark and _HEAD.match(text, mark.end())) and not _has_unknown_call(text, 0, mark)


def has_known_mark(text: str) -> bool:
    """Whether the text has a mark after which kdps reads calls."""
    return _MARK.search(text) is not None


def calls_in(text: str) -> list[Call] | None:
    """All the calls. None if one is broken, unfinished or in an unknown format."""
    calls: list[Call] = []
    at = 0
    while True:
        mark = _MARK.search(text, at)
        if _has_unknown_call(text, at, mark):
            return None
        if mark is None:
            return calls
        try:
            found, at = _calls_at(text, mark.end())
        except _BROKEN:
            return None
        calls += found


def call_in(value: object) -> Call:
    """The call that a JSON value describes. Raises `ValueError` if it is none."""
    function = value.get("function", value) if isinstance(value, Mapping) else None
    if not (isinstance(function, Mapping) and isinstance(function.get("name"), str)):
        raise ValueError("It has no name")
    arguments = next((function[key] for key in ARGUMENTS if key in function), None) or {}
    if isinstance(arguments, str):
        arguments = json.loads(arguments)
    if not isinstance(arguments, Mapping):
        raise ValueError("Its arguments are no object")
    return Call(function["name"], arguments)


def _has_unknown_call(text: str, start: int, known: re.Match[str] | None) -> bool:
    """Whether another mark precedes the `known` one, and doesn't just wrap it as in Seed-OSS."""
    other = next(call_marks(text, start), None)
    if other is None or known is None:
        return other is not None
    return bool(text[other.end() : known.start()].strip())


def _first_of(value: object) -> object:
    return value[0] if isinstance(value, list) and value else value


def _calls_at(text: str, at: int) -> tuple[list[Call], int]:
    """The calls that follow a mark, and where they end."""
    calls: list[Call] = []
    while start := _JSON_START.match(text, at):
        value, at = _DECODER.raw_decode(text, start.end())
        calls += map(call_in, value if isinstance(value, list) else [value])
    if calls:
        return calls, at
    head = _HEAD.match(text, at)
    if not (head and head["bare"]):
        raise ValueError("No call follows the mark")
    if text[head.end()] == "(":
        end = text.rindex("]") + 1
        return _python_calls(text[at:end].strip()), end
    between = _UP_TO_ARGUMENTS.match(text, head.end())
    at = between.end() if between else head.end()
    if text.startswith("{", at):
        arguments, end = _DECODER.raw_decode(text, at)
    else:
        end = text.index("</function>", at)
        arguments = {name: Untyped(value) for name, value in _PARAMETER.findall(text, at, end)}
    return [Call(head["bare"], arguments)], end


def _python_calls(source: str) -> list[Call]:
    with warnings.catch_warnings(action="ignore"):  # Such as those about a model's escapes.
        listed = ast.parse(source, mode="eval").body
    calls = []
    for call in listed.elts if isinstance(listed, ast.List) else [listed]:
        if not isinstance(call, ast.Call) or call.args:
            raise ValueError("Not a call with named arguments")
        arguments = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
        calls.append(Call(ast.unparse(call.func), arguments))
    return calls
