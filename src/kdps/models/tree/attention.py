"""Tree attention over the key/value pool, as an attention function for the stock transformers classes.

A pass is one flat sequence of rows with explicit positions. Every layer first writes the rows' keys and values
to their slots and then attends, so a row's ancestors may be in the same pass.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kdps.arrays import Ints
from kdps.models.devices import reserve, upload
from kdps.models.tree.blocks import Group, lay_out
from kdps.models.tree.dense import DensePlan
from kdps.models.tree.sparse import SparsePlan, share_little


class TreeAttention:
    """Holds the keys and values of `capacity` slots. Call `begin` before each forward pass."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.layers: list[tuple[Tensor, Tensor]] = []  # Keys and values, each [slots, heads, size].
        self.slot_bytes = 0
        self.saw_window = False

    def begin(
        self, paths: NDArray[np.int32], lengths: Ints, presence: NDArray[np.float32] | None = None
    ) -> None:
        """Prepare a pass. Each row is the last slot of its path. `presence` weighs each slot for later rows."""
        self._paths, self._lengths, self._presence = paths, lengths, presence
        self._slots = paths[np.arange(len(paths)), lengths - 1].astype(np.int64)
        self._suits_sparse = presence is None and share_little(paths, lengths)
        self._layer = 0
        # These are made by the first layer that needs them.
        self._own: dict[torch.device, Tensor] = {}
        self._layout: tuple[list[Group], Ints] | None = None
        self._sparse: dict[object, SparsePlan] = {}
        self._dense: dict[object, DensePlan] = {}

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

        if keys.device not in self._own:
            self._own[keys.device] = upload(self._slots, keys.device)
        keys.index_copy_(0, self._own[keys.device], key.to(keys.dtype))
        values.index_copy_(0, self._own[keys.device], value.to(values.dtype))

        _, heads, size = query.shape
        scale = size**-0.5 if scaling is None else scaling
        kind = (keys.device, query.dtype, heads, keys.shape[1], sliding_window)
        is_ordinary = softcap is None and s_aux is None
        if self._suits_sparse and is_ordinary and query.is_cpu and query.dtype == torch.float32:
            if kind not in self._sparse:
                self._sparse[kind] = SparsePlan(self._paths, self._lengths, heads, keys, sliding_window)
            return self._sparse[kind].attend(query, keys, values, scale)[None], None
        if kind not in self._dense:
            self._layout = self._layout or lay_out(self._paths, self._lengths)
            self._dense[kind] = DensePlan(
                self._layout, query, heads // keys.shape[1], sliding_window, self._presence
            )
        return self._dense[kind].attend(query, keys, values, scale, softcap, s_aux)[None], None

    def _allocate(self, like: Tensor, dtype: torch.dtype) -> Tensor:
        self.slot_bytes += like[0].numel() * dtype.itemsize
        return reserve((self.capacity, *like.shape[1:]), dtype, like.device)
