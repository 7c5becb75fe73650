"""Whether arguments are among a BFCL target's allowed values, as its Python checker decides."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from kdps.grading.argument_types import part_of

_LEFT_OUT = ""  # Among the allowed values, it says that the argument is optional.
_IGNORED = re.compile(r"[ ,./_*^-]")
_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


def lists_options(value: object) -> bool:
    """Whether it is an object that gives a list of allowed values for each name."""
    return isinstance(value, Mapping) and all(isinstance(each, list) for each in value.values())


def usual(allowed: Any) -> Any:
    """The first of the allowed values, without what may be left out."""
    if lists_options(allowed):
        return {name: usual(each[0]) for name, each in allowed.items() if each and _LEFT_OUT not in each}
    return list(map(usual, allowed)) if isinstance(allowed, list) else allowed


def are_allowed(
    arguments: Mapping[str, Any], options: Mapping[str, Any], parameters: Mapping[str, Any]
) -> bool:
    """Check the arguments. Types come from the schema, `parameters`, or else from `options`."""
    properties = part_of(parameters, "properties")
    if properties and not arguments.keys() <= properties.keys():
        return False
    required = parameters.get("required")
    if isinstance(required, list) and not all(name in arguments for name in required):
        return False
    return _has_right_names(arguments, options) and all(
        _is_allowed(value, options[name], part_of(properties, name)) for name, value in arguments.items()
    )


def _has_right_names(value: Mapping[str, Any], options: Mapping[str, Any]) -> bool:
    needed = {name for name, allowed in options.items() if _LEFT_OUT not in allowed}
    return needed <= value.keys() <= options.keys()


def _is_allowed(value: Any, allowed: Sequence[Any], schema: Mapping[str, Any]) -> bool:
    if isinstance(value, tuple):
        value = list(value)
    kind = type(value)
    listed = _first_type(allowed)
    declared = _declared_type(schema) or listed or kind
    if kind is int and declared is float:
        kind = float
    if kind not in (declared, listed):
        return False
    if listed not in (declared, None):  # BFCL takes these for variables' names, and is exact.
        return value in allowed
    if kind is dict:
        return any(_is_that_object(value, each) for each in allowed)
    if kind is list:
        return _is_allowed_list(value, allowed, _declared_type(part_of(schema, "items")))
    return _loosely(value) in map(_loosely, allowed)


def _is_allowed_list(items: list[Any], allowed: Sequence[Any], declared: type | None) -> bool:
    if declared and not any(_has_item_types(items, each, declared) for each in allowed):
        return False
    if not items and _LEFT_OUT in allowed:
        return True
    for wanted in allowed:
        if not isinstance(wanted, list) or len(wanted) != len(items):
            continue
        if (declared or _first_type(wanted)) is dict:
            if all(map(_is_that_object, items, wanted)):
                return True
        elif list(map(_loosely, items)) == list(map(_loosely, wanted)):
            return True
    return False


def _has_item_types(items: list[Any], wanted: object, declared: type) -> bool:
    """In a list, a whole number doesn't stand for a float."""
    if not isinstance(wanted, list):
        return True
    return all(type(item) in (declared, _first_type(wanted)) for item in items)


def _is_that_object(value: object, options: Any) -> bool:
    if not (isinstance(value, Mapping) and lists_options(options)):
        return bool(value == options)
    return _has_right_names(value, options) and all(
        _loosely(each) in map(_loosely, options[name]) for name, each in value.items()
    )


def _declared_type(schema: Mapping[str, Any]) -> type | None:
    return _TYPES.get(str(schema.get("type")))


def _first_type(allowed: Sequence[Any]) -> type | None:
    return next((type(each) for each in allowed if each != _LEFT_OUT), None)


def _loosely(value: object) -> object:
    """Fold a string's case, spaces and most punctuation. Other values stay, nested strings too."""
    if isinstance(value, str):
        return _IGNORED.sub("", value).lower().replace("'", '"')
    return value
