"""Turns the fields of the settings' dataclasses into command-line options."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, TypeAlias, get_type_hints

import typer

from kdps.errors import KdpsError
from kdps.settings.options import flag
from kdps.settings.request import DEFAULTS, KINDS, Command, option_names

Function: TypeAlias = Callable[..., None]

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A folder written by kdps measure or trace.")]
Prompts = Annotated[
    str,
    typer.Argument(
        metavar="PROMPTS",
        help="A .txt, .csv, .tsv, .json, .jsonl, .parquet or .xlsx file; - for standard input; "
        "demo; a corpus such as alpaca; or a Hub data set.",
    ),
]
ModelName = Annotated[str, typer.Option(help="A Hugging Face name or a folder.")]
Tokenizer = Annotated[
    str | None, typer.Option(help="A name or folder, if not the model's.", rich_help_panel="Model")
]
OutFolder = Annotated[Path, typer.Option(help="The folder to write. The same command resumes it.")]
Epsilon = Annotated[
    float | None, typer.Option(help="Sort the prompts into the well and barrier of this potential.")
]
PictureFormats = Annotated[
    list[str] | None, typer.Option("--format", metavar="png|pdf|svg", help="png unless given. Repeatable.")
]

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\"}


def _unescaped(text: str) -> str:
    return re.sub(r"\\([ntr\\])", lambda match: _ESCAPES[match[1]], text)


def _assignments(texts: list[str]) -> dict[str, Any]:
    """A value is JSON where it can be, and otherwise text. Python's False must not become true as text."""
    values = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not name or not equals:
            raise KdpsError(f"--chat-option needs NAME=VALUE, such as enable_thinking=false, not {text!r}.")
        try:
            values[name] = json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
        except ValueError:
            values[name] = value
    return values


# The options that are typed otherwise than they are stored: the type, the metavar and the conversion.
_TYPED: dict[str, tuple[Any, str, Callable[[Any], Any]]] = {
    "stop": (list[str] | None, "TEXT", lambda texts: [_unescaped(text) for text in texts]),
    "template": (str | None, "TEXT", _unescaped),
    "chat_options": (list[str] | None, "NAME=VALUE", _assignments),
    "choices": (str | None, "A,B", str),
}


def with_settings(command: Command) -> Callable[[Function], Function]:
    return with_options(*KINDS, names=option_names(command), defaults=DEFAULTS[command])


def with_options(
    *kinds: Any, names: Collection[str] | None = None, defaults: Mapping[str, Any] | None = None
) -> Callable[[Function], Function]:
    """Give a function that takes `**options` a flag for each field. It gets those that were typed."""
    added = [
        p for kind in kinds for p in _parameters(kind, defaults or {}) if names is None or p.name in names
    ]

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def wrapper(context: typer.Context, **values: Any) -> None:
            for name in (parameter.name for parameter in added):
                if getattr(context.get_parameter_source(name), "name", None) == "DEFAULT":
                    del values[name]
                elif name in _TYPED:
                    values[name] = _TYPED[name][2](values[name])
            function(**values)

        own = [p for p in inspect.signature(function).parameters.values() if p.kind is not p.VAR_KEYWORD]
        context = inspect.Parameter(
            "context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context
        )
        parameters = [context, *own, *added]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def _parameters(kind: Any, defaults: Mapping[str, Any]) -> Iterator[inspect.Parameter]:
    hints, usual = get_type_hints(kind), kind()
    for spec in fields(kind):
        name, hint, metavar = spec.name, hints[spec.name], None
        default = defaults.get(name, getattr(usual, name))
        if name in _TYPED:
            (hint, metavar, _), default = _TYPED[name], None
        option = typer.Option(
            f"--{name}/--no-{name}" if hint == bool | None else flag(name),
            help=spec.metadata["help"],
            rich_help_panel=spec.metadata["panel"],
            metavar=metavar,
            show_default=default not in (None, ""),
        )
        yield inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[hint, option]
        )
