"""The output layer, summed in float32: half-precision logits are so coarse that they tie."""

from collections.abc import Callable

import torch
from torch import Tensor

from kdps.models.devices import reserve
from kdps.models.narrow import NarrowLinear, stored_weight
from kdps.models.products import multipliable, product


class Head:
    """Stands in for the `forward` of a model's output layer. A result lasts until the next call.

    If it `rounds`, a narrow layer's inputs are rounded to bfloat16.
    """

    def __init__(self, layer: torch.nn.Module, *, rounds: bool = False) -> None:
        self._forward: Callable[[Tensor], Tensor] = layer.forward
        self._weight: Tensor | None = None  # None where only the layer's own code can run it.
        self._rounds = rounds and type(layer) is NarrowLinear
        if type(layer) is NarrowLinear or (
            type(layer) is torch.nn.Linear
            and type(layer.weight) is torch.nn.Parameter
            and layer.weight.is_floating_point()
            and not layer.weight.is_meta
        ):
            self._weight = multipliable(stored_weight(layer).detach())
            self._bias = None if layer.bias is None else layer.bias.detach().float()
        self._logits = torch.empty(0)

    def weights(self, like: Tensor) -> tuple[Tensor, Tensor | None]:
        """The weight and bias. A quantised or adapted layer is probed with unit vectors."""
        if self._weight is not None:
            return self._weight, self._bias
        units = torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)
        bias = self(torch.zeros_like(units[:1]))[0]
        return (self(units) - bias).T.contiguous(), bias

    def __call__(self, hidden: Tensor) -> Tensor:
        if self._weight is None:
            return self._forward(hidden).float()
        hidden = hidden.to(self._weight.device, torch.bfloat16 if self._rounds else hidden.dtype)
        if not hidden.is_cpu:
            return product(hidden, self._weight, self._bias)
        rows = hidden.shape[:-1].numel()  # Reuse a buffer: fresh memory costs a third as much as the product.
        if len(self._logits) < rows or not self._logits.numel():
            self._logits = reserve((2 * rows, len(self._weight)), torch.float32, hidden.device)
        return product(hidden, self._weight, self._bias, self._logits[:rows])
