"""Faster stand-ins for a model's linear layers, and for Llama's RMSNorm, MLP and RoPE, which most models copy."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from inspect import isfunction
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.nn.functional import silu
from transformers.activations import SiLUActivation
from transformers.models.llama import modeling_llama as llama
from transformers.pytorch_utils import Conv1D

from kdps.models.cpu.steps import rms_norm, rotated
from kdps.models.narrow import NarrowLinear
from kdps.models.products import has_kernel, layer_product

_ROPE = "apply_rotary_pos_emb"


class StandIn(NamedTuple):
    """The `value` takes the place of the `owner`'s attribute of that `name`."""

    owner: object
    name: str
    value: object


def stand_ins(modules: Sequence[torch.nn.Module], *, rounds: bool) -> Iterator[StandIn]:
    """Those for a model's modules. If it `rounds`, narrow layers round their inputs to bfloat16."""
    weights = {module: weight for module in modules if (weight := _readable_weight(module)) is not None}
    for layer, weight in weights.items():
        bias = None if layer.bias is None else cast(Tensor, layer.bias).detach()
        is_rounded = rounds and isinstance(layer, NarrowLinear)
        yield StandIn(layer, "forward", partial(layer_product, weight=weight, bias=bias, rounds=is_rounded))
    if not any(map(has_kernel, weights.values())):
        return
    for module in modules:
        if faster := _fused(module):
            yield StandIn(module, "forward", faster)
    for source in {sys.modules.get(type(module).__module__) for module in modules}:
        own: Any = getattr(source, _ROPE, None)
        if own and _rotates_as_llama(own):
            yield StandIn(source, _ROPE, partial(_rope, own))


def _readable_weight(layer: torch.nn.Module) -> Tensor | None:
    """The weight [outputs, inputs] of a narrow layer, or of an ordinary one that a kernel can read."""
    if type(layer) is NarrowLinear:
        return layer.stored
    if type(layer) not in (torch.nn.Linear, Conv1D) or "forward" in vars(layer):
        return None
    if type(layer.weight) is not torch.nn.Parameter:
        return None
    weight = layer.weight.detach().T if type(layer) is Conv1D else layer.weight.detach()
    return weight if has_kernel(weight) else None


def _fused(module: torch.nn.Module) -> Callable[[Tensor], Tensor] | None:
    """A faster `forward`, if the module runs exactly Llama's code and has no hooks."""
    is_norm = _same_code(type(module).forward, llama.LlamaRMSNorm.forward)
    is_mlp = _same_code(type(module).forward, llama.LlamaMLP.forward)
    if not (is_norm or is_mlp) or any(
        "forward" in vars(each) or each._forward_hooks or each._forward_pre_hooks for each in module.modules()
    ):
        return None
    if is_mlp:
        return partial(_mlp, module) if type(module.act_fn) in (torch.nn.SiLU, SiLUActivation) else None
    weight = cast(Tensor, module.weight).detach()
    if weight.is_cpu and weight.ndim == 1 and weight.dtype in (torch.float32, torch.bfloat16):
        return partial(_norm, weight.float(), weight.dtype, cast(float, module.variance_epsilon))
    return None


def _same_code(own: Any, other: Any) -> bool:
    """Whether they are functions that do the same. The code of a decorator's wrapper would say nothing of that."""
    if not (isfunction(own) and isfunction(other)) or hasattr(own, "__wrapped__"):
        return False
    parts = "co_code", "co_names", "co_consts"
    is_same = all(getattr(own.__code__, part) == getattr(other.__code__, part) for part in parts)
    return is_same and own.__defaults__ == other.__defaults__


def _rotates_as_llama(own: Callable[..., Any]) -> bool:
    """Whether a function gives Llama's results. transformers wraps it, so its code can't be compared."""
    generator = torch.Generator().manual_seed(0)
    query, key = torch.randn(2, 1, 2, 3, 16, generator=generator)
    inputs = query, key, *torch.randn(2, 1, 3, 16, generator=generator)
    try:
        return all(
            torch.equal(*pair) for pair in zip(own(*inputs), llama.apply_rotary_pos_emb(*inputs), strict=True)
        )
    except (TypeError, ValueError, RuntimeError, IndexError):  # It takes other arguments.
        return False


def _norm(weight: Tensor, dtype: torch.dtype, epsilon: float, hidden: Tensor) -> Tensor:
    return rms_norm(hidden.float(), weight, epsilon).to(torch.promote_types(dtype, hidden.dtype))


def _mlp(module: llama.LlamaMLP, hidden: Tensor) -> Tensor:
    gate = silu(module.gate_proj(hidden), inplace=True)
    output: Tensor = module.down_proj(gate.mul_(module.up_proj(hidden)))
    return output


def _rope(
    own: Callable[..., Any], query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, *more: Any, **named: Any
) -> Any:
    """The source file's `own` function serves whatever isn't the usual call of a pass of ours."""
    is_usual = query.ndim == 4 and cos.shape == (len(query), *query.shape[2:]) and not (more or named)
    if not (is_usual and query.is_cpu and query.itemsize <= 4 and torch.is_inference_mode_enabled()):
        return own(query, key, cos, sin, *more, **named)
    angles = cos.flatten(0, 1).float(), sin.flatten(0, 1).float()
    return tuple(
        rotated(each.transpose(1, 2).flatten(0, 1).float(), *angles)
        .to(each.dtype)
        .unflatten(0, (len(each), -1))
        .transpose(1, 2)
        for each in (query, key)
    )
