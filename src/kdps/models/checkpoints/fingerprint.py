"""Digests of everything about a model that decides its scores."""

import hashlib
import json
from collections.abc import Collection
from functools import cached_property

import torch
from transformers import PreTrainedModel

from kdps.models.vocabulary import Vocabulary
from kdps.store.manifest import Fingerprint, digest_of

_INCIDENTAL = ("transformers_version", "dtype", "use_cache", "architectures", "quantization_config")
_PIECE = 2**26  # Bytes brought to the host at a time.


class Identity:
    """Gives a local model's fingerprint. The weights are hashed once, so they must not change meanwhile."""

    def __init__(self, model: PreTrainedModel, vocabulary: Vocabulary) -> None:
        self._model, self._vocabulary = model, vocabulary

    def fingerprint(self, stop_tokens: Collection[int], *, chat: bool, weights: bool) -> Fingerprint:
        """The model's digests. An adapter's weights are among the model's, and `adapter` says which are active."""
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
        layers = [
            m for m in self._model.modules() if "base_layer" in m._modules and hasattr(m, "active_adapters")
        ]
        adapters = [(m.active_adapters, m.disable_adapters, getattr(m, "scaling", None)) for m in layers]
        return digest_of(adapters) if adapters else None

    @cached_property
    def _configuration(self) -> dict[str, object]:
        config = json.loads(self._model.config.get_text_config(decoder=True).to_json_string(use_diff=False))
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
    for name, value in sorted(model.state_dict().items()):
        sha.update(name.encode())
        if not isinstance(value, torch.Tensor) or value.is_meta:
            continue
        parts = value.__tensor_flatten__()[0] if hasattr(value, "__tensor_flatten__") else ()
        for tensor in [getattr(value, part) for part in parts] or [value]:  # A quantised tensor has parts.
            for piece in tensor.detach().contiguous().view(-1).view(torch.uint8).split(_PIECE):
                sha.update(piece.cpu().numpy().data)
    return sha.hexdigest()
