"""Opens a local model, a classifier or a server as a `CheckedModel`."""

import ctypes
import gc
import os
import platform

import torch

from kdps.errors import KdpsError, Notify
from kdps.models.checkpoints.loaded import is_classifier, load
from kdps.models.checkpoints.loading import quiet
from kdps.models.engine import CheckedModel
from kdps.models.local.causal import CausalModel
from kdps.models.local.classifier import Classifier
from kdps.models.servers.engine import ServedModel
from kdps.models.sources import ModelSource
from kdps.options.groups import Runtime


def check_model(model: "ModelSource | CheckedModel", runtime: Runtime, notify: Notify) -> CheckedModel:
    """The model, loaded and checked, unless it is that already."""
    if isinstance(model, CheckedModel):
        return model
    tokenizer = runtime.tokenizer
    if not (tokenizer is None or isinstance(tokenizer, str | os.PathLike) or hasattr(tokenizer, "get_vocab")):
        kind = type(tokenizer).__name__
        raise KdpsError(
            f"The tokenizer must be a name, a folder or a transformers tokenizer, not of type {kind}."
        )
    if runtime.server is not None:
        if not isinstance(model, str | os.PathLike):
            raise KdpsError("The server has its own model. Pass that model's name, or leave out server.")
        return ServedModel(os.fspath(model), tokenizer, runtime, notify)
    loaded = load(model, tokenizer, runtime.dtype, runtime, notify)
    with quiet():
        if is_classifier(loaded.model):
            return Classifier(loaded)
        return CausalModel(loaded)


def release_memory() -> None:
    """Give back the memory of the models that are no longer used."""
    gc.collect()
    torch.cuda.empty_cache()
    # glibc keeps what is freed, and the next model's weights seldom fit those holes.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
