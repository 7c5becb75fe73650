"""Two ways to get nodes' logits: as a tree over the pool, or each from its first token."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from kdps.arrays import Ints
from kdps.models.devices import upload
from kdps.models.interface import Nodes, OpenPrompt
from kdps.models.tree.attention import TreeAttention
from kdps.models.tree.blends import Blends
from kdps.models.tree.network import Network, PlainNetwork
from kdps.models.tree.pool import NONE, PAGE, Placed, Pool
from kdps.models.tree.shapes import padded_rows, wants_few_shapes
from kdps.models.tree.trunks import ON_A_CPU, ON_A_GPU, Worth

SLACK = 2**26  # Bytes that may fill with dead branches between evictions,
LEAST_SLACK = 2048  # and at least this many slots.
KEPT_SHARE = 0.75  # The most of the pool that an eviction leaves in use.


class Asked(NamedTuple):
    """Nodes whose logits are needed, each with its place in the batch."""

    prompt: OpenPrompt
    nodes: Ints
    places: Ints

    def part(self, which: slice | NDArray[np.bool_]) -> "Asked":
        return Asked(self.prompt, self.nodes[which], self.places[which])


class Pass(NamedTuple):
    """The places that a pass answers, each with a row of logits that the next pass overwrites."""

    places: Ints
    logits: Tensor
    hidden: Tensor


def plain_passes(network: PlainNetwork, asked: Sequence[Asked], batch_size: int) -> Iterator[Pass]:
    """Passes without a cache or padding, correct for any causal model, batched by length."""
    by_length = defaultdict(list)
    for prompt, nodes, places in asked:
        for node, place in zip(nodes.tolist(), places.tolist(), strict=True):
            length = len(prompt.tokens) + prompt.prefixes.length.item(node)
            by_length[length].append((prompt, node, place))
    for length, alike in by_length.items():
        size = max(1, batch_size // length)
        for start in range(0, len(alike), size):
            chosen = alike[start : start + size]
            tokens = np.array([prompt.tokens + prompt.prefixes.tokens(node) for prompt, node, _ in chosen])
            logits, hidden = network.plain(upload(tokens, network.device))
            yield Pass(np.array([place for _, _, place in chosen]), logits[:, 0], hidden[:, 0])


class Tree:
    """Computes each token once, for as long as the pool can hold it.

    A node's missing ancestors, be they prompt tokens or dropped branches, are extra rows in the
    same pass. `worth` overrides the device's thresholds for which shared prefixes become trunks.
    """

    is_flat = True  # Whether a pass is one sequence, whose positions and attention are all ours.

    def __init__(self, network: Network, capacity: int, worth: Worth | None = None) -> None:
        worth = worth or (ON_A_CPU if network.device.type == "cpu" else ON_A_GPU)
        self.most_prompts = capacity  # How many may be open at a time.
        self.pool = Pool(capacity, min(PAGE, worth.slots))
        self.attention = TreeAttention(self.pool, worth, network.device, rounds=network.rounds)
        self.rows_computed = 0
        self.blends = Blends(network.model)
        self._presence = np.ones(capacity, dtype=np.float32)  # By slot.
        self._network = network
        self._kept = 0  # Slots in use after the last eviction.

    def passes(self, asked: Sequence[Asked], upcoming: Iterable[Nodes], batch_size: int) -> Iterator[Pass]:
        pool = self.pool
        slack = max(SLACK // (self.attention.cache.slot_bytes or 1), LEAST_SLACK)
        slack = min(slack, pool.capacity // 8)  # Or dead slots would fill the room for new prompts.
        if pool.used > min(self._kept * 9 // 8 + slack, pool.capacity * 7 // 8):
            pool.keep(chain((each[:2] for each in asked), upcoming), int(KEPT_SHARE * pool.capacity))
            self._kept = pool.used

        waiting = list(reversed(asked))
        ready = []
        while waiting:
            first = waiting.pop()
            placed = pool.place(first.prompt, first.nodes)
            if placed:
                ready.append((placed, first.places))
                continue
            yield from self._run(*_joined(ready), batch_size)
            ready = []
            used = pool.used
            pool.keep((each[:2] for each in [first, *reversed(waiting)]), pool.capacity // 2)
            if pool.used < used:
                waiting.append(first)
            elif half := len(first.nodes) // 2:
                waiting += first.part(slice(half, None)), first.part(slice(half))
            else:  # One node always fits in an empty pool.
                pool.clear()
                waiting.append(first)
        yield from self._run(*_joined(ready), batch_size)

    def _run(self, slots: Ints, places: Ints, batch_size: int) -> Iterator[Pass]:
        """Compute the slots, which follow their ancestors. Mere context has the place NONE."""
        if not len(slots):
            return
        count = -(-len(slots) // min(batch_size, self._network.most_rows))
        device = self._network.device
        for rows, answers in zip(np.array_split(slots, count), np.array_split(places, count), strict=True):
            self.rows_computed += len(rows)
            chosen = answered = np.flatnonzero(answers != NONE)
            if wants_few_shapes(device):
                rows = padded_rows(rows)[: self._network.most_rows]
                chosen = padded_rows(answered)
            inputs = self.pool.token[rows], self._begin(rows), chosen
            tokens, positions, uploaded = (upload(values, device) for values in inputs)
            logits, hidden = self._network.tree(tokens, positions, uploaded, self.attention)
            if len(answered):
                yield Pass(answers[answered], logits[: len(answered)], hidden[: len(answered)])

    def _begin(self, slots: Ints) -> NDArray[np.int64 | np.float32]:
        """Prepare the attention, and give each row's position."""
        positions = self.pool.position[slots]
        if not self.blends.fading:
            self.attention.begin(slots)
            return positions
        self._presence[slots] = list(map(self.blends.presence, self.pool.token[slots].tolist()))
        self.attention.begin(slots, self._presence)
        paths = self.pool.paths(slots)
        earlier = np.arange(paths.shape[1]) < positions[:, None]
        faded: NDArray[np.float32] = self._presence[paths].sum(axis=1, where=earlier)
        return faded


def _joined(ready: Sequence[tuple[Placed, Ints]]) -> tuple[Ints, Ints]:
    """All the slots to compute, and each one's place in the batch or else NONE."""
    slots = np.concatenate([np.empty(0, dtype=np.int64), *(placed.slots for placed, _ in ready)])
    places = np.full(len(slots), NONE)
    start = 0
    for placed, own in ready:
        places[placed.asked + start] = own
        start += len(placed.slots)
    return slots, places
