"""Assigns a prompt's draws to branches, and gives their random numbers from a counter-based RNG."""

import hashlib
from collections.abc import Sequence

import numpy as np

from kdps.arrays import Ints, spans
from kdps.models.interface import Children
from kdps.models.prefixes import Tokens


def seed_for(seed: int, prompt: Tokens) -> int:
    """The seed of one prompt's draws, which no other prompt shares."""
    return int.from_bytes(hashlib.sha256(repr((seed, prompt)).encode()).digest())


def random_numbers(seed: int, place: Sequence[int], count: int) -> Ints:
    """The first `count` numbers, each under 2³², of the Philox stream keyed by `seed` and `place`.

    All randomness comes from here. There is no state, so no draw depends on the batch or on another
    draw.
    """
    return (np.random.Philox([seed, *place]).random_raw(count) >> 32).astype(np.int64)


class Deck:
    """A permutation of the draws, `order`, in which each branch's are adjacent and ascending.

    A branch is identified by where its draws start, and `counts` has their number at that index.
    The root starts at 0.
    """

    def __init__(self, k: int, seed: int, prompt: Tokens) -> None:
        self._seed = seed_for(seed, prompt)
        self._uniforms = np.empty((2, k), dtype=np.uint32)  # By depth, then draw.
        self._depth = 0  # The rows that are filled in.
        self.order = np.arange(k)
        self.counts = np.full(k, k)

    def uniforms(self, starts: Ints, depths: Ints) -> tuple[Ints, Ints]:
        """How many draws each branch holds, and the random numbers for their next tokens."""
        while self._depth <= depths.max():
            if self._depth == len(self._uniforms):
                self._uniforms = np.vstack([self._uniforms, np.empty_like(self._uniforms)])
            self._uniforms[self._depth] = random_numbers(self._seed, [self._depth], len(self.order))
            self._depth += 1
        counts = self.counts[starts]
        draws = self.order[spans(starts, counts)]
        return counts, self._uniforms[depths.repeat(counts), draws].astype(np.int64)

    def deal(self, starts: Ints, children: Children) -> tuple[Ints, Ints]:
        """Partition the branches' draws among the children that they drew.

        Returns one entry of `children` for each distinct child, and where its draws start.
        """
        places = spans(starts, self.counts[starts])
        keys = children.rows << 32 | children.tokens
        by_child = keys.argsort(kind="stable")
        keys = keys[by_child]
        self.order[places] = self.order[places[by_child]]
        is_edge = np.ones(len(keys) + 1, dtype=bool)
        is_edge[1:-1] = keys[1:] != keys[:-1]
        (edges,) = is_edge.nonzero()
        firsts = places[edges[:-1]]
        self.counts[firsts] = edges[1:] - edges[:-1]
        return by_child[edges[:-1]], firsts
