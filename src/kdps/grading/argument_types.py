"""Converts arguments that a model writes without quotes by the tool's schema, as vLLM does."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from kdps.grading.tool_calls import Call, Untyped
from kdps.options.parsing import Tool, function_of

_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_ALIASES = {kind.__name__: name for kind, name in _NAMES.items()} | {"text": "string", "enum": "string"}


def with_types(call: Call, tools: Sequence[Tool]) -> Call:
    """Convert each `Untyped` argument. Those of a tool that isn't on offer are read as JSON."""
    parameters = parameters_of(call.name, tools)
    arguments = dict(call.arguments)
    for name, value in call.arguments.items():
        if not isinstance(value, Untyped):
            continue
        if parameters is None:
            arguments[name] = _as_one_of(set(), value)
        else:
            arguments[name] = _as_one_of(_types_in(part_of(parameters, "properties", name)), value)
    return Call(call.name, arguments)


def parameters_of(name: str, tools: Sequence[Tool]) -> Mapping[str, Any] | None:
    """The schema of that tool's arguments, if it is among the tools."""
    for function in map(function_of, tools):
        if function["name"] == name:
            return part_of(function, "parameters")
    return None


def part_of(schema: Mapping[str, Any], *keys: str) -> Mapping[str, Any]:
    """The schema under these keys, which is empty if there is none."""
    for key in keys:
        part = schema.get(key)
        if not isinstance(part, Mapping):
            return {}
        schema = part
    return schema


def _types_in(schema: object) -> set[str]:
    """The types that a schema allows. One that names none stands for text."""
    if not isinstance(schema, Mapping):
        return {"string"}
    declared = [each.lower() for each in _as_list(schema.get("type")) if isinstance(each, str)]
    types = {_ALIASES.get(name, name) for name in declared}
    types.update(_NAMES.get(type(value), "string") for value in _as_list(schema.get("enum")))
    for union in "anyOf", "oneOf", "allOf":
        types.update(*map(_types_in, _as_list(schema.get(union))))
    return types or {"string"}


def _as_list(value: object) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _number(text: str) -> float:
    with suppress(ValueError):
        return int(text)
    number = float(text)
    if not math.isfinite(number):
        raise ValueError("JSON has no such number")
    return int(number) if number.is_integer() else number


def _json(text: str) -> Any:
    value = json.loads(text)
    json.dumps(value, allow_nan=False)  # Raises for a number that JSON lacks.
    return value


# Where a schema allows several types, the first that fits the text is taken.
_READERS: dict[str, Callable[[str], Any]] = {
    "null": lambda text: {"null": None}[text.lower()],
    "integer": int,
    "number": _number,
    "boolean": lambda text: {"true": True, "1": True, "false": False, "0": False}[text.strip().lower()],
    "object": _json,
    "array": _json,
    "string": str,
}


def _as_one_of(types: set[str], text: str) -> Any:
    readers = [read for name, read in _READERS.items() if name in types]
    for read in *readers, _json:
        with suppress(KeyError, ValueError, RecursionError):
            return read(text)
    return str(text)
