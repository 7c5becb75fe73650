"""The models of `kdps diff`: their names, and the options that may follow one, as in NAME,dtype=bfloat16."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from kdps.errors import KdpsError
from kdps.options.groups import KEY_VARIABLE
from kdps.questions.diff.options import DiffOptions, GreedyRun
from kdps.questions.opened import AnyModel, OpenModel, spec_for

if TYPE_CHECKING:
    from kdps.runner.spec import ModelSpec

Rivals: TypeAlias = "AnyModel | Sequence[AnyModel] | Mapping[str, AnyModel]"

OWN_OPTIONS = ("dtype", "device", "revision", "server", "key_env", "tokenizer")
_BEFORE_AN_OPTION = re.compile(r"\s*,\s*(?=\w+\s*=)")


def split_options(text: str) -> tuple[str, dict[str, str]]:
    """The name and its options. A file or folder may have a comma in its name."""
    name, *parts = [text] if Path(text).exists() else _BEFORE_AN_OPTION.split(text.strip().rstrip(","))
    options: dict[str, str] = {}
    for part in parts:
        key, _, value = (each.strip() for each in part.partition("="))
        if key not in OWN_OPTIONS:
            raise KdpsError(f"A model takes no option {key}. After its name give {', '.join(OWN_OPTIONS)}.")
        if not value or key in options:
            raise KdpsError(f"{name} needs one value for {key}, as in NAME,dtype=bfloat16.")
        options[key] = value
    if not name:
        raise KdpsError("A model's name is missing. Give it before its options, as in NAME,dtype=bfloat16.")
    return name, options


def specs_of(models: Sequence[AnyModel], options: DiffOptions) -> list["ModelSpec"]:
    """Each model with its own options, and those of the shared ones that can apply to it."""
    own_options = [split_options(model) if isinstance(model, str) else (model, {}) for model in models]
    servers = {own.get("server") for _, own in own_options}
    servers |= {model.options.server for model in models if isinstance(model, OpenModel)}
    # A key that names no server can only be meant for the one that there is.
    key_env = KEY_VARIABLE if len({url.rstrip("/") for url in servers if url}) < 2 else None
    specs = []
    for model, own in own_options:
        if "key_env" in own and not ("server" in own and os.environ.get(own["key_env"])):
            raise KdpsError(
                "key_env goes with server, and names an environment variable that holds its key. Set that."
            )
        values: dict[str, object] = {"key_env": key_env}
        if "server" in own:
            declared = GreedyRun.declared().items()
            values |= {
                name: option.field.default for name, option in declared if option.use.needs == "local_model"
            }
        if isinstance(model, OpenModel):
            values["tokenizer"] = None
        specs.append(spec_for(model, options.converted(GreedyRun, **values | own)))
    return specs


def named_rivals(against: Rivals) -> dict[str, AnyModel]:
    if isinstance(against, Mapping):
        named = {str(name): model for name, model in against.items()}
    else:
        models = [against] if isinstance(against, str) or not isinstance(against, Sequence) else against
        names = list(map(name_of, models))
        repeats = (names[:at].count(name) for at, name in enumerate(names))
        unique = [
            f"{name} ({count + 1})" if count else name for name, count in zip(names, repeats, strict=True)
        ]
        named = dict(zip(unique, models, strict=True))
    if not named:
        raise KdpsError("There is no model to compare with. Give one or more as --against.")
    return named


def name_of(model: object) -> str:
    if isinstance(model, str | os.PathLike):
        return str(os.fspath(model))
    return str(
        getattr(model, "name" if isinstance(model, OpenModel) else "name_or_path", "") or type(model).__name__
    )
