"""Opens a local model, a classifier or a server as an `Engine`."""

import os
from dataclasses import replace
from datetime import datetime

from kdps.errors import KdpsError, Notify
from kdps.models.checkpoints.loaded import LoadedModel, is_classifier, load
from kdps.models.checkpoints.loading import quiet
from kdps.models.engine import Engine
from kdps.models.local.causal import CausalEngine
from kdps.models.local.classifier import ClassifierEngine
from kdps.models.servers.engine import ServedEngine
from kdps.models.sources import ModelSource, TokenizerSource
from kdps.settings.measuring import Settings
from kdps.settings.runtime import Runtime


def open_engine(
    model: "ModelSource | LoadedModel",
    tokenizer: TokenizerSource,
    settings: Settings,
    runtime: Runtime,
    today: datetime,
    notify: Notify,
) -> Engine:
    """The checked engine for a run. `today` is the date that its chat template prints."""
    if runtime.server is not None:
        if not isinstance(model, str | os.PathLike):
            raise KdpsError("The server has its own model. Pass that model's name, or leave out server.")
        return ServedEngine(os.fspath(model), tokenizer, settings, runtime, today, notify)
    loaded = load(model, tokenizer, settings.dtype, runtime, notify)
    settings = replace(settings, dtype=loaded.dtype)
    with quiet():
        if is_classifier(loaded.model):
            return ClassifierEngine(loaded, settings, runtime)
        return CausalEngine(loaded, settings, runtime, today, notify)
