"""Tree attention over the KV cache, as an attention function for stock transformers models.

A pass is a list of rows with explicit positions. Every layer first writes the rows' keys and values
to their slots and then attends, so a row's ancestors may be in the same pass.

A row's path is some shared prefixes (`trunks.py`) and then its own *branch*. As in cascade
attention, it attends to each part separately, and the results are merged by their log-sum-exps.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kdps.arrays import Ints
from kdps.models.cpu import attention as cpu
from kdps.models.tree.blocks import Group, lay_out
from kdps.models.tree.dense import DensePlan, Places, TrunkPlan
from kdps.models.tree.kernel import Attended
from kdps.models.tree.keyvalues import KeyValues, as_rows
from kdps.models.tree.pool import Pool
from kdps.models.tree.shapes import pads_attention
from kdps.models.tree.trunks import Worth, find_trunks

# A branch this many times longer than the mean would pad all others, so it is run separately.
OUTLIER = 8
LEAST_USUAL = 32


@dataclass
class _Branches:
    """The branches of some `rows`, in one table."""

    rows: Ints
    paths: NDArray[np.int32]
    lengths: Ints
    device: torch.device

    @cached_property
    def layout(self) -> tuple[list[Group], Ints]:
        return lay_out(self.paths, self.lengths, padded=pads_attention(self.device))


class _InPlacePlan:
    """Attends to the branches in a CPU's kernel, which gathers nothing."""

    def __init__(self, branches: _Branches, window: int | None) -> None:
        lengths = branches.lengths
        self._paths = branches.paths
        self._spans = np.stack([(lengths - (window or lengths)).clip(min=0), lengths], axis=1)

    def attend(self, query: Tensor, keys: Tensor, values: Tensor, scale: float, _softcap: object) -> Attended:
        return Attended(*cpu.attend(query, keys, values, self._paths, self._spans, scale))


_Plans = tuple[list[tuple[Places, _InPlacePlan | DensePlan]], list[TrunkPlan]]


class TreeAttention:
    """Attends to the keys and values of a pool's slots. Call `begin` before each forward pass.

    If it `rounds`, they are kept in bfloat16.
    """

    def __init__(self, pool: Pool, worth: Worth, device: torch.device, *, rounds: bool = False) -> None:
        self._rounds = rounds
        self.cache = KeyValues(pool.capacity)
        self.saw_window = False
        self._pool = pool
        self._worth = worth
        self._device = device

    def begin(self, slots: Ints, presence: NDArray[np.float32] | None = None) -> None:
        """Prepare a pass that writes these slots. `presence` weighs each slot for later rows."""
        pool = self._pool
        self.cache.begin(slots)
        self._positions = pool.position[slots]
        self._presence = presence
        self._trunks = find_trunks(pool, slots, self._worth) if presence is None else []
        lengths = self._positions + 1
        for trunk in self._trunks:
            lengths[trunk.rows] -= len(trunk.slots)
        is_usual = lengths <= OUTLIER * max(lengths.mean(), LEAST_USUAL)
        self._branches = [
            _Branches(rows, pool.paths(slots[rows], lengths[rows]), lengths[rows], self._device)
            for rows in (np.flatnonzero(is_usual), np.flatnonzero(~is_usual))
            if len(rows)
        ]
        self._plans: dict[object, _Plans] = {}  # Made by the first layer that needs them.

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
        if attention_mask is not None:  # transformers makes none for us, so it is the model's own.
            raise TypeError("it brings its own attention mask")
        rows = as_rows(query), as_rows(key), as_rows(value)
        outputs = self.of_rows(*rows, query.dtype, scaling, sliding_window, softcap, s_aux)
        return outputs.unflatten(0, (len(query), -1)), None

    def of_rows(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        dtype: torch.dtype,
        scaling: float | None,
        sliding_window: int | None,
        softcap: float | None = None,
        sinks: Tensor | None = None,
    ) -> Tensor:
        """The next layer's attention, from and to [rows, heads, size], in a model of that `dtype`."""
        keys, values = self.cache.write(key, value, torch.bfloat16 if self._rounds else dtype)
        dtype = query.dtype
        if not query.is_cpu:
            query = query.to(keys.dtype)
        self.saw_window |= sliding_window is not None

        _, heads, size = query.shape
        scale = size**-0.5 if scaling is None else scaling
        kind = (keys.device, query.dtype, heads, keys.shape, values.shape, sliding_window, softcap)
        if kind not in self._plans:
            self._plans[kind] = self._planned(query, keys, values, sliding_window, softcap)
        branches, trunks = self._plans[kind]

        parts = [plan.attend(rows.of(query), keys, values, scale, softcap) for rows, plan in branches]
        found = parts[0] if len(parts) == 1 else _in_order([rows for rows, _ in branches], parts)
        if trunks:
            found = Attended(found.outputs.to(found.totals.dtype), found.totals)
        for trunk in trunks:
            trunk.add_to(found, query, keys, values, scale, softcap)
        outputs = found.outputs
        if sinks is not None:  # An attention sink takes its share of the weight, and has no value.
            outputs = outputs * (found.totals - sinks).sigmoid_()[..., None]
        return outputs.to(dtype).contiguous()

    def _planned(
        self, query: Tensor, keys: Tensor, values: Tensor, window: int | None, softcap: float | None
    ) -> _Plans:
        presence = self._presence
        share = query.shape[1] // keys.shape[1]
        is_in_place = presence is None and softcap is None and cpu.can_read(keys, values)

        def plan(each: _Branches) -> _InPlacePlan | DensePlan:
            if is_in_place:
                return _InPlacePlan(each, window)
            return DensePlan(each.layout, query, share, window, presence)

        seen = (
            trunk
            for trunk in self._trunks
            if not window or self._positions[trunk.rows].min() + 1 - window < trunk.start + len(trunk.slots)
        )
        return (
            [(Places(each.rows, keys.device), plan(each)) for each in self._branches],
            [TrunkPlan(trunk, self._positions, query, share, window) for trunk in seen],
        )


def _in_order(rows: list[Places], parts: list[Attended]) -> Attended:
    count = sum(len(part.outputs) for part in parts)
    whole = Attended(*(each.new_empty(count, *each.shape[1:]) for each in parts[0]))
    for own, part in zip(rows, parts, strict=True):
        whole.outputs[own.index], whole.totals[own.index] = part
    return whole
