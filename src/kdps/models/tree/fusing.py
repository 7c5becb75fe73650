"""Llama's decoder layer, which several families share, in a few calls of a CPU's kernels.

For a few rows, the model's own code spends more time on its many small operations than on its products. The checks at
load compare a tree that has these layers with plain passes, which don't.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.activations import SiLUActivation

from kdps.models.cpu import steps
from kdps.models.cpu.compiling import Array, as_array, threads
from kdps.models.cpu.products import multiply_arrays
from kdps.models.cpu.vectors import HAS_PAIRS
from kdps.models.narrow import linear_weight, stored_weight
from kdps.models.products import HAS_AMX, has_kernel
from kdps.models.tree.attention import TreeAttention

_FAMILIES = ("Llama", "Mistral", "Qwen2", "Qwen3", "SmolLM3")
_LAYERS = {
    f"transformers.models.{name.lower()}.modeling_{name.lower()}.{name}DecoderLayer" for name in _FAMILIES
}


def can_fuse(layer: Any, *, rounds: bool) -> bool:
    """Whether it is such a layer, with nothing adapted, hooked or replaced in it."""
    kind = type(layer)
    if f"{kind.__module__}.{kind.__name__}" not in _LAYERS:
        return False
    if any(
        "forward" in vars(each) or each._forward_hooks or each._forward_pre_hooks for each in layer.modules()
    ):
        return False
    own = [each for each in layer.modules() if type(each).__module__ == kind.__module__]
    linears = [each for each in layer.modules() if each not in own and each is not layer.mlp.act_fn]
    weights = [linear_weight(each) for each in linears]
    if not (weights and all(weight is not None and has_kernel(weight) for weight in weights)):
        return False
    in_bfloat16 = rounds or layer.input_layernorm.weight.dtype == torch.bfloat16
    return type(layer.mlp.act_fn) in (torch.nn.SiLU, SiLUActivation) and not (
        in_bfloat16 and (HAS_AMX or not HAS_PAIRS)
    )


class _Linear:
    def __init__(self, layer: Any) -> None:
        self._weight = as_array(stored_weight(layer).detach())
        self._bias = None if layer.bias is None else _floats(layer.bias)

    def __call__(self, rows: Array) -> Array:
        out = _empty((len(rows), len(self._weight)))
        multiply_arrays(rows, self._weight, out, threads())
        if self._bias is not None:
            out += self._bias
        return out


class _Norm:
    def __init__(self, norm: Any) -> None:
        self._weight = _floats(norm.weight)
        self._epsilon = float(norm.variance_epsilon)

    def __call__(self, states: Array) -> Array:
        rows = states.reshape(-1, len(self._weight))
        out = _empty(rows.shape)
        steps.rms_norm(rows, self._weight, self._epsilon, out)
        return out.reshape(states.shape)


class FusedLayer:
    """A layer that `can_fuse`. It sums in float32. If it `rounds`, its products take their inputs in bfloat16."""

    def __init__(self, layer: Any, *, rounds: bool) -> None:
        attention = layer.self_attn
        mlp = layer.mlp
        self._rounds = rounds or layer.input_layernorm.weight.dtype == torch.bfloat16
        self._before_attention = _Norm(layer.input_layernorm)
        self._projections = [_Linear(each) for each in (attention.q_proj, attention.k_proj, attention.v_proj)]
        self._head_size = attention.head_dim
        self._head_norms = (
            (_Norm(attention.q_norm), _Norm(attention.k_norm)) if hasattr(attention, "q_norm") else ()
        )
        self._rotates = getattr(attention, "use_rope", True)
        self._scale = attention.scaling
        owner = attention.config if type(layer).__name__.startswith("Mistral") else attention
        self._window = getattr(owner, "sliding_window", None)
        self._output = _Linear(attention.o_proj)
        self._before_mlp = _Norm(layer.post_attention_layernorm)
        self._gate = _Linear(mlp.gate_proj)
        self._up = _Linear(mlp.up_proj)
        self._down = _Linear(mlp.down_proj)

    def __call__(self, attention: TreeAttention, hidden: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        """The next hidden states [1, rows, size]."""
        threads()  # The steps run on as many.
        residual = _floats(hidden)[0]
        rows = self._factors(self._before_attention(residual))
        query, key, value = (each(rows).reshape(len(rows), -1, self._head_size) for each in self._projections)
        if self._head_norms:
            query = self._head_norms[0](query)
            key = self._head_norms[1](key)
        if self._rotates:
            angles = _floats(cos)[0], _floats(sin)[0]
            steps.rotate(query, *angles)
            steps.rotate(key, *angles)
        states = torch.from_numpy(query), torch.from_numpy(key), torch.from_numpy(value)
        attended = attention.of_rows(*states, hidden.dtype, self._scale, self._window).numpy()
        residual = residual + self._output(self._factors(attended.reshape(len(rows), -1)))

        rows = self._factors(self._before_mlp(residual))
        values = self._up(rows)
        steps.swiglu(self._gate(rows), values)
        residual += self._down(self._factors(values))
        return torch.from_numpy(residual[None]).to(hidden.dtype)

    def _factors(self, rows: Array) -> Array:
        if not self._rounds:
            return rows
        rounded = _empty(rows.shape, torch.uint16)
        steps.round_to_bfloat16(rows.view(np.uint32), rounded)
        return rounded


def _empty(shape: tuple[int, ...], dtype: torch.dtype = torch.float32) -> Array:
    """An array that begins at a cache line, as NumPy's own don't."""
    return torch.empty(shape, dtype=dtype).numpy()


def _floats(tensor: Tensor) -> Array:
    return np.ascontiguousarray(tensor.float().numpy(force=True))
