"""Brings the options that can be written in several ways to one form."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

from kdps.errors import KdpsError

Tool: TypeAlias = Mapping[str, Any]

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\"}


class AfterText(str):
    """A stop string that doesn't count in the white space that a response begins with."""


END_OF_LINE = AfterText("\n")


def unescaped(text: str) -> str:
    r"""Text from the command line, with \n, \t, \r and \\ as the characters that they stand for."""
    return re.sub(r"\\([ntr\\])", lambda match: _ESCAPES[match[1]], text)


def text_or_file(value: object, flag: str) -> object:
    """The value, or for @FILE the file's text without its last line breaks. @@ stands for a text's own first @."""
    if not (isinstance(value, str) and value.startswith("@")):
        return value
    if value.startswith("@@"):
        return value[1:]
    name = value[1:201]
    try:
        data = Path(value[1:]).expanduser().read_bytes()
        text = data.decode(json.detect_encoding(data))
    except UnicodeError as error:
        raise KdpsError(f"{name!r}, the file for {flag}, is not Unicode text. Save it as UTF-8.") from error
    except (OSError, ValueError, RuntimeError) as error:
        raise KdpsError(
            f"Can't read {name!r}, the file for {flag}: {getattr(error, 'strerror', error)}. "
            "Check its name, or write @@ for a text that itself begins with @."
        ) from error
    return re.sub(r"\r\n?", "\n", text).rstrip("\n")


def parse_stop(value: str | Collection[str] | None) -> tuple[str, ...]:
    strings = [value] if isinstance(value, str) else value or ()
    if not isinstance(strings, list | tuple | set) or not all(isinstance(s, str) and s for s in strings):
        raise KdpsError(f"--stop needs text that isn't empty, not {value!r}.")
    return tuple(sorted(set(strings)))


def parse_choices(value: str | Sequence[str | float] | None) -> tuple[str, ...]:
    """The choices in a list, a JSON list, or text with commas, around which spaces don't count."""
    if isinstance(value, str):
        try:
            value = (
                json.loads(value) if value.lstrip().startswith("[") else [c.strip() for c in value.split(",")]
            )
        except ValueError as error:
            raise KdpsError(f"The choices are not a valid JSON list ({error}). Use double quotes.") from error
    value = () if value is None else value
    if not isinstance(value, list | tuple) or not all(isinstance(c, str | Real) and str(c) for c in value):
        raise KdpsError(f"The choices must be texts that aren't empty, such as yes,no, not {value!r}.")
    choices = tuple(map(str, value))
    if len(set(choices)) < len(choices):
        raise KdpsError(f"The choices {list(choices)} hold one twice. Give each once.")
    return choices


def parse_tools(value: object, source: str) -> list[Tool]:
    """The tools in a list or in JSON text, each as it was written. `source` says where they are from."""
    try:
        text = value if isinstance(value, str) else json.dumps(value, default=lambda array: array.tolist())
        tools = json.loads(text)
    except (ValueError, RecursionError, AttributeError) as error:
        remedy = (
            f"For a file, write @{value}" if str(value).endswith(".json") else "Give a JSON list of tools"
        )
        raise KdpsError(f"{source} is not valid JSON ({error}). {remedy}.") from error
    tools = tools.get("tools", [tools]) if isinstance(tools, dict) else tools
    for tool in tools if isinstance(tools, list) else [None]:
        function = function_of(tool) if isinstance(tool, dict) else None
        if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
            raise KdpsError(
                f"{source} holds {json.dumps(tool or tools)[:60]}, which is no function with a name. Write each as "
                '{"type": "function", "function": {"name": …, "parameters": …}}, or leave it out.'
            )
    return list(tools)


def function_of(tool: Tool) -> Tool:
    """The tool's name, description and parameters, which OpenAI's form wraps."""
    function: Tool = tool.get("function", tool)
    return function


def parse_chat_options(value: Mapping[str, object] | None) -> dict[str, object]:
    """The variables as they will read back from the run folder."""
    try:
        return dict(json.loads(json.dumps(dict(value or {}))))
    except (TypeError, ValueError) as error:
        raise KdpsError(f"chat_options must be a dict of JSON values: {error}.") from error


def typed_chat_options(texts: list[str]) -> dict[str, object]:
    """The variables in NAME=VALUE texts. A value is JSON or Python's True, False or None, and otherwise text."""
    values: dict[str, object] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not name or not equals:
            raise KdpsError(f"--chat-option needs NAME=VALUE, such as enable_thinking=false, not {text!r}.")
        try:
            values[name] = json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
        except ValueError:
            values[name] = value
    return values


def parse_names(value: str | Iterable[str] | None) -> tuple[str, ...]:
    """Names from a list, or from a text with commas between them."""
    names = value.split(",") if isinstance(value, str) else value or ()
    if not isinstance(names, Iterable):
        raise KdpsError(f"Give names as a list or as A,B, not {value!r}.")
    stripped = (str(each).strip() for each in names)
    return tuple(dict.fromkeys(filter(None, stripped)))


def several_of(flag: str, given: str | Iterable[str], allowed: Sequence[str]) -> tuple[str, ...]:
    """One of the allowed values, or a list of them."""
    values = tuple(dict.fromkeys([given] if isinstance(given, str) else given))
    for value in values:
        if value not in allowed:
            raise KdpsError(f"{flag} must be one of {', '.join(allowed)}, not {value!r}.")
    return values
