"""Copies of weights in the layout that a CPU's matrix kernels read.

An ordinary product lays its weights out anew each time, which for a few rows takes longer than the
arithmetic. MKL's packed products are the fastest on Intel's processors, and oneDNN's on AMD's.
"""

from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import linear
from transformers.pytorch_utils import Conv1D

Product: TypeAlias = Callable[[Tensor], Tensor]

LEAST_WEIGHTS = 2**16  # A smaller matrix stays in the cache.
USUAL_ROWS = 256  # The layout for this many rows is about the best for any number.


def has_packed_kernels() -> bool:
    return bool(torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available())


def packable_weight(layer: torch.nn.Module) -> Tensor | None:
    """The weight [outputs, inputs] of a large, ordinary float32 layer on an x86 CPU, or None."""
    if type(layer) not in (torch.nn.Linear, Conv1D) or "forward" in vars(layer):
        return None
    weight = layer.weight
    if type(weight) is not torch.nn.Parameter or weight.dtype != torch.float32 or not weight.is_cpu:
        return None
    if weight.numel() < LEAST_WEIGHTS or not has_packed_kernels():
        return None
    return weight.detach().T if type(layer) is Conv1D else weight.detach()


def packed(weight: Tensor, bias: Tensor | None) -> Product:
    """The function x @ weight.T + bias, on a packed copy of the weight."""
    with_mkl = _is_intel()
    if with_mkl:
        copy = torch.ops.mkl._mkl_reorder_linear_weight(weight.contiguous(), USUAL_ROWS)
    else:
        copy = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), USUAL_ROWS)

    def product(inputs: Tensor) -> Tensor:
        rows = inputs.numel() // inputs.shape[-1]
        outputs: Tensor
        if rows and not with_mkl:
            outputs = torch.ops.mkldnn._linear_pointwise.default(inputs, copy, bias, "none", [], "")
        elif rows < 2:  # On Intel, one row reads each weight once in any layout.
            outputs = linear(inputs, weight, bias)
        else:
            outputs = torch.ops.mkl._mkl_linear.default(inputs, copy, weight, bias, rows)
        return outputs

    return product


def _is_intel() -> bool:
    return "Intel" in torch.cpu.get_capabilities()["cpu_name"]
