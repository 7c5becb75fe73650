"""Tree attention as sparse products, which read keys and values where they lie in the pool.

On a CPU that is faster than gathering blocks wherever rows share little: for short paths, for few rows, and for
long responses to different prompts.
"""

import warnings

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

from kdps.arrays import Ints

SHORT = 72  # Slots in a path.
FEW = 8  # Rows.


def share_little(paths: NDArray[np.int32], lengths: Ints) -> bool:
    if len(paths) <= FEW or paths.shape[1] <= SHORT:
        return True
    halfway = paths[np.arange(len(paths)), lengths // 2]
    return len(np.unique(halfway)) > len(paths) / 2


class SparsePlan:
    """Which entries of the pool each query head of each row attends to. It serves all layers that are alike."""

    def __init__(
        self, paths: NDArray[np.int32], lengths: Ints, heads: int, keys: Tensor, window: int | None
    ) -> None:
        capacity, key_heads, _ = keys.shape
        (rows, longest), hidden = paths.shape, paths < 0
        slots = np.where(hidden, paths[:, :1], paths) * np.int64(key_heads)
        if window is not None:
            hidden = hidden | (np.arange(longest) < lengths[:, None] - window)
        entries = (
            slots[:, None] + (np.arange(heads) // (heads // key_heads))[:, None]
        )  # [rows, heads, longest]
        self._entries = torch.from_numpy(entries).flatten()
        self._starts = torch.arange(0, rows * heads * longest + 1, longest)
        mask = torch.from_numpy(np.where(hidden, np.float32(-np.inf), np.float32(0)).repeat(heads, axis=0))
        with warnings.catch_warnings(action="ignore"):  # That sparse tensors are in beta.
            self._mask = torch.sparse_csr_tensor(
                self._starts,
                self._entries,
                mask.flatten(),
                (rows * heads, capacity * key_heads),
                check_invariants=False,
            )

    def attend(self, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        """Outputs [rows, heads, size] for a query of that shape, from keys and values [slots, key heads, size]."""
        queries = query.flatten(0, 1)
        scores = torch.sparse.sampled_addmm(self._mask, queries, keys.flatten(0, 1).T, alpha=scale).values()
        weights = scores.view(len(queries), -1).softmax(dim=1).view(-1)
        outputs = embedding_bag(
            self._entries,
            values.flatten(0, 1),
            self._starts,
            mode="sum",
            per_sample_weights=weights,
            include_last_offset=True,
        )
        return outputs.view(*query.shape[:2], -1)
