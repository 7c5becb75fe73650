"""Makes a model, named or already loaded, ready for a run."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypeAlias

import torch

from kdps.errors import KdpsError
from kdps.models.checkpoints.loading import check_supported, load_model, load_tokenizer, quiet
from kdps.models.devices import choose_device
from kdps.models.language import TextEngine
from kdps.models.local.causal import CausalEngine
from kdps.models.local.classifier import ClassifierEngine
from kdps.settings.measuring import Runtime, Settings

Engine: TypeAlias = TextEngine | ClassifierEngine


@dataclass(frozen=True)
class Loaded:
    name: str
    model: Any
    tokenizer: Any

    @property
    def dtype(self) -> Any:
        return str(self.model.dtype).removeprefix("torch.")


def load(model: Any, tokenizer: Any, dtype: str, runtime: Runtime, notify: Callable[[str], None]) -> Loaded:
    """A model that is already loaded is used where and as it is."""
    if isinstance(model, Loaded):
        return model
    with quiet():
        if isinstance(model, str | os.PathLike):
            source = os.fspath(model)
            name = source if runtime.revision is None else f"{source}@{runtime.revision}"
            model = load_model(source, dtype, runtime, notify)
        else:
            _check_given(model, dtype, runtime)
            source = model.config.name_or_path
            name = source or type(model).__name__
        if tokenizer is None:
            tokenizer = source
        else:
            runtime = replace(runtime, revision=None)
        if isinstance(tokenizer, str | os.PathLike):
            if not tokenizer:
                raise KdpsError(
                    "This model was not loaded by name, so its tokenizer is unknown. Pass tokenizer=."
                )
            tokenizer = load_tokenizer(os.fspath(tokenizer), runtime)
    return Loaded(name, model, tokenizer)


def prepare(
    loaded: Loaded, settings: Settings, runtime: Runtime, today: datetime, notify: Callable[[str], None]
) -> Engine:
    """The engine's `settings` are the run's, with whatever was left open decided."""
    settings = replace(settings, dtype=loaded.dtype)
    with quiet():
        if _is_classifier(loaded.model):
            return ClassifierEngine(loaded.model, loaded.tokenizer, settings, runtime)
        return CausalEngine(loaded.model, loaded.tokenizer, settings, runtime, today=today, notify=notify)


def _is_classifier(model: Any) -> bool:
    return any(kind.__name__.endswith("ForSequenceClassification") for kind in type(model).__mro__)


def _check_given(model: Any, dtype: str, runtime: Runtime) -> None:
    kind = type(model).__name__
    if not (hasattr(model, "get_output_embeddings") and issubclass(type(model), torch.nn.Module)):
        raise KdpsError(f"The model must be a name, a folder or a transformers model, not a {kind}.")
    check_supported(model.config)
    if runtime.revision is not None:
        raise KdpsError(
            "The model is already loaded, so revision can't apply. Pass its name, or leave revision out."
        )
    if not _is_classifier(model) and model.get_output_embeddings() is None:
        raise KdpsError(f"{kind} has no language-model head. Load it with AutoModelForCausalLM.")
    if dtype not in ("auto", actual := str(model.dtype).removeprefix("torch.")):
        raise KdpsError(f"The model is in {actual}, not {dtype}. Convert it, or pass its name.")
    if runtime.device != "auto" and choose_device(runtime.device) != model.device:
        raise KdpsError(
            f"The model is on {model.device}, not {runtime.device}. Move it, or leave out device."
        )
