"""Tree attention over the key/value pool, as an attention function for the stock transformers classes.

A pass is one flat sequence of rows with explicit positions. Every layer first writes the rows' keys and values
to their slots and then attends, so a row's ancestors may be in the same pass.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from kdps.arrays import Ints
from kdps.models.devices import upload
from kdps.models.tree.blocks import lay_out


class TreeAttention:
    """Holds the keys and values of `capacity` slots. Call `begin` before each forward pass."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.layers: list[tuple[Tensor, Tensor]] = []  # Keys and values, each [slots, heads, size].
        self.saw_window = False

    @property
    def slot_bytes(self) -> int:
        return sum(keys[0].nbytes + values[0].nbytes for keys, values in self.layers)

    def begin(
        self, paths: NDArray[np.int32], lengths: Ints, presence: NDArray[np.float32] | None = None
    ) -> None:
        """Prepare a pass. Each row is the last slot of its path. `presence` weighs each slot for later rows."""
        self._presence = presence
        self._own = paths[np.arange(len(paths)), lengths - 1].astype(np.int64)
        self._groups, self._restore = lay_out(paths, lengths)
        self._layer = 0
        self._plans: dict[object, tuple[Tensor, Tensor, list[tuple[Tensor, Tensor, Tensor]]]] = {}

    def __call__(
        self,
        module: torch.nn.Module,
        query: Tensor,  # [1, heads, rows, size]
        key: Tensor,  # [1, key heads, rows, size]
        value: Tensor,
        attention_mask: Tensor | None = None,
        *,
        scaling: float | None = None,
        sliding_window: int | None = None,
        softcap: float | None = None,
        s_aux: Tensor | None = None,
        **_unused: object,
    ) -> tuple[Tensor, None]:
        query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))
        if self._layer == len(self.layers):
            self.layers.append((self._allocate(key, query.dtype), self._allocate(value, query.dtype)))
        keys, values = self.layers[self._layer]
        self._layer += 1
        self.saw_window |= sliding_window is not None

        _, heads, size = query.shape
        key_heads = key.shape[1]
        share = heads // key_heads  # Query heads that share a key head become rows of one product.
        own, restore, groups = self._plan(query, share, sliding_window)
        keys.index_copy_(0, own, key.to(keys.dtype))
        values.index_copy_(0, own, value.to(values.dtype))

        outputs = []
        for rows, slots, mask in groups:
            blocks = len(mask)
            q = query.index_select(0, rows).view(blocks, -1, key_heads, share, size)
            q = q.transpose(1, 2).reshape(blocks, key_heads, -1, size)
            k = keys.index_select(0, slots).unflatten(0, (blocks, -1)).transpose(1, 2)
            v = values.index_select(0, slots).unflatten(0, (blocks, -1)).transpose(1, 2)
            if softcap is None and s_aux is None:
                out = scaled_dot_product_attention(q, k, v, mask, scale=scaling)
            else:
                out = _attend(q, k, v, mask, scaling or size**-0.5, softcap, s_aux)
            outputs.append(out.unflatten(2, (-1, share)).transpose(1, 2).reshape(len(rows), heads, -1))
        joined = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
        return joined.index_select(0, restore)[None], None

    def _allocate(self, like: Tensor, dtype: torch.dtype) -> Tensor:
        return like.new_empty((self.capacity, *like.shape[1:]), dtype=dtype)

    def _plan(
        self, query: Tensor, share: int, window: int | None
    ) -> tuple[Tensor, Tensor, list[tuple[Tensor, Tensor, Tensor]]]:
        """The layout as tensors, made once for all the layers that are alike."""
        device = query.device
        kind = (device, query.dtype, share, window)
        if kind not in self._plans:
            groups = []
            for group in self._groups:
                hidden = group.distance < 0
                if window is not None:
                    hidden |= group.distance >= window
                mask = query.new_zeros(hidden.shape).masked_fill_(upload(hidden, device), -torch.inf)
                if self._presence is not None:
                    fade = np.log(self._presence[group.slots])[:, None] * (group.distance > 0)
                    mask += upload(fade, device)
                mask = mask[:, None, :, None].expand(-1, -1, -1, share, -1).flatten(2, 3)
                groups.append((upload(group.rows.ravel(), device), upload(group.slots.ravel(), device), mask))
            self._plans[kind] = upload(self._own, device), upload(self._restore, device), groups
        return self._plans[kind]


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
