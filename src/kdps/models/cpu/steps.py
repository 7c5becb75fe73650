"""The small steps between a layer's products, each in one pass over its float32 rows."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from kdps.models.cpu.compiling import Array, compiled, threads


def rms_norm(hidden: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    rows = hidden.reshape(-1, len(weight)).contiguous()
    out = torch.empty_like(rows)
    _rms_norm(rows.numpy(), weight.numpy(), np.float32(epsilon), out.numpy(), threads())
    return out.view(hidden.shape)


def rotated(states: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """RoPE of [rows, heads, size], by angles [rows, size]. Each entry is paired with one in the other half."""
    out = torch.empty(states.shape, dtype=torch.float32)
    _rotate(
        states.contiguous().numpy(),
        cos.contiguous().numpy(),
        sin.contiguous().numpy(),
        out.numpy(),
        threads(),
    )
    return out


@compiled(parallel=True)
def _rms_norm(rows: Array, weight: Array, epsilon: np.float32, out: Array, parts: int) -> None:
    for part in prange(parts):
        for row in range(np.intp(part), len(rows), parts):
            squares = np.float32(0)
            for at in range(len(weight)):
                squares += rows[row, at] * rows[row, at]
            scale = np.float32(1 / np.sqrt(squares / len(weight) + epsilon))
            for at in range(len(weight)):
                out[row, at] = rows[row, at] * scale * weight[at]


@compiled(parallel=True)
def _rotate(states: Array, cos: Array, sin: Array, out: Array, parts: int) -> None:
    half = np.uintp(states.shape[2] // 2)
    for part in prange(parts):
        for row in range(np.intp(part), len(states), parts):
            for head in range(states.shape[1]):
                for at in range(half):
                    other = at + half
                    first = states[row, head, at]
                    second = states[row, head, other]
                    out[row, head, at] = first * cos[row, at] - second * sin[row, at]
                    out[row, head, other] = second * cos[row, other] + first * sin[row, other]
