"""Which options each command takes, and how they become settings."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Literal, NamedTuple, TypeAlias

from kdps.errors import KdpsError
from kdps.settings.measuring import SAMPLER_OPTIONS, Runtime, Selection, Settings
from kdps.settings.options import flag

Command: TypeAlias = Literal["measure", "trace", "converge", "boundary"]

KINDS = (Settings, Selection, Runtime)
DEFAULTS: dict[Command, dict[str, Any]] = {
    "measure": {},
    "trace": {"level": "token", "max_new_tokens": 256},
    "boundary": {"max_new_tokens": 2},
    "converge": {"k": 20_000, "eta": 0.1},
}
_PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "method": "sample",
        "k": 2500,
        "top_p": 0.9,
        "max_new_tokens": 32,
        "max_chars": 64,
        "limit": 2000,
    }
}
_NOT_SERVED = ("dtype", "device", "memory", "workers", "ray_address", "eta")
_TRACING = ("window", "response")
_LEFT_OUT: dict[Command, tuple[str, ...]] = {
    "measure": _TRACING,
    "trace": ("method", "decide", "eta", *SAMPLER_OPTIONS, "choices", "same_answer", "target", "preset"),
    "boundary": (
        *_TRACING,
        "method",
        "decide",
        "eta",
        *SAMPLER_OPTIONS,
        "target",
        "workers",
        "ray_address",
        *(f.name for f in fields(Selection)),
    ),
    "converge": (*_TRACING, "method", "decide", "choices", "target"),
}


class Request(NamedTuple):
    settings: Settings
    selection: Selection
    runtime: Runtime


def option_names(command: Command) -> list[str]:
    left_out = {"ladder", "level", *_LEFT_OUT[command]}  # The first two are set by kdps alone.
    return [spec.name for kind in KINDS for spec in fields(kind) if spec.name not in left_out]


def request_for(command: Command, options: Mapping[str, Any]) -> Request:
    """Given options win over the command's defaults, and those over the preset."""
    names = option_names(command)
    if unknown := sorted(set(options) - set(names)):
        raise KdpsError(
            f"{command} has no option {unknown[0]!r}. Its options are {', '.join(sorted(names))}."
        )
    preset = _PRESETS.get(str(options.get("preset")), {})
    values = {
        **{name: value for name, value in preset.items() if name in names},
        **DEFAULTS[command],
        **options,
    }
    if values.get("server") is not None:
        _check_served(options)
        values.pop("eta", None)
    parts: list[Any] = [
        kind(**{f.name: values[f.name] for f in fields(kind) if f.name in values}) for kind in KINDS
    ]
    return Request(*parts)


def _check_served(options: Mapping[str, Any]) -> None:
    for name in _NOT_SERVED:
        if options.get(name) not in (None, "auto"):
            cause = "gives no whole distribution" if name == "eta" else "decides how the model runs"
            raise KdpsError(f"A server {cause}, so {flag(name)} can't apply. Leave out it or --server.")
