"""Makes a command's flags from its declared options."""

import inspect
from collections.abc import Callable
from typing import Annotated, TypeAlias

import typer

from kdps.options.base import Option, Options

Function: TypeAlias = Callable[..., None]

# The parts of `--help` come in the order of their first options. A question's own stands before these.
LAST_PANELS = ("Search", "Sampling", "Model", "Scaling")
FIRST_PANELS = (None, "Responses", "Prompts")


def with_flags(kind: type[Options], **defaults: object) -> Callable[[Function], Function]:
    """Give a function that takes `**options` a flag for each option. It gets those typed, and these `defaults`."""
    options = {name: option for name, option in kind.offered().items() if name != "progress"}

    def panel_of(option: Option) -> str | None:
        return None if option.name in kind.everyday else option.use.panel

    def place_of(option: Option) -> tuple[int, bool]:
        order = (*FIRST_PANELS, panel_of(option) not in LAST_PANELS and panel_of(option), *LAST_PANELS)
        return order.index(panel_of(option)), option.name != "out"

    def decorate(function: Function) -> Function:
        def command(context: typer.Context, **values: object) -> None:
            for name, option in options.items():
                is_typed = getattr(context.get_parameter_source(name), "name", None) != "DEFAULT"
                if is_typed and option.use.convert:
                    values[name] = option.use.convert(values[name])
                elif not is_typed and name not in defaults:
                    del values[name]
            function(**values)

        own = [each for each in inspect.signature(function).parameters.values() if each.name != "options"]
        context = inspect.Parameter(
            "context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context
        )
        flags = [
            _parameter(option, panel_of(option), defaults.get(option.name, option.field.default))
            for option in sorted(options.values(), key=place_of)
        ]
        parameters = [context, *own, *flags]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        command.__name__ = kind.command
        command.__doc__ = kind.__doc__
        return command

    return decorate


def _parameter(option: Option, panel: str | None, default: object) -> inspect.Parameter:
    """The parameter from which Typer makes the option's flag."""
    name = option.name
    kind = option.field.annotation
    if option.use.typed_as and not isinstance(default, str):
        default = None
    flag = typer.Option(
        f"--{name}/--no-{name}" if kind == bool | None or default is True else option.flag,
        help=option.field.description,
        rich_help_panel=panel,
        metavar=option.use.metavar,
        show_default=default not in (None, ""),
    )
    annotation: object = Annotated[option.use.typed_as or kind, flag]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
