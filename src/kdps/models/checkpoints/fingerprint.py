"""Digests of everything about a model that decides its scores."""

import hashlib
import json
from collections.abc import Collection
from functools import cached_property

import torch
from transformers import PreTrainedModel

from kdps.models.narrow import Narrow
from kdps.models.vocabulary import Vocabulary
from kdps.store.manifest import Fingerprint, digest_of

_INCIDENTAL = ("transformers_version", "dtype", "use_cache", "architectures", "quantization_config")
_PIECE = 2**20  # Entries brought to the host at a time.


class Identity:
    """Fingerprints a local model. The weights are hashed once, so they must not change later."""

    def __init__(self, model: PreTrainedModel, vocabulary: Vocabulary) -> None:
        self._model = model
        self._vocabulary = vocabulary

    def fingerprint(self, stop_tokens: Collection[int], *, chat: bool, weights: bool) -> Fingerprint:
        """The digests. `weights` includes the adapters', and `adapter` says which are active."""
        return {
            "weights": self._weights if weights else None,
            "adapter": self._adapter,
            **text_fingerprint(self._vocabulary, stop_tokens, chat=chat),
            "configuration": self._configuration,
        }

    @cached_property
    def _weights(self) -> str:
        return _digest_of_weights(self._model)

    @cached_property
    def _adapter(self) -> str | None:
        adapters = [
            (layer.active_adapters, layer.disable_adapters, getattr(layer, "scaling", None))
            for layer in self._model.modules()
            if "base_layer" in layer._modules and hasattr(layer, "active_adapters")
        ]
        return digest_of(adapters) if adapters else None

    @cached_property
    def _configuration(self) -> dict[str, object]:
        text_config = self._model.config.get_text_config(decoder=True)
        config = json.loads(text_config.to_json_string(use_diff=False))
        return {k: v for k, v in config.items() if k not in _INCIDENTAL and not k.startswith("_")}


def text_fingerprint(vocabulary: Vocabulary, stop_tokens: Collection[int], *, chat: bool) -> Fingerprint:
    return {
        "vocabulary": vocabulary.digest,
        "chat_template": digest_of(vocabulary.tokenizer.chat_template) if chat else None,
        "stop_tokens": sorted(stop_tokens),
    }


def _digest_of_weights(model: PreTrainedModel) -> str:
    """The digest of every byte of the weights, since unlearning or editing may change very few."""
    sha = hashlib.sha256()
    modules = model.named_modules(remove_duplicate=False)
    narrow = {f"{name}.weight": layer.stored for name, layer in modules if isinstance(layer, Narrow)}
    for name, value in sorted((model.state_dict() | narrow).items()):
        sha.update(name.encode())
        if not isinstance(value, torch.Tensor) or value.is_meta:
            continue
        tensors = [value]
        if hasattr(value, "__tensor_flatten__"):  # A quantised tensor has parts.
            tensors = [getattr(value, part) for part in value.__tensor_flatten__()[0]] or tensors
        for tensor in tensors:
            for piece in tensor.detach().contiguous().view(-1).split(_PIECE):
                as_computed = piece.float() if name in narrow else piece
                sha.update(as_computed.view(torch.uint8).cpu().numpy().data)
    return sha.hexdigest()
