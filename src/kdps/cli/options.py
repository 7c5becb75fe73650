"""Turns the fields of `Settings` and `Runtime` into command-line options."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import typer

from kdps.errors import KdpsError
from kdps.store.settings import Runtime, Settings, flag

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A folder written by kdps measure.")]

_REPEATABLE = {"stop": "TEXT", "chat_options": "NAME=VALUE"}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\"}


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that takes `**options` one flag for each setting."""

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        stops = [re.sub(r"\\([ntr\\])", lambda m: _ESCAPES[m[1]], text) for text in values.pop("stop") or ()]
        chat_options = dict(_assignment(text) for text in values.pop("chat_options") or ())
        command(**values, stop=stops, chat_options=chat_options)

    own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
    parameters = [*own, *_parameters(Settings), *_parameters(Runtime)]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _parameters(kind: type[Settings] | type[Runtime]) -> Iterator[inspect.Parameter]:
    hints, defaults = get_type_hints(kind), kind()
    for spec in fields(kind):
        name, hint, default = spec.name, hints[spec.name], getattr(defaults, spec.name)
        if name in _REPEATABLE:
            hint, default = list[str] | None, None
        option = typer.Option(
            f"--{name}/--no-{name}" if hint == bool | None else flag(name),
            help=spec.metadata["help"],
            rich_help_panel=spec.metadata["panel"],
            metavar=_REPEATABLE.get(name),
            show_default=default not in (None, ""),
        )
        yield inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[hint, option]
        )


def _assignment(text: str) -> tuple[str, Any]:
    """The value is JSON where it can be, and otherwise text. Python's False must not become true as text."""
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise KdpsError(f"--chat-option needs NAME=VALUE, such as enable_thinking=false, not {text!r}.")
    try:
        return name, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return name, value
