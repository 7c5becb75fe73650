"""Fused forms of Llama's RMSNorm and MLP, which most models copy, with fewer passes over memory."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import silu
from transformers.activations import SiLUActivation
from transformers.models.llama.modeling_llama import LlamaMLP, LlamaRMSNorm

from kdps.models.tree.packing import Product


def fused(module: torch.nn.Module) -> Product | None:
    """A faster `forward`, if the module runs exactly Llama's code in float32 and has no hooks."""
    is_norm = _same_code(module, LlamaRMSNorm)
    is_mlp = _same_code(module, LlamaMLP)
    if not (is_norm or is_mlp) or any(
        "forward" in vars(each) or each._forward_hooks or each._forward_pre_hooks for each in module.modules()
    ):
        return None
    if not all(weight.is_cpu and weight.dtype == torch.float32 for weight in module.parameters()):
        return None
    if is_norm:
        return partial(_norm, module)
    return partial(_mlp, module) if type(module.act_fn) in (torch.nn.SiLU, SiLUActivation) else None


def _same_code(module: torch.nn.Module, kind: type[torch.nn.Module]) -> bool:
    own = getattr(type(module).forward, "__code__", None)
    other = kind.forward.__code__
    parts = "co_code", "co_names", "co_consts"
    return own is not None and all(getattr(own, part) == getattr(other, part) for part in parts)


def _norm(module: LlamaRMSNorm, hidden: Tensor) -> Tensor:
    mean_square = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).square_().div_(hidden.shape[-1])
    normed: Tensor = hidden * mean_square.add_(module.variance_epsilon).rsqrt_()
    return normed.mul_(module.weight)


def _mlp(module: LlamaMLP, hidden: Tensor) -> Tensor:
    gate = silu(module.gate_proj(hidden), inplace=True)
    output: Tensor = module.down_proj(gate.mul_(module.up_proj(hidden)))
    return output
