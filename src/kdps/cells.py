"""Reads the values in an input row: nested fields, and lists that were saved as text."""

import ast
import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress

_STEP = re.compile(r"\[(-?\d+)\]|\.?([^.\[\]]+)")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d*)?"""
_PRINTED_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED})(?:\s*,\s*|\s+|(?=\])))*\]")


def lookup(row: Mapping[str, object], path: str) -> object:
    """The value of a column or a nested field, such as `question.stem` or `options[0]`, or None.

    A name may differ in letter case, and after a list it takes that field of each item.
    """
    if path in row:
        return row[path]
    value: object = row
    for index, name in _STEP.findall(path):
        value = _step(structured(value), int(index) if index else name)
    return None if value is row else value


def root_of(path: str) -> str:
    """The column in which a nested field lies."""
    return re.split(r"[.\[]", path)[0]


def structured(cell: object) -> object:
    """Parse a list or dict that was saved as JSON or by pandas. Any other cell stays as it is."""
    if hasattr(cell, "tolist"):
        return cell.tolist()
    text = cell.strip() if isinstance(cell, str) else ""
    if not text.startswith(("[", "{")):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        # An array is printed without commas, and Python would concatenate its strings.
        if _PRINTED_LIST.fullmatch(text):
            return [ast.literal_eval(item) for item in re.findall(_QUOTED, text)]
        value = ast.literal_eval(text)
        if isinstance(value, list | dict):
            return value
    return cell


def is_missing(cell: object) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def _step(value: object, key: int | str) -> object:
    if isinstance(value, Mapping):
        alike = [name for name in value if str(name).casefold() == str(key).casefold()]
        return value.get(alike[0] if len(alike) == 1 else key)
    if not isinstance(value, list | tuple):
        return None
    if isinstance(key, int):
        return value[key] if -len(value) <= key < len(value) else None
    found = [_step(item, key) for item in value]
    return found if any(item is not None for item in found) else None


def fold(name: str) -> str:
    """A column's name as it is compared: without surrounding spaces or letter case."""
    return name.strip().casefold()
