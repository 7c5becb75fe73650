"""A model's last step, from hidden states to log-probabilities, in a form that works without the model."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from kdps.models.devices import chosen_kernels, upload
from kdps.models.tiling import tiled_product

_FAINT, _HUGE = 2.0**-12, 2.0**30  # Logits that a cap leaves alone, and that it meets.


@dataclass(frozen=True)
class OutputLayer:
    """logits = cap × tanh(scale × (states @ weight.T + bias) / cap), in float32. Most models have no cap."""

    weight: Tensor
    bias: Tensor | None
    scale: float
    cap: float | None

    @staticmethod
    def probe(size: int, device: torch.device) -> Tensor:
        """Logits [size] whose fate in a model's forward shows its scale and cap."""
        return torch.tensor([_FAINT, _HUGE, *[0.0] * (size - 2)], device=device)

    @classmethod
    def fitted(cls, weight: Tensor, bias: Tensor | None, probed: Tensor) -> Self:
        """The layer of a model that turned the `probe` into `probed`."""
        faint, huge = probed[:2].tolist()
        return cls(
            _aligned(weight), bias, faint / _FAINT, huge if huge / _HUGE < faint / _FAINT / 2 else None
        )

    def logprobs(self, states: Tensor) -> Tensor:
        """[rows, vocabulary] for states [rows, hidden]."""
        logits = self.logits(states)
        return torch.log_softmax(logits, dim=1, out=logits)

    def logits(self, states: Tensor) -> Tensor:
        if states.is_cpu:
            states = upload(states.float().numpy(), self.weight.device)
        states = _aligned(states.to(self.weight))
        with chosen_kernels(states.device):
            if states.is_cpu:
                logits = states.new_empty(len(states), len(self.weight))
                tiled_product(states, self.weight, logits)
            else:
                logits = states @ self.weight.T
        if self.bias is not None:
            logits += self.bias
        if self.scale != 1:
            logits *= self.scale
        if self.cap is not None:
            logits.div_(self.cap).tanh_().mul_(self.cap)
        return logits

    def tensors(self) -> dict[str, Tensor]:
        """The layer for a file, with the weight in the narrowest type that loses nothing."""
        narrowed = (self.weight.to(dtype) for dtype in (torch.bfloat16, torch.float16))
        weight = next((each for each in narrowed if each.float().equal(self.weight)), self.weight)
        numbers = torch.tensor([self.scale, self.cap or 0.0], dtype=torch.float64)
        return {"weight": weight, "scale_and_cap": numbers} | (
            {} if self.bias is None else {"bias": self.bias}
        )

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], device: torch.device) -> Self:
        scale, cap = tensors["scale_and_cap"].tolist()
        bias = tensors["bias"].to(device) if "bias" in tensors else None
        return cls(_aligned(tensors["weight"].to(device, torch.float32)), bias, scale, cap or None)


def _aligned(tensor: Tensor) -> Tensor:
    """The tensor at the start of a cache line. A product of a few rows rounds by where its factors lie in memory."""
    return tensor.clone() if tensor.data_ptr() % 64 else tensor
