"""How an option is declared as a dataclass field, and how its value is checked."""

import json
import math
from collections.abc import Mapping
from dataclasses import field, fields
from numbers import Integral, Real
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from kdps.errors import KdpsError

T = TypeVar("T")

_KINDS: dict[type, tuple[type, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    bool: (bool, "True or False"),
    str: (str, "text"),
}


def option(default: T, panel: str, help: str, *, least: float | None = None, most: float = math.inf) -> T:
    """A field with its help text, the panel of `--help` that shows it, and the range of a number."""
    metadata = {"panel": panel, "help": help, "least": least, "most": most}
    return field(default_factory=lambda: default, metadata=metadata)


def flag(name: str) -> str:
    return {"k": "-k", "chat_options": "--chat-option", "lambda_": "--lambda"}.get(
        name, "--" + name.replace("_", "-")
    )


def check_choice(name: str, value: object, literal: Any) -> None:
    if value not in get_args(literal):
        raise KdpsError(f"{name} must be one of {', '.join(get_args(literal))}, not {value!r}.")


def check_fields(options: Any) -> None:
    """Check each field against its type and range, and turn NumPy's numbers into Python's."""
    hints = get_type_hints(type(options))
    for spec in fields(options):
        hint, value, name = hints[spec.name], getattr(options, spec.name), flag(spec.name)
        kinds = get_args(hint) or (hint,)
        least, most = spec.metadata["least"], spec.metadata["most"]
        if get_origin(hint) in (tuple, Mapping) or (value is None and type(None) in kinds):
            continue
        if literal := next((kind for kind in (hint, kinds[0]) if get_origin(kind) is Literal), None):
            check_choice(name, value, literal)
            continue
        wanted, noun = _KINDS[kinds[0]]
        if not isinstance(value, wanted) or isinstance(value, bool) != (wanted is bool):
            raise KdpsError(f"{name} must be {noun}, not {value!r}.")
        object.__setattr__(options, spec.name, kinds[0](value))
        if least is not None and not least <= kinds[0](value) <= most:
            lower = "above 0" if 0 < least < 1 else f"at least {least:g}"
            upper = "" if most == math.inf else f" and at most {most:,.0f}"
            raise KdpsError(f"{name} must be {lower}{upper}, not {value}.")


def written(value: object) -> str:
    """An option's value, for a message."""
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)
