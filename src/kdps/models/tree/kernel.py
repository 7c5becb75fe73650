"""Dense attention that also returns its log-sum-exps, so that partial results can be merged."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

MOST_SCORES = 2**25  # At a time, where no fused kernel serves.
ALIGNED = 16  # Entries.


class Attended(NamedTuple):
    """`outputs` [..., size], and in `totals` the log-sum-exp of each one's scores."""

    outputs: Tensor
    totals: Tensor


def attend(
    query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scale: float, softcap: float | None
) -> Attended:
    """Attend from [blocks, height, heads, size] to [blocks, width, key heads, size].

    The `mask` is [blocks, 1, height × share, width]. In grouped-query attention `share` query heads
    have one key head, and become rows of one product.
    """
    height = query.shape[1]
    key_heads = keys.shape[2]
    rows = query.unflatten(2, (key_heads, -1)).transpose(1, 2).flatten(2, 3)
    keys = keys.to(query.dtype).transpose(1, 2)
    values = values.to(query.dtype).transpose(1, 2)
    is_ordinary = softcap is None and keys.shape == values.shape
    if is_ordinary and rows.is_cpu:
        found = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default(
            rows, keys, values, attn_mask=mask, scale=scale
        )
    elif is_ordinary and _has_cuda_kernel(rows, keys, values):
        found = _on_cuda(rows, keys, values, mask, scale)
    else:
        found = _step_by_step(rows, keys, values, mask, scale, softcap)
    return Attended(*(each.unflatten(2, (height, -1)).transpose(1, 2).flatten(2, 3) for each in found))


def _has_cuda_kernel(rows: Tensor, keys: Tensor, values: Tensor) -> bool:
    cuda = torch.backends.cuda
    return rows.is_cuda and cuda.can_use_efficient_attention(
        cuda.SDPAParams(rows, keys, values, None, 0.0, False, False)
    )


def _on_cuda(rows: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scale: float) -> Attended:
    """The kernel wants a mask for each head, with aligned rows, and pads its totals."""
    width = keys.shape[2]
    if mask is not None and width % ALIGNED:
        mask = pad(mask, (0, -width % ALIGNED))[..., :width]
    bias = None if mask is None else mask.expand(*rows.shape[:3], -1)
    outputs, totals, *_ = torch.ops.aten._scaled_dot_product_efficient_attention.default(
        rows, keys, values, bias, True, scale=scale
    )
    return Attended(outputs, totals[..., : rows.shape[2]])


def _step_by_step(
    rows: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scale: float, softcap: float | None
) -> Attended:
    outputs = []
    totals = []
    step = max(MOST_SCORES // keys.shape[:3].numel(), 1)
    for start in range(0, rows.shape[2], step):
        scores = (rows[:, :, start : start + step] @ keys.mT).float().mul_(scale)
        if softcap is not None:
            scores.div_(softcap).tanh_().mul_(softcap)
        if mask is not None:
            scores += mask[:, :, start : start + step]
        weights = scores.softmax(dim=-1)
        outputs.append(weights.to(values.dtype) @ values)
        totals.append(_log_total(scores, weights))
    return Attended(torch.cat(outputs, dim=2), torch.cat(totals, dim=2))


def _log_total(scores: Tensor, weights: Tensor) -> Tensor:
    """The log-sum-exp of scores whose softmax is known."""
    return scores.amax(dim=-1) - weights.amax(dim=-1).log_()
