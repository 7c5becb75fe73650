"""Tree attention as dense blocks (`blocks.py`), which works on any device and for every kind of attention."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from kdps.arrays import Ints
from kdps.models.devices import upload
from kdps.models.tree.blocks import Group


class DensePlan:
    """The layout of a pass as tensors. It serves all layers that are alike.

    `presence` weighs each slot for later rows.
    """

    def __init__(
        self,
        layout: tuple[list[Group], Ints],
        like: Tensor,
        share: int,
        window: int | None,
        presence: NDArray[np.float32] | None,
    ) -> None:
        (groups, restore), device = layout, like.device
        self._restore, self._groups = upload(restore, device), []
        for group in groups:
            hidden = group.distance < 0
            if window is not None:
                hidden |= group.distance >= window
            mask = like.new_zeros(hidden.shape).masked_fill_(upload(hidden, device), -torch.inf)
            if presence is not None:
                mask += upload(np.log(presence[group.slots])[:, None] * (group.distance > 0), device)
            mask = mask[:, None, :, None].expand(-1, -1, -1, share, -1).flatten(2, 3)
            self._groups.append(
                (upload(group.rows.ravel(), device), upload(group.slots.ravel(), device), mask)
            )

    def attend(
        self,
        query: Tensor,
        keys: Tensor,
        values: Tensor,
        scale: float,
        softcap: float | None,
        sinks: Tensor | None,
    ) -> Tensor:
        """Outputs [rows, heads, size] for a query of that shape, from keys and values [slots, key heads, size]."""
        (_, heads, size), key_heads = query.shape, keys.shape[1]
        share = heads // key_heads  # Query heads that share a key head become rows of one product.
        outputs = []
        for rows, slots, mask in self._groups:
            blocks = len(mask)
            q = query.index_select(0, rows).view(blocks, -1, key_heads, share, size)
            q = q.transpose(1, 2).reshape(blocks, key_heads, -1, size)
            k = keys.index_select(0, slots).unflatten(0, (blocks, -1)).transpose(1, 2)
            v = values.index_select(0, slots).unflatten(0, (blocks, -1)).transpose(1, 2)
            if softcap is None and sinks is None:
                out = scaled_dot_product_attention(q, k, v, mask, scale=scale)
            else:
                out = _attend(q, k, v, mask, scale, softcap, sinks)
            outputs.append(out.unflatten(2, (-1, share)).transpose(1, 2).reshape(len(rows), heads, -1))
        joined = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
        return joined.index_select(0, self._restore)


def _attend(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor, scale: float, softcap: float | None, sinks: Tensor | None
) -> Tensor:
    """Attention with capped scores or sinks, which the fused kernel doesn't offer."""
    scores = (q @ k.mT).float() * scale  # [blocks, key heads, height × share, width]
    if softcap is not None:
        scores = torch.tanh(scores / softcap) * softcap
    scores = scores + mask
    if sinks is not None:
        per_head = sinks.float().view(q.shape[1], -1)
        column = per_head.repeat(1, q.shape[2] // per_head.shape[1]).expand(len(q), -1, -1)
        scores = torch.cat([scores, column[..., None]], dim=-1)
    return scores.softmax(dim=-1)[..., : k.shape[2]].to(v.dtype) @ v
