"""A model that is opened once and asked many times."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self, TypeAlias, Unpack

from kdps.errors import KdpsError
from kdps.models.sources import ModelSource, TokenizerSource
from kdps.settings.keywords import OpenOptions
from kdps.settings.measuring import Settings
from kdps.settings.options import Command
from kdps.settings.request import Request, options_of
from kdps.settings.runtime import Runtime

if TYPE_CHECKING:
    from kdps.models.engine import CheckedModel

PER_CALL = ("batch_size", "memory")  # The options of `open` that a call may override.


class OpenModel:
    """What `kdps.open` returns. Every function takes it as its model, until it is closed."""

    def __init__(self, checked: CheckedModel, options: Mapping[str, object]) -> None:
        self.name, self._options = checked.name, options
        self.server = str(options.get("server") or "").rstrip("/")
        self._checked: CheckedModel | None = checked

    def __repr__(self) -> str:
        return f"<kdps.OpenModel of {self.name}{'' if self._checked else ', closed'}>"

    def __enter__(self) -> Self:
        self._opened()
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the model and its caches. Runs that were made with it stay readable."""
        self._checked = None

    def _opened(self) -> CheckedModel:
        if self._checked is None:
            raise KdpsError(f"{self.name} is closed. Ask it inside its `with` block, or open it again.")
        return self._checked


AnyModel: TypeAlias = "ModelSource | OpenModel"


def open(
    model: ModelSource, *, tokenizer: TokenizerSource = None, **options: Unpack[OpenOptions]
) -> OpenModel:
    """Load and check a model once, so that each later call costs only its own forward passes.

    Args:
        model: A Hub name, a folder, or a loaded transformers model, which may go on training between calls.
        tokenizer: A tokenizer or its name, if it is not the one saved with the model.
        **options: The options that say how a model runs, such as `dtype`, `device` or `server`.
    """
    from kdps.models.opening import check_model
    from kdps.report.progress import notify

    if isinstance(model, OpenModel):
        raise KdpsError(
            "This is what kdps.open returns. To open it again, give its name or the loaded model."
        )
    request = Request("open", options)
    runtime = request.get(Runtime)
    checked = check_model(model, tokenizer, request.get(Settings).dtype, runtime, notify)
    checked.prepare(runtime)
    return OpenModel(checked, options)


def request_for(
    command: Command, model: AnyModel, tokenizer: TokenizerSource, keywords: Mapping[str, object]
) -> tuple[Request, ModelSource | CheckedModel]:
    """A call's request and its model. An opened model brings the options that it was opened with."""
    if not isinstance(model, OpenModel):
        return Request(command, keywords), model
    checked = model._opened()
    fixed = {name: each.default for name, each in options_of("open").items() if name not in PER_CALL}
    fixed |= {"tokenizer": None}
    for name, value in {**keywords, "tokenizer": tokenizer}.items():
        if name in fixed and value not in (fixed[name], model._options.get(name)):
            raise KdpsError(
                f"The model is already open, so a call takes no {name}. Give it to kdps.open instead."
            )
    given = {name: value for name, value in keywords.items() if name not in fixed}
    return Request(command, {**model._options, **given}), checked
