"""A tree for models that can't run it as one flat sequence: those that are recurrent or use ALiBi.

The tree is cut into *chains*, stretches without a branch. A pass is a batch of chains, each of
which starts from a copy of the state after the token before it. So a prompt is read once, and a
node is mostly a chain of one token. Where its parent's state has been dropped, a node is computed
from the nearest one above it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from torch import Tensor

from kdps.arrays import Ints
from kdps.models.devices import upload
from kdps.models.tree.attention import TreeAttention
from kdps.models.tree.keyvalues import as_rows
from kdps.models.tree.network import Network
from kdps.models.tree.passes import Pass, Tree
from kdps.models.tree.pool import NONE
from kdps.models.tree.states import Exchange, PassCache, States

# Of the states, a quarter each is for the chains' starts and ends, and half for the open prompts.
LEAST_STATES = 4
FEW_STEPS = 8  # Passes of one token. More take longer than reading a sequence again.
GATHERED = 16  # The most slots that a layer gathers in one pass, in batch sizes.


@dataclass(frozen=True)
class Forking:
    """How a model continues from a state."""

    own_attention: bool  # Whether its own attention runs, on keys and values gathered for it.
    stepwise: bool  # Whether it takes only one token at a time.


class ForkingTree(Tree):
    """A `Tree` that keeps up to `states` of a model's states."""

    is_flat = False

    def __init__(self, network: Network, capacity: int, forking: Forking, states: int) -> None:
        super().__init__(network, capacity)
        self.states = States(states, capacity)
        self._forking = forking
        self.most_prompts = states // 2

    def _run(self, slots: Ints, places: Ints, batch_size: int) -> Iterator[Pass]:
        self.states.forget(slots)  # A slot may have held another token.
        waiting = defaultdict(list)  # The places that each slot answers.
        for slot, place in zip(slots.tolist(), places.tolist(), strict=True):
            if place != NONE:
                waiting[slot].append(place)
        fresh = set(slots.tolist())
        unanswered = dict(waiting)
        while unanswered:
            chains = self._next_chains(dict(islice(unanswered.items(), self.states.capacity // 4)), fresh)
            chains = [self._runnable(chain, batch_size) for chain in chains]
            self.states.use(self.pool.parent[self.pool.roots()[: self.most_prompts]])
            self.states.use(self.pool.parent[[chain[0] for chain in chains]])
            for batch in self._batches(chains, batch_size):
                rows = enumerate(batch.ravel().tolist())
                answered = [(row, place) for row, slot in rows for place in unanswered.pop(slot, ())]
                chosen, own = np.array(answered, dtype=np.int64).reshape(-1, 2).T.copy()
                logits, hidden = self._pass(batch, chosen)
                if answered:
                    yield Pass(own, logits, hidden)

    def _next_chains(self, asked: Mapping[int, object], fresh: set[int]) -> list[list[int]]:
        """The first chain on each path from a cached state, or the start, to the asked slots.

        A chain also ends where a state will be wanted again: before an asked token, which may have
        siblings, and at a new prompt's first divergence from an earlier one.
        """
        children: dict[int, list[int]] = defaultdict(list)
        chains = []
        seen = set()
        for slot in asked:
            while slot not in seen:
                seen.add(slot)
                parent = self.pool.parent.item(slot)
                if parent == NONE or self.states.holds(parent):
                    chains.append([slot])
                else:
                    children[parent].append(slot)
                    slot = parent
        for chain in chains:
            kind = chain[0] in asked, chain[0] in fresh
            while len(after := children[chain[-1]]) == 1 and (after[0] in asked, after[0] in fresh) == kind:
                chain += after
        return chains

    def _runnable(self, chain: list[int], batch_size: int) -> list[int]:
        """As much of the chain as one pass takes. A stepwise model rereads a long one's path."""
        if not self._forking.stepwise:
            return chain[:batch_size]
        if len(chain) > FEW_STEPS or self.pool.parent[chain[0]] == NONE:
            return list(self.pool.paths(np.array(chain[-1:]))[0].tolist())
        return chain[:1]

    def _batches(self, chains: Sequence[list[int]], batch_size: int) -> Iterator[Ints]:
        """The chains as slots [sequences, length]. Only single tokens after a state are padded."""
        alike = defaultdict(list)
        for chain in chains:
            past = self.pool.position.item(chain[0])
            if not (self._gathers and len(chain) > 1):
                past = min(past, 1)
            alike[len(chain), past].append(chain)
        for same in alike.values():
            slots = np.array(same, dtype=np.int64)
            size = min(batch_size // slots.shape[1], self.states.most_at_once)
            if self._gathers:
                size = min(size, GATHERED * batch_size // (int(self.pool.position[slots].max()) + 1))
            yield from np.array_split(slots, -(-len(slots) // max(size, 1)))

    def _pass(self, slots: Ints, chosen: Ints) -> tuple[Tensor, Tensor]:
        """Run chains and cache their last states. Returns chosen rows' logits and hidden states."""
        pool = self.pool
        device = self._network.device
        positions = pool.position[slots]
        attention: TreeAttention | Tensor | None
        past = int(positions[:, 0].max())
        if self._forking.own_attention:
            attention, exchange = self._gathering(slots)
        else:
            attention = self.attention
            exchange = _unchanged
            attention.begin(slots.ravel())
        cache = PassCache(self._network.config, past, exchange)
        if past:
            self.states.load(pool.parent[slots[:, 0]], cache)
        logits, hidden = self._network.continued(
            upload(pool.token[slots], device),
            upload(positions, device),
            upload(chosen, device),
            cache,
            attention,
        )
        self.states.save(slots[:, -1], cache)
        self.rows_computed += slots.size
        return logits, hidden

    def _gathering(self, slots: Ints) -> tuple[Tensor | None, Exchange]:
        """An attention mask, and an exchange that gives each chain its whole path, left-padded."""
        paths = self.pool.paths(slots[:, -1])
        device = self._network.device
        columns = np.arange(-paths.shape[1], 0) + self.pool.position[slots[:, -1:]] + 1
        gathered = upload(np.take_along_axis(paths, columns.clip(min=0), axis=1).astype(np.int64), device)
        self.attention.cache.begin(slots.ravel())

        def exchange(key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
            keys, values = (
                held.index_select(0, gathered.flatten().to(held.device)).unflatten(0, paths.shape)
                for held in self.attention.cache.write(as_rows(key), as_rows(value), value.dtype)
            )
            return keys.transpose(1, 2).contiguous(), values.transpose(1, 2).contiguous()

        mask = upload((columns >= 0).astype(np.int64), device) if self._gathers else None
        return mask, exchange

    @property
    def _gathers(self) -> bool:
        """Whether keys and values are gathered. A model that wrote none may have no attention."""
        return self._forking.own_attention and bool(self.attention.cache.layers)


def _unchanged(key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    return key, value
