"""Two ways to get the logits of nodes: as a tree over the pool, or plainly, each from its first token."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from kdps.models.devices import upload
from kdps.models.interface import Node
from kdps.models.tree.attention import TreeAttention
from kdps.models.tree.blends import Blends
from kdps.models.tree.network import Network, PlainNetwork
from kdps.models.tree.pool import Pool

SLACK = 2048  # Slots that may fill with dead branches before the first sweep.


class Pass(NamedTuple):
    """The nodes that a forward pass answers, each with a row of logits that the next pass overwrites."""

    nodes: list[int]
    logits: Tensor
    hidden: Tensor


class _Row(NamedTuple):
    token: int
    path: NDArray[np.int32]
    node: int | None  # None for a token that is only context.


def plain_passes(network: PlainNetwork, nodes: Sequence[Node], batch_size: int) -> Iterator[Pass]:
    """Passes without a cache or padding, which are right for any causal model. Equal lengths go together."""
    by_length = defaultdict(list)
    for at, (prompt, prefix) in enumerate(nodes):
        by_length[len(prompt.tokens) + len(prefix)].append(at)
    for length, alike in by_length.items():
        size = max(1, batch_size // length)
        for start in range(0, len(alike), size):
            chosen = alike[start : start + size]
            tokens = np.array([nodes[at][0].tokens + nodes[at][1] for at in chosen])
            logits, hidden = network.plain(upload(tokens, network.device))
            yield Pass(chosen, logits[:, 0], hidden[:, 0])


class Tree:
    """Computes each token once, for as long as the pool can hold it.

    A node's missing ancestors, be they prompt tokens or dropped branches, are extra rows in the same pass.
    """

    def __init__(self, network: Network, capacity: int) -> None:
        self.pool = Pool(capacity)
        self.attention = TreeAttention(capacity)
        self.rows_computed = 0
        self.blends = Blends(network.model)
        self._presence = np.ones(capacity, dtype=np.float32)  # By slot.
        self._network = network
        self._sweep_at = SLACK

    def passes(self, nodes: Sequence[Node], upcoming: Iterable[Node], batch_size: int) -> Iterator[Pass]:
        pool = self.pool
        if pool.used > min(self._sweep_at, pool.capacity * 7 // 8):
            pool.keep(chain(nodes, upcoming), pool.capacity * 3 // 4)
            self._sweep_at = pool.used * 5 // 4 + SLACK

        rows: list[_Row] = []
        for at, (prompt, prefix) in enumerate(nodes):
            tokens = prompt.tokens + prefix
            path = pool.find(prompt, prefix)
            if len(tokens) - len(path) > pool.capacity - pool.used:
                yield from self._run(rows, batch_size)
                rows = []
                pool.keep(nodes[at:], pool.capacity - (len(tokens) - len(path)))
                path = pool.find(prompt, prefix)
            first = min(len(path), len(tokens) - 1)  # A node that is held must still run, for its logits.
            for token in tokens[len(path) :]:
                pool.extend(path, token)
            slots = np.array(path, dtype=np.int32)
            rows += (_Row(tokens[end], slots[: end + 1], None) for end in range(first, len(tokens) - 1))
            rows.append(_Row(tokens[-1], slots, at))
        yield from self._run(rows, batch_size)

    def _run(self, rows: Sequence[_Row], batch_size: int) -> Iterator[Pass]:
        count, device = -(-len(rows) // batch_size), self._network.device
        for part in range(count):
            batch = rows[len(rows) * part // count : len(rows) * (part + 1) // count]
            answered = {at: row.node for at, row in enumerate(batch) if row.node is not None}
            inputs = [row.token for row in batch], list(answered)
            tokens, places = (upload(np.array(values, dtype=np.int64), device) for values in inputs)
            positions = upload(self._begin(batch), device)
            logits, hidden = self._network.tree(tokens, positions, places, self.attention)
            self.rows_computed += len(batch)
            if answered:
                yield Pass(list(answered.values()), logits, hidden)

    def _begin(self, rows: Sequence[_Row]) -> NDArray[np.int64 | np.float32]:
        """Prepare the attention, and give each row's position."""
        paths = [row.path for row in rows]
        if not self.blends.fading:
            self.attention.begin(paths)
            return np.array([len(path) - 1 for path in paths], dtype=np.int64)
        self._presence[[path[-1] for path in paths]] = [self.blends.presence(row.token) for row in rows]
        self.attention.begin(paths, self._presence)
        return np.array([self._presence[path[:-1]].sum() for path in paths], dtype=np.float32)
