"""Digests of everything about a model that decides its scores."""

import hashlib
import json
from collections.abc import Collection

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from kdps.store.manifest import Fingerprint

_INCIDENTAL = ("transformers_version", "dtype", "use_cache", "architectures", "quantization_config")
_PIECE = 2**26  # Bytes brought to the host at a time.


def fingerprint(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    stop_tokens: Collection[int],
    *,
    chat: bool,
    weights: bool,
) -> Fingerprint:
    """The digests of a local model. An adapter's weights are among the model's, and `adapter` says which are active."""
    config = json.loads(model.config.get_text_config(decoder=True).to_json_string(use_diff=False))
    layers = [m for m in model.modules() if hasattr(m, "base_layer") and hasattr(m, "active_adapters")]
    adapters = [(m.active_adapters, m.disable_adapters, getattr(m, "scaling", None)) for m in layers]
    return {
        "weights": _weights(model) if weights else None,
        "adapter": _digest(adapters) if adapters else None,
        **text_fingerprint(tokenizer, stop_tokens, chat=chat),
        "configuration": {k: v for k, v in config.items() if k not in _INCIDENTAL and not k.startswith("_")},
    }


def text_fingerprint(
    tokenizer: PreTrainedTokenizerBase, stop_tokens: Collection[int], *, chat: bool
) -> Fingerprint:
    return {
        "vocabulary": _digest(tokenizer.get_vocab()),
        "chat_template": _digest(tokenizer.chat_template) if chat else None,
        "stop_tokens": sorted(stop_tokens),
    }


def _weights(model: PreTrainedModel) -> str:
    """The digest of every byte of the weights, since unlearning or editing may change very few."""
    sha = hashlib.sha256()
    for name, value in sorted(model.state_dict().items()):
        sha.update(name.encode())
        if not isinstance(value, torch.Tensor) or value.is_meta:
            continue
        parts = value.__tensor_flatten__()[0] if hasattr(value, "__tensor_flatten__") else ()
        for tensor in [getattr(value, part) for part in parts] or [value]:  # A quantised tensor has parts.
            for piece in tensor.detach().contiguous().view(-1).view(torch.uint8).split(_PIECE):
                sha.update(piece.cpu().numpy().data)
    return sha.hexdigest()


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
