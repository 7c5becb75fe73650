"""The arguments that commands share, and the flags that are made from the declared options."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from kdps.settings.options import Command, Option
from kdps.settings.request import options_of

Function: TypeAlias = Callable[..., None]

# The parts of `--help` in their order. The first has the options that most runs need.
PANELS = (
    None,
    "Responses",
    "Prompts",
    "Edits",
    "Trace",
    "Gate",
    "Map",
    "Search",
    "Sampling",
    "Model",
    "Scaling",
)
_USUAL = ("answer", "choices", "target", "max_new_tokens", "stop", "template", "limit")
EVERYDAY: dict[Command, tuple[str, ...]] = {
    "answers": (*_USUAL, "width"),
    "diff": _USUAL,
    "flip": (*_USUAL, "edits"),
    "measure": _USUAL,
    "trace": (*_USUAL, "response"),
    "boundary": _USUAL,
    "converge": ("max_new_tokens", "limit", "k"),
}

RunFolder = Annotated[
    Path, typer.Argument(metavar="RUN", help="A folder written by kdps answers, flip, measure or trace.")
]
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
OutFolder = Annotated[Path | None, typer.Option(help="The folder to write. The same command resumes it.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the findings as one JSON object.")]


def with_options(command: Command) -> Callable[[Function], Function]:
    """Give a function that takes `**options` a flag for each option of the command. It gets those that were typed."""
    options = options_of(command)

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def wrapper(context: typer.Context, **values: object) -> None:
            for name, declared in options.items():
                typed = getattr(context.get_parameter_source(name), "name", None) != "DEFAULT"
                if typed and declared.typed_as.convert:
                    values[name] = declared.typed_as.convert(values[name])
                elif not typed and declared.typed_as.default is None:
                    del values[name]
            function(**values)

        own = [p for p in inspect.signature(function).parameters.values() if p.kind is not p.VAR_KEYWORD]
        context = inspect.Parameter(
            "context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context
        )
        ordered = sorted(options.values(), key=lambda declared: PANELS.index(_panel(declared, command)))
        flags = [_parameter(declared, command) for declared in ordered]
        # Parts come in the order of their first options, and the tokenizer belongs to one of the last.
        late = [each.replace(kind=each.KEYWORD_ONLY) for each in own if each.name == "tokenizer"]
        parameters = [context, *(each for each in own if each.name != "tokenizer"), *flags, *late]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def _panel(declared: Option, command: Command) -> str | None:
    return None if declared.name in EVERYDAY.get(command, ()) else declared.panel


def _parameter(declared: Option, command: Command) -> inspect.Parameter:
    """The parameter from which Typer makes the option's flag."""
    name, flag = declared.name, declared.typed_as
    default = flag.default or (None if flag.type else declared.defaults.get(command, declared.default))
    option = typer.Option(
        f"--{name}/--no-{name}" if declared.type == bool | None else declared.flag,
        *(["--" + declared.formerly.replace("_", "-")] if declared.formerly else []),
        help=declared.helps.get(command, declared.help),
        rich_help_panel=_panel(declared, command),
        metavar=flag.metavar,
        show_default=default not in (None, "") and command not in declared.helps,
    )
    annotation: object = Annotated[flag.type or declared.type, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
