"""PEFT adapters, which name the model that they were trained on."""

import json
import re
import warnings
from pathlib import Path
from typing import NamedTuple, TypedDict

from transformers import PreTrainedModel
from transformers.utils import find_adapter_config_file

from kdps.errors import KdpsError
from kdps.models.checkpoints.gguf_files import is_gguf

_TOKEN_LAYER = re.compile(
    r"\.(embed_tokens|embed_in|embed_out|wte|word_embeddings|lm_head)(\.base_layer|\.token_adapter\.base_layer)?\.weight$"
)
_LABEL_LAYER = re.compile(r"\.(score|classifier|classifier\.out_proj)\.weight$")


class AdapterConfig(TypedDict, total=False):
    """The entries of `adapter_config.json` that kdps reads."""

    base_model_name_or_path: str
    revision: str | None
    num_virtual_tokens: int | None
    task_type: str | None


def adapter_config(name: str, revision: str | None) -> AdapterConfig | None:
    """The adapter's configuration, or None if `name` is a whole model."""
    path = None if is_gguf(name) else find_adapter_config_file(name, revision=revision)
    if path is None:
        return None
    config: AdapterConfig = json.loads(Path(path).read_bytes())
    if config.get("base_model_name_or_path") in (None, "", name):
        raise KdpsError(
            f"The adapter {name} names no base model. Set base_model_name_or_path in its {Path(path).name}."
        )
    if config.get("num_virtual_tokens"):
        raise KdpsError(
            f"{name} is a prompt-tuning adapter, which kdps can't run. Give one that changes weights, like LoRA."
        )
    return config


class SavedSizes(NamedTuple):
    """The sizes of the layers that an adapter saves whole. The base model is resized to match."""

    vocabulary: int | None
    labels: int | None


def saved_sizes(name: str, revision: str | None) -> SavedSizes:
    from peft import load_peft_weights

    rows = {
        key: len(weight)
        for key, weight in load_peft_weights(name, "cpu", revision=revision).items()
        if weight.ndim == 2
    }
    vocabulary, labels = (
        next((n for key, n in rows.items() if layer.search(key)), None)
        for layer in (_TOKEN_LAYER, _LABEL_LAYER)
    )
    return SavedSizes(vocabulary, labels)


def needs_own_forward(model: PreTrainedModel) -> bool:
    """Whether it is an activated LoRA, whose `forward` finds where the adapter starts to apply."""
    configs = getattr(model, "peft_config", {}).values()
    return any(getattr(config, "alora_invocation_tokens", None) for config in configs)


def with_adapter(model: PreTrainedModel, name: str, revision: str | None) -> PreTrainedModel:
    """Add the adapter unmerged, since half precision or quantisation would round a merge away."""
    from peft import PeftConfig, get_peft_model

    config = PeftConfig.from_pretrained(name, revision=revision)
    config.inference_mode = True
    # It warns about the base model's name, and about the keys that are checked below.
    with warnings.catch_warnings(action="ignore"):
        adapted = get_peft_model(model, config)
        loaded = adapted.load_adapter(name, "default", revision=revision, torch_device=str(model.device))
    if loaded.missing_keys:
        raise KdpsError(
            f"The adapter {name} lacks weights for its base model. Check that it was trained on that one."
        )
    return adapted if needs_own_forward(adapted) else adapted.get_base_model()
