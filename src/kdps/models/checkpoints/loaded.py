"""A model with its tokenizer in this process, whether it was given by name or already loaded."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import torch
from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

from kdps.errors import KdpsError, Notify
from kdps.models.checkpoints.gguf_files import gguf_path, gguf_sampling, is_gguf
from kdps.models.checkpoints.loading import check_supported, load_configs, load_model, load_tokenizer, quiet
from kdps.models.devices import choose_device
from kdps.models.narrow import Narrow
from kdps.models.sources import ModelSource, TokenizerSource
from kdps.options.groups import Dtype, Runtime


@dataclass(frozen=True)
class LoadedModel:
    name: str
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    borrowed: bool  # Whether it is the user's object, whose weights may change between runs.
    file_bytes: int | None = None  # Of a GGUF file.
    dequantised: bool = False
    gguf_sampling: Mapping[str, object] | None = None

    @cached_property
    def weight_bytes(self) -> int:
        narrow = {
            layer.stored.data_ptr(): layer.stored
            for layer in self.model.modules()
            if isinstance(layer, Narrow)
        }
        others = int(self.model.get_memory_footprint(return_buffers=False))
        return self.file_bytes or others + sum(weight.nbytes for weight in narrow.values())

    @property
    def build(self) -> object:
        """What the checks at load depend on, and a user may change in a borrowed model."""
        return self.model.dtype, self.model.device, [type(module) for module in self.model.modules()]

    @property
    def dtype(self) -> Dtype:
        return cast(Dtype, str(self.model.dtype).removeprefix("torch."))


def load(
    model: ModelSource, tokenizer: TokenizerSource, dtype: str, runtime: Runtime, notify: Notify
) -> LoadedModel:
    """Load whichever of the two is given by name. A loaded model is used where and as it is."""
    file = None
    dequantised = False
    with quiet():
        if isinstance(model, str | os.PathLike):
            source = os.fspath(model)
            name = source if runtime.revision is None else f"{source}@{runtime.revision}"
            network, dequantised = load_model(source, dtype, runtime, notify)
            if is_gguf(source):
                file = gguf_path(source, runtime.revision)
        else:
            network = _checked(model, dtype, runtime)
            source = network.config.name_or_path
            name = source or type(network).__name__
        if tokenizer is None:
            tokenizer = source
        else:
            runtime = runtime.changed(revision=None)
        if isinstance(tokenizer, str | os.PathLike):
            if not tokenizer:
                raise KdpsError(
                    "This model was not loaded by name, so its tokenizer is unknown. Pass tokenizer=."
                )
            tokenizer = load_tokenizer(os.fspath(tokenizer), runtime)
        # A GGUF file has no generation config, so it takes that of its tokenizer's checkpoint.
        checkpoint = getattr(tokenizer, "name_or_path", None)
        if file and checkpoint:
            for config in load_configs(checkpoint, runtime):
                if isinstance(config, GenerationConfig):
                    network.generation_config = config
    return LoadedModel(
        name,
        network,
        tokenizer,
        borrowed=network is model,
        file_bytes=file.stat().st_size if file else None,
        dequantised=dequantised,
        gguf_sampling=gguf_sampling(file) if file else None,
    )


def is_classifier(model: PreTrainedModel) -> bool:
    return any(kind.__name__.endswith("ForSequenceClassification") for kind in type(model).__mro__)


def _checked(model: PreTrainedModel, dtype: str, runtime: Runtime) -> PreTrainedModel:
    """Return the model, or refuse it if kdps can't run it or the options contradict it."""
    kind = type(model).__name__
    if not (hasattr(model, "get_output_embeddings") and issubclass(type(model), torch.nn.Module)):
        raise KdpsError(f"The model must be a name, a folder or a transformers model, not a {kind}.")
    check_supported(model.config)
    if runtime.revision is not None:
        raise KdpsError(
            "The model is already loaded, so revision can't apply. Pass its name, or leave revision out."
        )
    if not is_classifier(model) and model.get_output_embeddings() is None:
        raise KdpsError(f"{kind} has no language-model head. Load it with AutoModelForCausalLM.")
    actual = str(model.dtype).removeprefix("torch.")
    if dtype not in ("auto", actual):
        raise KdpsError(f"The model is in {actual}, not {dtype}. Convert it, or pass its name.")
    if runtime.device != "auto" and choose_device(runtime.device) != model.device:
        raise KdpsError(
            f"The model is on {model.device}, not {runtime.device}. Move it, or leave out device."
        )
    return model
