"""Tree attention as sparse products, which read keys and values where they lie in the pool.

On a CPU that is faster than gathering blocks wherever rows share little: for short paths, for few
rows, and for long responses to different prompts.
"""

import warnings

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

from kdps.arrays import Ints
from kdps.models.tree.kernel import Attended, log_total

SHORT = 72  # Slots in a path.
FEW = 8  # Rows.
LEAST_FILLED = 0.85  # Of a long row's padded path.


def share_little(paths: NDArray[np.int32], lengths: Ints) -> bool:
    if len(paths) <= FEW or paths.shape[1] <= SHORT:
        return True
    halfway = paths[np.arange(len(paths)), lengths // 2]
    return len(np.unique(halfway)) > len(paths) / 2


def _by_length(lengths: Ints) -> list[Ints]:
    """Group the rows so that padding to one length wastes little. Each has its longest first."""
    left = np.argsort(-lengths, kind="stable")
    groups = []
    while len(left):
        longest = lengths[left[0]]
        count = len(left)
        if longest > SHORT:
            count = int(np.count_nonzero(lengths[left] >= LEAST_FILLED * longest))
        groups.append(left[:count])
        left = left[count:]
    return groups


class SparsePlan:
    """The entries of the pool that each row's query heads attend to, for all layers of a kind."""

    def __init__(
        self,
        paths: NDArray[np.int32],
        lengths: Ints,
        heads: int,
        keys: Tensor,
        window: int | None,
        *,
        with_totals: bool,
    ) -> None:
        self._with_totals = with_totals
        capacity, key_heads, _ = keys.shape
        key_head = np.arange(heads) // (heads // key_heads)
        groups = _by_length(lengths)
        entries = []
        masks = []
        for rows in groups:
            own = paths[rows, : lengths[rows[0]]]
            hidden = own < 0
            slots = np.where(hidden, own[:, :1], own) * np.int64(key_heads)
            if window is not None:
                hidden |= np.arange(own.shape[1]) < lengths[rows, None] - window
            entries.append((slots[:, None] + key_head[:, None]).reshape(-1, own.shape[1]))
            masks.append(np.where(hidden, np.float32(-np.inf), np.float32(0)).repeat(heads, axis=0))

        self._order = torch.from_numpy(np.concatenate(groups))
        self._restore = self._order.argsort()
        self._entries = torch.from_numpy(np.concatenate(entries, axis=None))
        widths = np.concatenate([[0], *(np.full(*each.shape) for each in entries)])
        self._starts = torch.from_numpy(widths.cumsum())
        with warnings.catch_warnings(action="ignore"):  # That sparse tensors are in beta.
            self._mask = torch.sparse_csr_tensor(
                self._starts,
                self._entries,
                torch.from_numpy(np.concatenate(masks, axis=None)),
                (len(paths) * heads, capacity * key_heads),
                check_invariants=False,
            )
        self._sizes = [each.size for each in entries]
        self._weights = torch.empty(len(self._entries))
        parts = self._weights.split_with_sizes(self._sizes)
        self._group_weights = [part.view(each.shape) for part, each in zip(parts, entries, strict=True)]

    def attend(
        self, query: Tensor, keys: Tensor, values: Tensor, scale: float, _softcap: float | None
    ) -> Attended:
        """Attend from [rows, heads, size] to [slots, key heads, size]. It can't cap scores."""
        queries = query.index_select(0, self._order).flatten(0, 1)
        scores = torch.sparse.sampled_addmm(self._mask, queries, keys.flatten(0, 1).T, alpha=scale).values()
        totals = []
        for part, weights in zip(scores.split_with_sizes(self._sizes), self._group_weights, strict=True):
            torch.softmax(part.view_as(weights), dim=1, out=weights)
            if self._with_totals:
                totals.append(log_total(part.view_as(weights), weights))
        outputs = embedding_bag(
            self._entries,
            values.flatten(0, 1),
            self._starts,
            mode="sum",
            per_sample_weights=self._weights,
            include_last_offset=True,
        )
        outputs = outputs.view(*query.shape[:2], -1).index_select(0, self._restore)
        if not totals:
            return Attended(outputs, outputs.new_empty(0))
        return Attended(outputs, torch.cat(totals).view(query.shape[:2]).index_select(0, self._restore))
