"""The KV cache: the keys and values of the pool's slots, for every attention layer."""

import torch
from torch import Tensor

from kdps.arrays import Ints
from kdps.models.cpu import attention as cpu
from kdps.models.devices import upload


class KeyValues:
    """Holds `capacity` slots. Call `begin` before each pass, whose layers then `write` in turn."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.layers: list[tuple[Tensor, Tensor]] = []  # Keys and values, each [slots, heads, size].
        self.slot_bytes = 0

    def begin(self, slots: Ints) -> None:
        """Prepare a pass whose rows go to these slots."""
        self._slots = slots
        self._layer = 0
        self._uploaded: dict[torch.device, Tensor] = {}

    def write(self, key: Tensor, value: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Store the next layer's [rows, heads, size], and return its whole cache."""
        if self._layer == len(self.layers):
            self.layers.append((self._allocate(key, dtype), self._allocate(value, dtype)))
        keys, values = self.layers[self._layer]
        self._layer += 1
        if key.dtype == torch.float32 and cpu.can_read(keys, values):
            cpu.write(key, keys, self._slots)
            cpu.write(value, values, self._slots)
            return keys, values
        if keys.device not in self._uploaded:
            self._uploaded[keys.device] = upload(self._slots, keys.device)
        write_rows(keys, self._uploaded[keys.device], key)
        write_rows(values, self._uploaded[keys.device], value)
        return keys, values

    def _allocate(self, like: Tensor, dtype: torch.dtype) -> Tensor:
        self.slot_bytes += like[0].numel() * dtype.itemsize
        return like.new_empty((self._capacity, *like.shape[1:]), dtype=dtype)


def as_rows(states: Tensor) -> Tensor:
    """[rows, heads, size] from [sequences, heads, length, size]."""
    return states.transpose(1, 2).flatten(0, 1)


def write_rows(store: Tensor, places: Tensor, rows: Tensor) -> None:
    """Overwrite some rows of a large tensor. On MPS, `index_copy_` would go through all of it."""
    if store.is_mps:
        store[places] = rows.to(store.dtype)
    else:
        store.index_copy_(0, places, rows.to(store.dtype))
