"""Restores the RoPE scaling that a GGUF file declares, which transformers drops."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers import PreTrainedConfig
from transformers.integrations.gguf import read_gguf_metadata

from kdps.errors import LoadError

_FREQUENCIES = "rope_freqs.weight"  # What Llama 3.1 to 3.3 divide each frequency by.
_UNDERSTOOD = {"scaling.type", "scaling.factor", "scaling.original_context_length", "scaling.finetuned"}


def restore_rope(config: PreTrainedConfig, path: Path) -> None:
    """Give the configuration the file's scaling, or refuse the file."""
    metadata, tensors = read_gguf_metadata(str(path))
    prefix = f"{metadata['general.architecture']}.rope."
    rope = {key.removeprefix(prefix): value for key, value in metadata.items() if key.startswith(prefix)}
    own = getattr(config, "rope_parameters", None) or {}
    if own.get("rope_type", "default") != "default":  # transformers has read this file's scaling.
        return
    factors = {name for name in tensors if name.startswith("rope_")}
    scaling = {key: value for key, value in rope.items() if key.startswith("scal")}
    if scaling.get("scaling.type") == "none":
        scaling = {}
    if "rope_theta" in own and _rotates_other_dimensions(config, rope):
        raise _refusal(path)
    if not (factors or scaling):
        return
    # Without a theta, each kind of layer has its own parameters.
    if (
        "rope_theta" not in own
        or factors - {_FREQUENCIES}
        or scaling.keys() - _UNDERSTOOD
        or (factors and scaling)
    ):
        raise _refusal(path)
    if factors:
        config.rope_parameters = own | _by_frequency(config, path)
    else:
        config.rope_parameters = own | _by_kind(config, scaling, path)


def _by_frequency(config: PreTrainedConfig, path: Path) -> dict[str, object]:
    """Express a factor for each frequency as LongRoPE, with the same factors for every length."""
    from gguf import GGUFReader

    tensor = next(each for each in GGUFReader(path).tensors if each.name == _FREQUENCIES)
    factors = tensor.data.tolist()
    return {
        "rope_type": "longrope",
        "short_factor": factors,
        "long_factor": factors,
        "factor": 1.0,
        "attention_factor": 1.0,
        "original_max_position_embeddings": config.max_position_embeddings,
    }


def _by_kind(config: PreTrainedConfig, scaling: Mapping[str, Any], path: Path) -> dict[str, object]:
    kind = scaling.get("scaling.type", "linear")
    if kind not in ("linear", "yarn"):
        raise _refusal(path)
    parameters = {"rope_type": kind, "factor": float(scaling.get("scaling.factor") or 1.0)}
    if kind == "yarn":
        original = scaling.get("scaling.original_context_length", config.max_position_embeddings)
        parameters["original_max_position_embeddings"] = original
    return parameters


def _rotates_other_dimensions(config: PreTrainedConfig, rope: Mapping[str, Any]) -> bool:
    head = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    rotated = int(head * config.rope_parameters.get("partial_rotary_factor", 1.0))
    return bool(rope.get("dimension_count", rotated) != rotated)


def _refusal(path: Path) -> LoadError:
    return LoadError(
        f"{path.name} scales its positions (RoPE) in a way that transformers would drop, which makes it another "
        "model. Serve the file with llama-server, and give its URL as the server."
    )
