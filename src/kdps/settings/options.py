"""How an option is declared, as a field of a dataclass, and how its value is checked.

The flags, the Python keywords and the stored settings are all made from these declarations.
"""

import json
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from typing import (
    Any,
    ClassVar,
    Literal,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    get_args,
    get_origin,
    get_type_hints,
)

from kdps.errors import KdpsError

T = TypeVar("T")

Command: TypeAlias = Literal[
    "measure",
    "answers",
    "diff",
    "flip",
    "trace",
    "converge",
    "boundary",
    "map",
    "compare",
    "show",
    "export",
    "open",
]

Resume: TypeAlias = Literal["same", "same_if_given", "larger", "any"]
"""The values with which a stored run may be continued. With `same_if_given`, the default on either side fits any."""

Need: TypeAlias = Literal["text", "local_model", "whole_distribution"]
"""What an option needs that a classifier (the first) or a server (the others) doesn't have."""

_SCALARS: dict[object, tuple[type, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    bool: (bool, "True or False"),
    str: (str, "text"),
}


@dataclass(frozen=True)
class Flag:
    """How an option is typed on the command line, where that differs from its keyword.

    `type` is what the command line reads, and `convert` turns that into the keyword's value.
    """

    name: str | None = None
    metavar: str | None = None
    type: object = None
    convert: Callable[[Any], object] | None = None
    default: object = None


class Details(TypedDict, total=False):
    """The optional parts of a declaration. `Option` says what they mean."""

    panel: str
    defaults: Mapping[Command, object]
    helps: Mapping[Command, str]
    resume: Resume
    needs: Need
    least: float
    most: float
    parse: Callable[[Any], object]
    load: Callable[[Any], object]
    formerly: str
    typed_as: Flag


@dataclass(frozen=True, kw_only=True)
class Option:
    """All that is declared about one option."""

    name: str
    type: object
    default: object
    help: str
    commands: Collection[Command]
    resume: Resume
    panel: str | None = None  # Of `--help`.
    defaults: Mapping[Command, object] = field(default_factory=dict)  # Where a command has its own.
    helps: Mapping[Command, str] = field(default_factory=dict)
    needs: Need | None = None
    least: float | None = None
    most: float = math.inf
    parse: Callable[[Any], object] | None = None  # Checks a value that has several forms, and gives one.
    load: Callable[[Any], object] | None = (
        None  # Runs first, on what a user gives and never on what is stored.
    )
    formerly: str | None = None  # Its other name, as a keyword, as a flag and in older runs.
    typed_as: Flag = Flag()

    @property
    def flag(self) -> str:
        return self.typed_as.name or "--" + self.name.replace("_", "-")

    def may_resume(self, stored: object, given: object) -> bool:
        """Whether a run that was made with the `stored` value may be continued with the `given` one."""
        if self.resume == "larger" and isinstance(stored, int | float) and isinstance(given, int | float):
            return given >= stored
        left_open = self.resume == "same_if_given" and self.default in (given, stored)
        return self.resume == "any" or left_open or given == stored

    def checked(self, value: Any) -> object:
        """The value in its one stored form, in which NumPy's numbers are Python's."""
        if self.parse:
            return self.parse(value)
        kinds = get_args(self.type) or (self.type,)
        if value is None and type(None) in kinds:
            return None
        if literal := next((kind for kind in (self.type, kinds[0]) if get_origin(kind) is Literal), None):
            check_choice(self.flag, value, get_args(literal))
            return value
        wanted, noun = _SCALARS[kinds[0]]
        if not isinstance(value, wanted) or isinstance(value, bool) != (wanted is bool):
            raise KdpsError(f"{self.flag} must be {noun}, not {value!r}.")
        plain: Any = kinds[0]
        if self.least is not None and not self.least <= plain(value) <= self.most:
            lower = "above 0" if 0 < self.least < 1 else f"at least {self.least:g}"
            upper = "" if self.most == math.inf else f" and at most {self.most:,.0f}"
            raise KdpsError(f"{self.flag} must be {lower}{upper}, not {value}.")
        return plain(value)


def option(default: T, commands: Collection[Command], help: str, **details: Unpack[Details]) -> T:
    """A dataclass field that declares an option of these commands."""
    metadata = {"default": default, "commands": commands, "help": help, **details}
    return field(default_factory=lambda: default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class OptionGroup:
    """Options that are used together. Their values are checked when the group is made."""

    resume: ClassVar[Resume] = "any"  # Of each option that doesn't declare its own.

    @classmethod
    @cache
    def options(cls) -> dict[str, Option]:
        hints = get_type_hints(cls)
        declared = {f.name: {"resume": cls.resume, "type": hints[f.name], **f.metadata} for f in fields(cls)}
        return {name: Option(name=name, **details) for name, details in declared.items()}

    def __post_init__(self) -> None:
        for name, declared in self.options().items():
            object.__setattr__(self, name, declared.checked(getattr(self, name)))

    def given(self) -> list[Option]:
        """The options whose values are not their defaults."""
        return [each for name, each in self.options().items() if getattr(self, name) != each.default]


def check_choice(flag: str, value: object, allowed: Sequence[str]) -> None:
    if value not in allowed:
        as_text = "" if isinstance(value, str) else ". Give it as text"
        raise KdpsError(f"{flag} must be one of {', '.join(allowed)}, not {value!r}{as_text}.")


def written(value: object) -> str:
    """An option's value, as a message shows it."""
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)
