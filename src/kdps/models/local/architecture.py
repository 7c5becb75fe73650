"""Reads from a model's configuration the limits on tree attention that a short sample misses."""

from typing import Any

from transformers import PreTrainedConfig, PreTrainedModel

from kdps.models.checkpoints.adapters import needs_own_forward

UNLIMITED = 2**62
OWN_STATE = "it keeps its state in a form of its own"
_STATELESS = {"attention", "full_attention", "sliding_attention", "chunked_attention", "mlp", "moe"}
_STATEFUL = {"conv", "linear_attention", "mamba", "hybrid", "hybrid_sliding"}


def context_length(config: PreTrainedConfig) -> int:
    """How many positions the model has. Some have no limit."""
    length = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
    if not isinstance(length, int) or length < 1:
        return UNLIMITED
    stretched = [
        (rope.get("original_max_position_embeddings") or length) * (rope.get("factor") or 1)
        for rope in _ropes(config)
        if rope.get("rope_type") in ("dynamic", "yarn")
    ]
    return int(max([length, *stretched]))


def has_state(config: PreTrainedConfig) -> bool:
    """Whether the model has recurrent or convolution layers.

    In a flat pass their state would leak between branches, in half precision perhaps by too little
    to be seen.
    """
    return not _STATEFUL.isdisjoint(_layer_kinds(config))


def obstacle(model: PreTrainedModel, config: PreTrainedConfig) -> str | None:
    """Why the model's layers rule out tree attention, if they do."""
    if needs_own_forward(model):
        return "its adapter starts at certain tokens"
    others = _layer_kinds(config) - _STATELESS - _STATEFUL
    if others:
        return f"it has {', '.join(sorted(others))} layers"
    if getattr(model, "_is_stateful", False) and not has_state(config):
        return OWN_STATE
    return None


def reach(config: PreTrainedConfig, *, knows_window: bool) -> tuple[int, str]:
    """The longest sequence for which tree attention is correct, and the reason for that limit."""
    limits = [(UNLIMITED, "")]
    kinds = _layer_kinds(config)
    for rope in _ropes(config):
        if rope.get("rope_type") in ("dynamic", "longrope"):
            original = rope.get("original_max_position_embeddings") or config.max_position_embeddings
            limits.append((original, "its position encoding changes with the length"))
    window = getattr(config, "sliding_window", None)
    if window and not knows_window and (not kinds or kinds & {"sliding_attention", "hybrid_sliding"}):
        limits.append((window, "it hides its sliding window from the attention function"))
    if "chunked_attention" in kinds:
        limits.append((config.attention_chunk_size, "it attends in chunks"))
    if getattr(config, "attn_temperature_tuning", False):
        limits.append((config.floor_scale - 1, "its attention is scaled by the position"))
    floor = getattr(config, "log_scaling_n_floor", None)
    if floor:
        limits.append((floor, "its attention is scaled by the position"))
    kept = getattr(config, "keep_window_size", None)
    if kept:
        limits.append((kept, "it attends to a selection of tokens"))
    return min(limits)


def _layer_kinds(config: PreTrainedConfig) -> set[str]:
    return set(map(str, getattr(config, "layer_types", None) or ()))


def _ropes(config: PreTrainedConfig) -> list[dict[str, Any]]:
    """The model's RoPE parameters: one set, or one for each kind of layer."""
    parameters = getattr(config, "rope_parameters", None) or {}
    return [parameters, *(value for value in parameters.values() if isinstance(value, dict))]
