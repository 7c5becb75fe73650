"""Products with a layer's weight, summed in float32 whatever its dtype, and without a second copy of it."""

import torch
from torch import Tensor

from kdps.models.cpu import products as cpu
from kdps.models.cpu.vectors import FEATURES, HAS_PAIRS
from kdps.models.devices import emulates_bfloat16

LEAST_WEIGHTS = 2**16  # A smaller matrix isn't worth compiling a kernel, or saving half of its memory.
MOST_WIDENED = 2**26  # Weights at a time, where no kernel reads them as they are.
HAS_AMX = "+amx-bf16" in FEATURES  # Intel's matrix units, which torch's own bfloat16 products use.


def reads_bfloat16(device: torch.device) -> bool:
    """Whether a float32 model can keep its weights in bfloat16 there, and be no slower for it."""
    return cpu.IS_FAST if device.type == "cpu" else device.type == "cuda" and not emulates_bfloat16(device)


def is_faster_in_bfloat16(device: torch.device) -> bool:
    return reads_bfloat16(device) and (device.type == "cuda" or HAS_PAIRS)


def has_kernel(weight: Tensor) -> bool:
    return weight.numel() >= LEAST_WEIGHTS and cpu.can_read(weight)


def multipliable(weight: Tensor) -> Tensor:
    """The weight itself, unless `product` would have to widen it at every call."""
    is_read_as_it_is = has_kernel(weight) or (weight.is_cuda and weight.itemsize == 2)
    return weight if is_read_as_it_is else weight.float()


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, out: Tensor | None = None) -> Tensor:
    """The float32 inputs @ weight.T + bias. On a CPU it may be written to `out` [rows, outputs]."""
    rows = inputs.reshape(-1, weight.shape[1])
    if has_kernel(weight):
        out = torch.empty(len(rows), len(weight), dtype=torch.float32) if out is None else out
        cpu.multiply(rows, weight, out)
    elif rows.is_cuda and rows.dtype == weight.dtype and weight.itemsize == 2:
        out = torch.mm(rows, weight.T, out_dtype=torch.float32)
    elif weight.itemsize == 2:
        step = max(MOST_WIDENED // weight.shape[1], 1)
        wide_rows = rows.float()
        out = torch.cat([wide_rows @ part.float().T for part in weight.split(step)], dim=1, out=out)
    else:
        out = torch.mm(rows.float(), weight.float().T, out=out)
    if bias is not None:
        out += bias
    return out.view(*inputs.shape[:-1], len(weight))


def layer_product(inputs: Tensor, weight: Tensor, bias: Tensor | None, *, rounds: bool = False) -> Tensor:
    """A linear layer's output, in the dtype of its inputs. If it `rounds`, they are rounded to the weight's first."""
    factors = inputs.to(weight.dtype) if rounds else inputs
    if HAS_AMX and factors.is_cpu and factors.dtype == weight.dtype == torch.bfloat16:
        outputs = (factors @ weight.T).to(inputs.dtype)
        return outputs if bias is None else outputs.add_(bias)
    return product(factors, weight, bias).to(inputs.dtype)
