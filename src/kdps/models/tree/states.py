"""The recurrent and convolution states that a model has after some of the pool's tokens.

A state can be a thousand times larger than one token's keys and values, so only some slots have
one. Like the pool, this is a cache.
"""

import copy
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from torch import Tensor
from transformers import DynamicCache, PreTrainedConfig

from kdps.arrays import Ints
from kdps.models.devices import reserve, upload
from kdps.models.tree.keyvalues import write_rows
from kdps.models.tree.pool import NONE

Exchange: TypeAlias = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""From a layer's new keys and values to all those that it attends to."""

REUSED_BYTES = 2**24
LEAST_AT_ONCE = 16


class PassCache(DynamicCache):  # type: ignore[misc]  # mypy doesn't read transformers.
    """A cache for one pass after `past` tokens. It routes keys and values through the pool."""

    def __init__(self, config: PreTrainedConfig, past: int, exchange: Exchange) -> None:
        super().__init__(config=config)
        self._past = past
        self._exchange = exchange

    def update(self, key: Tensor, value: Tensor, *_layer: object, **_unused: object) -> tuple[Tensor, Tensor]:
        return self._exchange(key, value)

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self._past

    def get_mask_sizes(self, query_length: int, layer_idx: int) -> tuple[int, int]:
        return self._past + query_length, 0


class States:
    """An LRU cache of up to `capacity` states, for a pool of that many `slots`."""

    def __init__(self, capacity: int, slots: int) -> None:
        self.capacity = capacity
        self._place = np.full(slots + 1, NONE, dtype=np.int32)  # Of each slot's state.
        self._slot = np.full(capacity, NONE)
        self._last_used = np.zeros(capacity, dtype=np.int64)
        self._clock = 0
        self._stores: list[Tensor] = []  # One for each part of a state, each [capacity, ...].
        self._layers: Sequence[object] = ()  # A cache's layers after a pass, with empty parts.

    @property
    def state_bytes(self) -> int:
        return sum(store[0].nbytes for store in self._stores)

    @property
    def most_at_once(self) -> int:
        """How many states a pass should take. Larger tensors get fresh memory, slow on a CPU."""
        largest = max((store[0].nbytes for store in self._stores if store.is_cpu), default=1)
        return max(REUSED_BYTES // largest, LEAST_AT_ONCE)

    def holds(self, slot: int) -> bool:
        return bool(self._place.item(slot) != NONE)

    def use(self, slots: Ints) -> None:
        """Mark the states of these slots, where they have one, as the most recently used."""
        self._clock += 1
        self._last_used[self._places_of(slots)] = self._clock

    def forget(self, slots: Ints) -> None:
        places = self._places_of(slots)
        self._place[slots] = NONE
        self._slot[places] = NONE
        self._last_used[places] = 0

    def load(self, slots: Ints, cache: PassCache) -> None:
        """Give the cache a copy of each slot's state, as one batch."""
        if self._stores:
            places = upload(self._place[slots].astype(np.int64), self._stores[0].device)
            copies = (store.index_select(0, places.to(store.device)) for store in self._stores)
            cache.layers = _with_parts(self._layers, list(copies))

    def save(self, slots: Ints, cache: PassCache) -> None:
        """Keep the batch of states that a pass has left in the cache."""
        parts = _parts(cache.layers)
        if parts and not self._stores:
            self._stores = [reserve((self.capacity, *p.shape[1:]), p.dtype, p.device) for p in parts]
            self._layers = _with_parts(cache.layers, [part.new_empty(0) for part in parts])
        self.forget(slots)
        places = self._last_used.argsort(kind="stable")[: len(slots)]
        self._place[self._slot[places]] = NONE
        self._place[slots] = places
        self._slot[places] = slots
        self.use(slots)
        if parts:
            uploaded = upload(places, parts[0].device)
            for store, part in zip(self._stores, parts, strict=True):
                write_rows(store, uploaded.to(store.device), part)

    def _places_of(self, slots: Ints) -> Ints:
        places = self._place[slots].astype(np.int64)
        return np.compress(places != NONE, places)


def _parts(layers: Sequence[object]) -> list[Tensor]:
    """The tensors [sequences, ...] in which a cache's layers hold their states."""
    by_kind = (getattr(layer, kind, {}) for layer in layers for kind in ("conv_states", "recurrent_states"))
    return [part for parts in by_kind for part in parts.values() if part is not None]


def _with_parts(layers: Sequence[object], parts: Sequence[Tensor]) -> Sequence[object]:
    """A copy of the layers that holds these parts in place of their own."""
    return copy.deepcopy(layers, {id(own): part for own, part in zip(_parts(layers), parts, strict=True)})
