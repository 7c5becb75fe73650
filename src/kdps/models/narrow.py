"""A float32 model whose large weights stay in the checkpoint's bfloat16. That loses nothing, and halves its memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import embedding
from torch.nn.modules.module import register_module_parameter_registration_hook
from transformers.pytorch_utils import Conv1D

from kdps.models.products import LEAST_WEIGHTS, layer_product


class Narrow(torch.nn.Module):
    """A layer with a `stored` weight in bfloat16. A model's code that reads its `weight` gets a float32 copy."""

    stored: Tensor

    @property
    def weight(self) -> Tensor:
        return self.stored.float()


class NarrowLinear(Narrow, torch.nn.Linear):  # type: ignore[override]
    def forward(self, inputs: Tensor) -> Tensor:
        return layer_product(inputs.detach(), self.stored, self.bias)


class NarrowEmbedding(Narrow, torch.nn.Embedding):  # type: ignore[override]
    def forward(self, ids: Tensor) -> Tensor:
        return embedding(ids, self.stored).float()


_NARROW = {torch.nn.Linear: NarrowLinear, torch.nn.Embedding: NarrowEmbedding}


def stored_weight(layer: torch.nn.Module) -> Tensor:
    return layer.stored if isinstance(layer, Narrow) else cast(Tensor, layer.weight)


def linear_weight(layer: torch.nn.Module) -> Tensor | None:
    """The weight [outputs, inputs] of a linear layer that is narrow or ordinary, and so not quantised or adapted."""
    if type(layer) is NarrowLinear:
        return layer.stored
    if type(layer) not in (torch.nn.Linear, Conv1D) or "forward" in vars(layer):
        return None
    weight = layer.weight
    if type(weight) is not torch.nn.Parameter or not weight.is_floating_point() or weight.is_meta:
        return None
    return weight.detach().T if type(layer) is Conv1D else weight.detach()


def is_narrow(model: torch.nn.Module) -> bool:
    return any(isinstance(module, Narrow) for module in model.modules())


@contextmanager
def declared_narrow() -> Iterator[None]:
    """In this context, an empty model has its large weights in bfloat16, so transformers loads those as they are."""

    def declare(layer: torch.nn.Module, name: str, weight: Tensor) -> torch.nn.Parameter | None:
        if type(layer) in _NARROW and name == "weight" and weight.is_meta and weight.numel() >= LEAST_WEIGHTS:
            return torch.nn.Parameter(weight.bfloat16()) if weight.dtype == torch.float32 else None
        return None

    with register_module_parameter_registration_hook(declare):  # type: ignore[arg-type]
        yield


def keep_narrow(model: torch.nn.Module) -> None:
    """Make a model that was loaded so compute in float32."""
    layers = [
        layer
        for layer in model.modules()
        if type(layer) in _NARROW and stored_weight(layer).dtype == torch.bfloat16
    ]
    if {id(each) for each in model.parameters()} <= {id(layer.weight) for layer in layers}:
        del layers[
            0
        ]  # transformers reads a model's dtype and device from a parameter, and OLMo has no others.
    for layer in layers:
        weight = stored_weight(layer).detach()
        del layer.weight
        layer.__class__ = _NARROW[type(layer)]
        layer.stored = weight
    model.float()  # Another kind of layer may be tied to a narrow one.
