"""The rule `json:FIELD`."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from itertools import islice

from kdps.cells import lookup, structured
from kdps.grading.folding import folded
from kdps.grading.normalizing import plain_number

MOST_ATTEMPTS = 100  # At finding an object that is whole.
_OBJECT_START = re.compile(r'\{\s*+["}]')
_DECODER = json.JSONDecoder()


def json_field(path: str, text: str) -> str | None:
    """The field of the first whole JSON object."""
    broken_until = 0
    for start in islice(_OBJECT_START.finditer(text), MOST_ATTEMPTS):
        if start.start() < broken_until:  # An object inside a broken one is not the first.
            continue
        try:
            value = lookup(_DECODER.raw_decode(text, start.start())[0], path)
        except json.JSONDecodeError as error:
            broken_until = error.pos
        except (ValueError, RecursionError):  # A number or a nesting that Python refuses.
            return None
        else:
            return None if value is None else _name(value)
    return None


def target_field(path: str, target: str) -> str:
    """A target's answer: the field, if the target is an object that has it, or else all of it."""
    value = structured(target)
    field = lookup(value, path) if isinstance(value, dict) else None
    return _name(value if field is None else field)


def has_whole_object(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        _DECODER.raw_decode(text, text.index("{"))
        return True
    return False


def _name(value: object) -> str:
    """Normalise a value's letter case, typography and numbers. So true equals "TRUE"."""
    if isinstance(value, float):
        value = f"{Decimal(repr(value)):f}"
    if not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    text = folded(value).strip().casefold()
    if re.match(r"0\d", text):  # A code, such as a postcode, keeps its leading zeros.
        return text
    return plain_number(text) or text
