"""Tree attention over the key/value pool, as an attention function for the stock transformers classes.

A pass is a list of rows with explicit positions. Every layer first writes the rows' keys and values
to their slots and then attends, so a row's ancestors may be in the same pass.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kdps.arrays import Ints
from kdps.models.tree.blocks import Group, lay_out
from kdps.models.tree.dense import DensePlan
from kdps.models.tree.keyvalues import KeyValues, as_rows
from kdps.models.tree.shapes import wants_few_shapes
from kdps.models.tree.sparse import SparsePlan, share_little


class TreeAttention:
    """Attends to the keys and values of `capacity` slots. Call `begin` before each forward pass."""

    def __init__(self, capacity: int) -> None:
        self.cache = KeyValues(capacity)
        self.saw_window = False

    def begin(
        self, paths: NDArray[np.int32], lengths: Ints, presence: NDArray[np.float32] | None = None
    ) -> None:
        """Prepare a pass. Each row is the last slot of its path. `presence` weighs each slot for later rows."""
        self._paths, self._lengths, self._presence = paths, lengths, presence
        self.cache.begin(paths[np.arange(len(paths)), lengths - 1].astype(np.int64))
        self._suits_sparse = presence is None and share_little(paths, lengths)
        # These are made by the first layer that needs them.
        self._layout: tuple[list[Group], Ints] | None = None
        self._sparse: dict[object, SparsePlan] = {}
        self._dense: dict[object, DensePlan] = {}

    def __call__(
        self,
        module: torch.nn.Module,
        query: Tensor,  # [sequences, heads, length, size]
        key: Tensor,  # [sequences, key heads, length, size]
        value: Tensor,
        attention_mask: Tensor | None = None,
        *,
        scaling: float | None = None,
        sliding_window: int | None = None,
        softcap: float | None = None,
        s_aux: Tensor | None = None,
        **_unused: object,
    ) -> tuple[Tensor, None]:
        if (
            attention_mask is not None
        ):  # transformers makes none for us, so the model has a use of its own for it.
            raise TypeError("it brings its own attention mask")
        batch, query = (len(query), -1), as_rows(query)
        keys, values = self.cache.write(key, value, query.dtype)
        self.saw_window |= sliding_window is not None

        _, heads, size = query.shape
        scale = size**-0.5 if scaling is None else scaling
        kind = (keys.device, query.dtype, heads, keys.shape[1], sliding_window)
        is_ordinary = softcap is None and s_aux is None
        if self._suits_sparse and is_ordinary and query.is_cpu and query.dtype == torch.float32:
            if kind not in self._sparse:
                self._sparse[kind] = SparsePlan(self._paths, self._lengths, heads, keys, sliding_window)
            return self._sparse[kind].attend(query, keys, values, scale).unflatten(0, batch), None
        if kind not in self._dense:
            self._layout = self._layout or lay_out(
                self._paths, self._lengths, padded=wants_few_shapes(keys.device)
            )
            self._dense[kind] = DensePlan(
                self._layout, query, heads // keys.shape[1], sliding_window, self._presence
            )
        return self._dense[kind].attend(query, keys, values, scale, softcap, s_aux).unflatten(0, batch), None
