"""A model's output layer, from hidden states to log-probabilities, usable without the model."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from kdps.models.devices import chosen_kernels, upload
from kdps.models.products import has_kernel, product

# A logit that soft-capping leaves alone, and one that it saturates.
_FAINT = 2.0**-12
_HUGE = 2.0**30


@dataclass(frozen=True)
class OutputLayer:
    """Computes cap × tanh(scale × (states @ weight.T + bias) / cap) in float32. Few have a cap."""

    weight: Tensor
    bias: Tensor | None
    scale: float
    cap: float | None

    @staticmethod
    def probe(size: int, device: torch.device) -> Tensor:
        """Logits [size] to pass through the end of a model's forward, to find its scale and cap."""
        return torch.tensor([_FAINT, _HUGE, *[0.0] * (size - 2)], device=device)

    @classmethod
    def fitted(cls, weight: Tensor, bias: Tensor | None, probed: Tensor) -> Self:
        """The layer of a model that turned the `probe` into `probed`."""
        faint, huge = probed[:2].tolist()
        scale = faint / _FAINT
        cap = huge if huge / _HUGE < scale / 2 else None
        return cls(_ready(weight), bias, scale, cap)

    def logprobs(self, states: Tensor) -> Tensor:
        """[rows, vocabulary] for states [rows, hidden]."""
        logits = self.logits(states)
        return torch.log_softmax(logits, dim=1, out=logits)

    def logits(self, states: Tensor) -> Tensor:
        if states.is_cpu:
            states = upload(states.float().numpy(), self.weight.device)
        states = _aligned(states.to(self.weight.device, torch.float32))
        with chosen_kernels(states.device):
            logits = product(states, self.weight, self.bias)
        if self.scale != 1:
            logits *= self.scale
        if self.cap is not None:
            logits.div_(self.cap).tanh_().mul_(self.cap)
        return logits

    def tensors(self) -> dict[str, Tensor]:
        """The layer for a file, with the weight in the narrowest type that loses nothing."""
        narrowed = (self.weight.to(dtype) for dtype in (torch.bfloat16, torch.float16))
        weight = next(
            (each for each in narrowed if each.to(self.weight.dtype).equal(self.weight)), self.weight
        )
        numbers = torch.tensor([self.scale, self.cap or 0.0], dtype=torch.float64)
        tensors = {"weight": weight, "scale_and_cap": numbers}
        if self.bias is not None:
            tensors["bias"] = self.bias
        return tensors

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], device: torch.device) -> Self:
        scale, cap = tensors["scale_and_cap"].tolist()
        bias = tensors["bias"].to(device) if "bias" in tensors else None
        return cls(_ready(tensors["weight"].to(device)), bias, scale, cap or None)


def _ready(weight: Tensor) -> Tensor:
    """The weight for `product`. Its results are the same in whichever dtype it was kept."""
    return weight if has_kernel(weight) else _aligned(weight.float())


def _aligned(tensor: Tensor) -> Tensor:
    """Align a tensor to a cache line: a product of few rows rounds by its factors' addresses."""
    return tensor.clone() if tensor.data_ptr() % 64 else tensor
