"""The output layer, in float32: half-precision logits are so coarse that they tie."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class Head:
    """Stands in for the `forward` of a model's output layer. A result lasts until the next call."""

    def __init__(self, layer: Any) -> None:
        self._forward: Callable[[Tensor], Tensor] = layer.forward
        self._weight: Tensor | None = None  # None where only the layer's own code can run it.
        plain = type(layer) is torch.nn.Linear and type(layer.weight) is torch.nn.Parameter
        if plain and layer.weight.is_floating_point() and not layer.weight.is_meta:
            self._weight = layer.weight.detach().float()
            self._bias = None if layer.bias is None else layer.bias.detach().float()
        self._logits = torch.empty(0)

    def __call__(self, hidden: Tensor) -> Tensor:
        if self._weight is None:
            return self._forward(hidden).float()
        rows = hidden.to(self._weight.device, torch.float32).flatten(0, -2)
        if rows.device.type == "cpu":  # Fresh memory of this size costs a third as much as the product.
            if len(self._logits) < len(rows) or not self._logits.numel():
                self._logits = rows.new_empty(2 * len(rows), len(self._weight))
            logits = torch.mm(rows, self._weight.T, out=self._logits[: len(rows)])
        else:
            logits = rows @ self._weight.T
        if self._bias is not None:
            logits += self._bias
        return logits.view(*hidden.shape[:-1], len(self._weight))
