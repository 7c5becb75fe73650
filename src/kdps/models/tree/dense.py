"""Tree attention as dense products, which work on any device and for every kind of attention.

A plan holds the layout of a pass as tensors. It serves all layers that are alike.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kdps.arrays import Ints
from kdps.models.devices import upload
from kdps.models.tree.blocks import Group
from kdps.models.tree.kernel import Attended, attend
from kdps.models.tree.pool import PAGE
from kdps.models.tree.shapes import padded_rows, wants_few_shapes
from kdps.models.tree.trunks import Trunk

UNSEEN = -3e4  # A masked score. Unlike −∞, it gives no NaN in a row that is all masked.


class Places:
    """Some places along a tensor's first dimension. Consecutive ones are read without a copy."""

    def __init__(self, places: Ints, device: torch.device) -> None:
        is_run = (np.diff(places) == 1).all()
        self.index = slice(places.item(0), places.item(-1) + 1) if is_run else upload(places, device)

    def of(self, tensor: Tensor) -> Tensor:
        if isinstance(self.index, slice):
            return tensor[self.index]
        return tensor.index_select(0, self.index)


class TrunkPlan:
    """One product for all the rows of a trunk. Only a sliding window needs a mask."""

    def __init__(self, trunk: Trunk, positions: Ints, like: Tensor, share: int, window: int | None) -> None:
        device = like.device
        slots = trunk.slots
        self._mask = None
        rows = padded_rows(trunk.rows) if wants_few_shapes(device) else trunk.rows
        firsts = positions[rows] + 1 - window - trunk.start if window else np.zeros(1, dtype=np.int64)
        skipped = min(max(firsts.min(), 0), len(slots) - 1) // PAGE * PAGE
        if firsts.max() > skipped:
            hidden = torch.arange(skipped, len(slots), device=device) < upload(firsts, device)[:, None]
            mask = like.new_zeros(hidden.shape).masked_fill_(hidden, UNSEEN)
            self._mask = mask[:, None].expand(-1, share, -1).flatten(0, 1)[None, None]
        self._rows = Places(rows, device)
        self._slots = Places(slots[skipped:], device)

    def add_to(
        self,
        so_far: Attended,
        query: Tensor,
        keys: Tensor,
        values: Tensor,
        scale: float,
        softcap: float | None,
    ) -> None:
        """Merge the attention to the trunk into what its rows have `so_far`, by log-sum-exp."""
        rows = self._rows
        slots = self._slots
        outputs, totals = attend(
            rows.of(query)[None], slots.of(keys)[None], slots.of(values)[None], self._mask, scale, softcap
        )
        before = rows.of(so_far.totals)
        shares = (totals[0] - before).sigmoid_()[..., None]
        so_far.outputs[rows.index] = rows.of(so_far.outputs).lerp_(outputs[0].to(shares.dtype), shares)
        so_far.totals[rows.index] = before.logaddexp(totals[0])


class DensePlan:
    """Masked products for blocks of rows (`blocks.py`). `presence` weighs slots for later rows."""

    def __init__(
        self,
        layout: tuple[list[Group], Ints],
        like: Tensor,
        share: int,
        window: int | None,
        presence: NDArray[np.float32] | None,
    ) -> None:
        groups, restore = layout
        device = like.device
        self._restore = Places(restore, device)
        self._groups = []
        for group in groups:
            hidden = group.distance < 0
            if window is not None:
                hidden |= group.distance >= window
            mask = like.new_zeros(hidden.shape).masked_fill_(upload(hidden, device), -torch.inf)
            if presence is not None:
                mask += upload(np.log(presence[group.slots])[:, None] * (group.distance > 0), device)
            mask = mask[:, None, :, None].expand(-1, -1, -1, share, -1).flatten(2, 3)
            self._groups.append(
                (Places(group.rows.ravel(), device), Places(group.slots.ravel(), device), mask)
            )

    def attend(
        self, query: Tensor, keys: Tensor, values: Tensor, scale: float, softcap: float | None
    ) -> Attended:
        """For a query [rows, heads, size], from keys and values [slots, key heads, size]."""
        found = []
        for rows, slots, mask in self._groups:
            q, k, v = (
                each.unflatten(0, (len(mask), -1))
                for each in (rows.of(query), slots.of(keys), slots.of(values))
            )
            found.append([each.flatten(0, 1) for each in attend(q, k, v, mask, scale, softcap)])
        joined = (torch.cat(each) if len(each) > 1 else each[0] for each in zip(*found, strict=True))
        return Attended(*map(self._restore.of, joined))
