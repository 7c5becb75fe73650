"""Refuses a quantised checkpoint that transformers would load as other weights."""

import re
from collections.abc import Iterable
from typing import Any

from transformers import PreTrainedConfig, PreTrainedModel
from transformers.quantizers import AutoHfQuantizer

from kdps.errors import LoadError

_REMEDY = "Serve it with a runtime that knows the format, such as vLLM, and give its URL as the server."
_OF_A_QUANTISED_WEIGHT = re.compile(r"scale|zero|absmax|g_idx|qweight|packed|SCB|biases")
_OF_ACTIVATIONS = re.compile(r"(?:input|output|activation|prob|[qkv]|kv)_(?:global_)?(?:scale|zero)")


def quantisation_of(config: PreTrainedConfig) -> Any:
    text_config = config.get_text_config(decoder=True)
    return getattr(config, "quantization_config", None) or getattr(text_config, "quantization_config", None)


def check_method(name: str, config: PreTrainedConfig) -> None:
    """Refuse a method that transformers would skip with a warning."""
    declared = quantisation_of(config)
    if not isinstance(declared, dict):
        return
    try:
        is_known = AutoHfQuantizer.supports_quant_method(declared)
    except ValueError:  # It names none.
        is_known = False
    if not is_known:
        method = declared.get("quant_method", "a method that it doesn't name")
        raise LoadError(f"{name} is quantised with {method}, which transformers can't load. {_REMEDY}")


def check_scales_used(name: str, model: PreTrainedModel, unused: Iterable[str]) -> None:
    """Refuse a checkpoint with scales for the model's own layers that the model doesn't take."""
    modules = {path for path, _ in model.named_modules()}
    for key in sorted(unused):
        owner, _, part = key.partition(".weight.")[0].rpartition(".")
        is_own = any(path in modules for path in (owner, f"{model.base_model_prefix}.{owner}"))
        rest = key.removeprefix(owner)
        if is_own and _OF_A_QUANTISED_WEIGHT.search(rest) and not _OF_ACTIVATIONS.match(part):
            raise LoadError(
                f"{name} is quantised, but its scales, such as {key}, would go unused, which makes it another "
                f"model. {_REMEDY}"
            )


def is_dequantised(model: PreTrainedModel) -> bool:
    """Whether a quantised checkpoint was loaded as plain weights, as FP8 is with no GPU for it."""
    loaded = quantisation_of(model.config)
    return loaded is None or bool(getattr(loaded, "dequantize", False))
