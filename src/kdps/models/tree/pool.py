"""The slot table of the KV cache: which token sits in which slot, with prefix caching.

The slots form one trie over all prompts and responses, so a prefix is stored once however many
share it. The pool is a cache: whatever it has dropped is computed again when a descendant needs it.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Ints
from kdps.models.interface import Nodes, OpenPrompt
from kdps.models.prefixes import ROOT, Tokens

NONE = -1  # No slot. As an index it reads an array's last entry, which is kept spare for that.
PAGE = 32  # Slots in a page.
RUN = 8  # Neighbouring slots that a path reserves at once,
RUNS_FROM = 32  # once its response has more than this many tokens.


class Placed(NamedTuple):
    """The slots to compute, ancestors first, and the asked nodes' indices among them."""

    slots: Ints
    asked: Ints


class Pool:
    """Slots index `token`, `position`, `parent` and `page_back` (the ancestor a `page` earlier)."""

    def __init__(self, capacity: int, page: int = PAGE) -> None:
        self.capacity = capacity
        self.page = page
        self.token = np.empty(capacity, dtype=np.int64)
        self.position = np.empty(capacity, dtype=np.int64)
        self.parent = np.empty(capacity + 1, dtype=np.int64)
        self.page_back = np.empty(capacity + 1, dtype=np.int64)
        self.parent[NONE] = self.page_back[NONE] = NONE
        self._set_aside = np.full(capacity + 1, NONE, dtype=np.int32)  # For a slot's first child.
        self._unlinked: list[Ints] = []  # Slots that `paths` has yet to give their `page_back`.
        self._touched = 0  # No slot from this one on has been used, so its memory is not yet taken.
        self._freed = np.empty(0, dtype=np.int64)
        self._prompt_slots: dict[tuple[int, int], int] = {}  # By the parent's slot and the token.
        self._node_slots: dict[OpenPrompt, Ints] = {}

    @property
    def used(self) -> int:
        return self._touched - len(self._freed)

    def place(self, prompt: OpenPrompt, nodes: Ints) -> Placed | None:
        """Give a slot to each of the nodes and ancestors that lacks one. None if they don't fit.

        A node that has its slot must still be computed, for its logits.
        """
        prefixes = prompt.prefixes
        held = self._slots_of(prompt)
        unread: Tokens = ()
        if held[ROOT] == NONE:
            last, unread = self._follow(prompt.tokens)
            if not unread:
                held[ROOT] = last
        rows = np.sort(nodes)
        above = prefixes.parent[nodes]
        while len(above := above[held[above] == NONE]) and len(above := np.setdiff1d(above, rows)):
            rows = np.union1d(rows, above)
            above = prefixes.parent[above]
        fresh = rows[held[rows] == NONE]
        if unread:
            fresh = fresh[1:]  # The root's slot is the prompt's last.
        if self.used + len(unread) + len(fresh) > self.capacity:
            return None

        context = rows[:0]
        if unread:
            read = self._read(last, unread, len(prompt.tokens))
            context = read[:-1]
            held[ROOT] = read[-1]
        parents = prefixes.parent[fresh]
        lengths = prefixes.length[fresh]
        is_deep = lengths.min(initial=RUNS_FROM + 1) > RUNS_FROM
        slots = self._take_in_runs(held[parents]) if is_deep else self._take(len(fresh))
        held[fresh] = slots
        self.parent[slots] = held[parents]
        self.token[slots] = prefixes.token[fresh]
        self.position[slots] = lengths + (len(prompt.tokens) - 1)
        self._unlinked.append(slots)
        return Placed(np.concatenate([context, held[rows]]), rows.searchsorted(nodes) + len(context))

    def paths(self, slots: Ints, lengths: Ints | None = None) -> NDArray[np.int32]:
        """Each slot's path: its last `lengths` slots, or else all of it. NONE pads the paths."""
        self._link()
        if lengths is None:
            lengths = self.position[slots] + 1
        longest = int(lengths.max())
        page = self.page
        backwards = np.empty((longest, len(slots)), dtype=np.int64)  # By distance, then row.
        backwards[0] = slots
        for distance in range(1, min(page, longest)):
            backwards[distance] = self.parent.take(backwards[distance - 1])
        for distance in range(page, longest, page):
            later = backwards[distance : distance + page]
            later[:] = self.page_back.take(backwards[distance - page :][: len(later)])
        firsts = (lengths - 1) * len(slots) + np.arange(len(slots))
        places = firsts[:, None] - np.arange(longest) * len(slots)
        paths = backwards.astype(np.int32).take(places)
        paths[places < 0] = NONE
        return paths

    def roots(self) -> Ints:
        """The slots of the open prompts' last tokens, for those that have one."""
        roots = [held[ROOT] for held in self._node_slots.values() if held[ROOT] != NONE]
        return np.array(roots, dtype=np.int64)

    def keep(self, wanted: Iterable[Nodes], limit: int) -> None:
        """Keep the paths of as many of the first nodes as fit in `limit` slots. Evict the rest."""
        ends = np.concatenate([[NONE], *(self._nearest(prompt, nodes) for prompt, nodes in wanted)])
        rank = np.full(self._touched + 1, len(ends))  # Of the first node that needs the slot.
        np.minimum.at(rank, ends, np.arange(len(ends)))
        longest = int(self.position[ends[ends != NONE]].max(initial=0)) + 1
        for ancestor in self._ancestors(longest):
            np.minimum.at(rank, ancestor, rank.copy())
        needed = np.flatnonzero(rank[:-1] < len(ends))
        if len(needed) > limit:
            needed = needed[np.lexsort([self.position[needed], rank[needed]])[:limit]]

        kept = np.zeros(self._touched + 1, dtype=bool)
        kept[needed] = True
        self._freed = np.flatnonzero(~kept[:-1])
        self._set_aside[: self._touched] = NONE
        self._prompt_slots = {key: slot for key, slot in self._prompt_slots.items() if kept[slot]}
        for held in self._node_slots.values():
            held[~kept[held]] = NONE

    def clear(self) -> None:
        self.keep((), 0)

    def release(self, prompt: OpenPrompt) -> None:
        self._node_slots.pop(prompt, None)

    def _slots_of(self, prompt: OpenPrompt) -> Ints:
        """The slot of each of the prompt's nodes."""
        held = self._node_slots.get(prompt, self._freed[:0])
        lacking = len(prompt.prefixes.parent) - len(held)
        if lacking:
            held = self._node_slots[prompt] = np.concatenate([held, np.full(lacking, NONE)])
        return held

    def _follow(self, tokens: Tokens) -> tuple[int, Tokens]:
        """Match the prompt's longest cached prefix. Returns its last slot, and the other tokens."""
        slot = NONE
        for at, token in enumerate(tokens):
            child = self._prompt_slots.get((slot, token))
            if child is None:
                return slot, tokens[at:]
            slot = child
        return slot, ()

    def _read(self, parent: int, tokens: Tokens, length: int) -> Ints:
        """Give slots to the last tokens of a prompt of that length."""
        slots = self._take(len(tokens))
        self.parent[slots] = parents = [parent, *slots[:-1].tolist()]
        self.token[slots] = tokens
        self.position[slots] = np.arange(length - len(tokens), length)
        self._prompt_slots.update(zip(zip(parents, tokens, strict=True), slots.tolist(), strict=True))
        self._unlinked.append(slots)
        return slots

    def _take(self, count: int) -> Ints:
        """Allocate free slots, the lowest first."""
        slots = self._freed[:count]
        self._freed = self._freed[count:]
        untouched = count - len(slots)
        if untouched:
            self._touched += untouched
            slots = np.concatenate([slots, np.arange(self._touched - untouched, self._touched)])
        return slots

    def _take_in_runs(self, parents: Ints) -> Ints:
        """Slots for those slots' children. A path reserves neighbours, which a CPU reads faster."""
        slots = np.full(len(parents), NONE)
        firsts = np.unique(parents, return_index=True)[1]
        slots[firsts] = self._set_aside[parents[firsts]]
        self._set_aside[parents] = NONE
        starting = np.flatnonzero((slots == NONE) & (parents != NONE))
        if self.used + RUN * len(starting) + len(parents) <= self.capacity * 3 // 4:
            runs = self._take(RUN * len(starting)).reshape(-1, RUN)
            slots[starting] = runs[:, 0]
            self._set_aside[runs[:, :-1]] = runs[:, 1:]
            self.parent[runs] = NONE
            self.position[runs] = 0
        slots[slots == NONE] = self._take(int((slots == NONE).sum()))
        return slots

    def _link(self) -> None:
        """Find the new slots' `page_back`, for a whole batch at once."""
        if self._unlinked:
            slots = np.concatenate(self._unlinked)
            ancestors = slots
            for _ in range(self.page):
                ancestors = self.parent.take(ancestors)
            self.page_back[slots] = ancestors
            self._unlinked = []

    def _nearest(self, prompt: OpenPrompt, nodes: Ints) -> Ints:
        """The prompt's last cached slot, and each node's slot or else its parent's."""
        held = self._slots_of(prompt)
        root = held[ROOT] if held[ROOT] != NONE else self._follow(prompt.tokens)[0]
        own_or_parent = np.where(held[nodes] != NONE, held[nodes], held[prompt.prefixes.parent[nodes]])
        return np.append(root, own_or_parent)

    def _ancestors(self, longest: int) -> Iterator[NDArray[np.int32]]:
        """Pointer doubling: every slot's ancestor at distance 1, 2, 4 and so on under `longest`."""
        distance = 1
        ancestor = np.append(self.parent[: self._touched], NONE).astype(np.int32)
        while distance < longest:
            yield ancestor
            distance *= 2
            ancestor = ancestor.take(ancestor)
