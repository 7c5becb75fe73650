"""Forward passes of a transformers model, which is patched for each pass and then restored."""

import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeAlias, cast

import torch
from torch import Tensor
from transformers import AttentionInterface, Cache, PreTrainedConfig, PreTrainedModel

from kdps.errors import KdpsError
from kdps.models.devices import chosen_kernels
from kdps.models.tree.attention import TreeAttention
from kdps.models.tree.fusing import fused
from kdps.models.tree.head import Head
from kdps.models.tree.packing import Product, packable_weight, packed

Products: TypeAlias = Mapping[torch.nn.Module, Product]
"""What runs in place of each layer's `forward`."""

_TREE = "kdps_tree"
_attention: ContextVar[TreeAttention] = ContextVar("attention")
AttentionInterface.register(_TREE, lambda *args, **kwargs: _attention.get()(*args, **kwargs))


class PlainNetwork(Protocol):
    """As much of a network as plain passes need."""

    model: PreTrainedModel
    config: PreTrainedConfig
    device: torch.device
    dtype: torch.dtype

    def plain(self, tokens: Tensor, last: int = 1) -> tuple[Tensor, Tensor]: ...


class Network:
    """Gives float32 logits at chosen positions, with the hidden states that they came from."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.model = model
        self.config = model.config.get_text_config(decoder=True)
        self.device: torch.device = model.get_input_embeddings().weight.device
        self.dtype: torch.dtype = model.dtype
        self._modules: list[torch.nn.Module] = list(model.modules())
        configs = (getattr(module, "config", None) for module in self._modules)
        self._configs = list({id(c): c for c in configs if hasattr(c, "sub_configs")}.values())
        # PEFT's wrapper hides the arguments of `forward`.
        bare = model.get_base_model() if hasattr(model, "get_base_model") else model
        self._arguments = inspect.signature(getattr(bare, "_orig_mod", bare).forward).parameters
        known = (name for name in ("cache", "cache_params") if name in self._arguments)
        self._cache_name = next(known, "past_key_values")
        capped = getattr(self.config, "attn_logit_softcapping", None)
        self._own_attention = "eager" if capped else None  # The fused kernel ignores the cap.
        # Llama 4 scales its queries from this row on, and takes a row's number for its position.
        is_scaled = getattr(self.config, "attn_temperature_tuning", False)
        self.most_rows: int = self.config.floor_scale - 1 if is_scaled else sys.maxsize
        self._head = model.get_output_embeddings()
        self._project = Head(self._head)
        self._packable = {m: weight for m in self._modules if (weight := packable_weight(m)) is not None}
        self._packed: dict[torch.nn.Module, Product] | None = None

    @property
    def packed_bytes(self) -> int:
        """The memory that `pack` takes."""
        return sum(weight.nbytes for weight in self._packable.values())

    def pack(self) -> None:
        """From now on, run large layers on packed copies of their weights, and fuse small steps.

        Later changes to those weights go unseen.
        """
        if self._packed is not None or not self._packable:
            return
        self._packed = {module: faster for module in self._modules if (faster := fused(module))}
        with torch.inference_mode():
            for layer, weight in self._packable.items():
                if layer is self._head:
                    self._project.pack(weight)
                else:
                    self._packed[layer] = packed(weight, cast(Tensor | None, layer.bias))

    def plain(self, tokens: Tensor, last: int = 1) -> tuple[Tensor, Tensor]:
        """Logits and hidden states [sequences, last, size] of unpadded [sequences, length]."""
        return self._plain(tokens, last, self._project, self._packed or {})

    def alone(
        self, tokens: Tensor, last: int, stand_in: Tensor | None = None, cache: Cache | None = None
    ) -> tuple[Tensor, Tensor]:
        """Logits and hidden states [last, size] of one sequence, never on packed weights.

        A `stand_in` [vocabulary] takes the place of all that the output layer would compute. The
        tokens follow those in the `cache`, and are added to it.
        """
        project = self._project if stand_in is None else lambda _: stand_in.clone()[None, None]
        if cache is None:
            logits, hidden = self._plain(tokens[None], last, project, {})
        else:
            inputs = {"input_ids": tokens[None], self._cache_name: cache, "use_cache": True}
            logits, hidden = self._forward(inputs, slice(-last, None), self._own_attention, project, {})
        return logits[0].clone(), hidden[0]

    def output_weights(self, like: Tensor) -> tuple[Tensor, Tensor | None]:
        """The float32 weight and bias of the output layer, which takes rows `like` these."""
        with torch.inference_mode(), chosen_kernels(self.device), ExitStack() as undo:
            evaluating(self._modules, undo)
            return self._project.weights(like)

    def tree(
        self, tokens: Tensor, positions: Tensor, rows: Tensor, attention: TreeAttention
    ) -> tuple[Tensor, Tensor]:
        """Logits and hidden states [len(rows), size] of the flat pass that `attention` began."""
        with _attending(attention):
            inputs = {"input_ids": tokens[None], "position_ids": positions[None]}
            logits, hidden = self._forward(inputs, rows, _TREE, self._project, self._packed or {})
        return logits[0], hidden[0]

    def continued(
        self,
        tokens: Tensor,
        positions: Tensor,
        rows: Tensor,
        cache: Cache,
        attention: TreeAttention | Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """Like `tree`, for tokens [sequences, length] that follow those in the cache.

        `rows` index the flattened tokens. If `attention` is a mask or None, the model uses its own.
        """
        inputs = {"input_ids": tokens, self._cache_name: cache, "use_cache": True}
        if "position_ids" in self._arguments:
            inputs["position_ids"] = positions
        with ExitStack() as undo:
            if isinstance(attention, TreeAttention):
                implementation: str | None = _TREE
                undo.enter_context(_attending(attention))
            else:
                implementation = self._own_attention
                inputs["attention_mask"] = attention
            logits, hidden = self._forward(inputs, rows, implementation, self._project, self._packed or {})
        return logits[0], hidden[0]

    def _plain(
        self, tokens: Tensor, last: int, project: Product, products: Products
    ) -> tuple[Tensor, Tensor]:
        inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        return self._forward(inputs, slice(-last, None), self._own_attention, project, products)

    def _forward(
        self,
        inputs: Mapping[str, object],
        rows: Tensor | slice,
        implementation: str | None,
        project: Product,
        products: Products,
    ) -> tuple[Tensor, Tensor]:
        """Run the model's whole `forward`, since some models rescale or cap the head's output."""
        seen = []

        def head(hidden: Tensor) -> Tensor:
            if hidden.ndim != 3:
                raise KdpsError(
                    f"{self.config.model_type} predicts several tokens at once. Give an ordinary causal language model."
                )
            chosen = hidden[:, rows] if isinstance(rows, slice) else hidden.flatten(0, 1)[None, rows]
            seen.append(chosen)
            return project(chosen)

        with (
            torch.inference_mode(),
            chosen_kernels(self.device),
            self._patched({**products, self._head: head}, implementation),
        ):
            logits = self.model(**{"use_cache": False, **inputs}, return_dict=True).logits
        return logits, seen[-1]

    @contextmanager
    def _patched(self, products: Products, implementation: str | None) -> Iterator[None]:
        with ExitStack() as undo:
            evaluating(self._modules, undo)
            if implementation is not None:
                for config in self._configs:
                    undo.enter_context(replaced(config, "_attn_implementation_internal", implementation))
            for layer, product in products.items():
                undo.enter_context(replaced(layer, "forward", product))
            yield


@contextmanager
def _attending(attention: TreeAttention) -> Iterator[None]:
    previous = _attention.set(attention)
    try:
        yield
    finally:
        _attention.reset(previous)


def evaluating(modules: Iterable[torch.nn.Module], undo: ExitStack) -> None:
    """Turn off dropout until `undo` closes. Each module then gets back the mode that it had."""
    for module in modules:
        if module.training:
            undo.enter_context(replaced(module, "training", False))


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    attributes = vars(owner)
    before = {name: attributes[name]} if name in attributes else {}
    try:
        attributes[name] = value
        yield
    finally:
        attributes.pop(name, None)
        attributes.update(before)
