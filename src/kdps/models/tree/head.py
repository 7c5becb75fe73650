"""The output layer, in float32: half-precision logits are so coarse that they tie."""

from collections.abc import Callable

import torch
from torch import Tensor

from kdps.models.devices import reserve
from kdps.models.tiling import tiled_product
from kdps.models.tree.packing import Product, packed

PACKED_TILE = 2048  # Tokens.


class Head:
    """Stands in for the `forward` of a model's output layer. A result lasts until the next call."""

    def __init__(self, layer: torch.nn.Module) -> None:
        self._forward: Callable[[Tensor], Tensor] = layer.forward
        self._weight: Tensor | None = None  # None where only the layer's own code can run it.
        if (
            type(layer) is torch.nn.Linear
            and type(layer.weight) is torch.nn.Parameter
            and layer.weight.is_floating_point()
            and not layer.weight.is_meta
        ):
            self._weight = layer.weight.detach().float()
            self._bias = None if layer.bias is None else layer.bias.detach().float()
        self._logits = torch.empty(0)
        self._packed: list[Product] = []

    def pack(self, weight: Tensor) -> None:
        """Use packed copies of the layer's weight, in parts whose logits stay in the cache."""
        self._packed = [packed(part, None) for part in weight.split(PACKED_TILE)]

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
        rows = hidden.to(self._weight.device, torch.float32).flatten(0, -2)
        if rows.is_cpu:  # Reuse a buffer: fresh memory costs a third as much as the product.
            if len(self._logits) < len(rows) or not self._logits.numel():
                self._logits = reserve((2 * len(rows), len(self._weight)), rows.dtype, rows.device)
            logits = self._logits[: len(rows)]
            if self._packed:
                for product, part in zip(self._packed, logits.split(PACKED_TILE, dim=1), strict=True):
                    part.copy_(product(rows))
            else:
                tiled_product(rows, self._weight, logits)
        else:
            logits = rows @ self._weight.T
        if self._bias is not None:
            logits += self._bias
        return logits.view(*hidden.shape[:-1], len(self._weight))
