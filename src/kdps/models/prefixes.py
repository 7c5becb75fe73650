"""The prefixes of one prompt's responses, as a tree of numbered nodes."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from kdps.arrays import Ints

Tokens: TypeAlias = tuple[int, ...]
Spelled = TypeVar("Spelled", Tokens, str)

ROOT = 0
"""The empty prefix, which counts as its own parent."""


def shared_length(sequences: Sequence[Spelled]) -> int:
    """How many tokens, or characters, all of them begin with."""
    lowest = min(sequences)
    highest = max(sequences)
    return next((at for at, token in enumerate(lowest) if token != highest[at]), len(lowest))


class Prefixes:
    """A trie. A node's number exceeds its parent's, and indexes `parent`, `token` and `length`."""

    def __init__(self) -> None:
        self._count = 1
        self._spelled: dict[tuple[int, int], int] = {}  # The nodes of `path`, by parent and token.
        self._recalled: dict[int, Ints] = {}
        self.parent: Ints = np.zeros(16, dtype=np.int64)
        self.token: Ints = self.parent.copy()
        self.length: Ints = self.parent.copy()

    def grow(self, parents: Ints, tokens: Ints) -> Ints:
        """A new node for each token after its parent."""
        self._count += len(tokens)
        nodes = np.arange(self._count - len(tokens), self._count)
        self._record(nodes, parents, tokens, self.length[parents] + 1)
        return nodes

    def path(self, tokens: Tokens) -> Ints:
        """The root, then the node after each token. Paths that begin alike share those nodes."""
        path = [ROOT]
        for token in tokens:
            path.append(self._spelled.setdefault((path[-1], token), self._count))
            if path[-1] == self._count:
                self._count += 1
        nodes = np.array(path, dtype=np.int64)
        self._record(nodes[1:], nodes[:-1], np.array(tokens, dtype=np.int64), np.arange(1, len(nodes)))
        return nodes

    def tokens(self, node: int) -> Tokens:
        """The prefix that a node stands for."""
        backwards = []
        while node != ROOT:
            backwards.append(self.token.item(node))
            node = self.parent.item(node)
        return tuple(reversed(backwards))

    def recall(self, nodes: Iterable[int]) -> dict[int, Ints]:
        """The nodes' prefixes. That is quick for the children of the last call's nodes."""
        earlier = self._recalled
        self._recalled = {}
        for node in nodes:
            parent = self.parent.item(node)
            before = earlier.get(parent, self._recalled.get(parent)) if node != ROOT else None
            if before is None:
                self._recalled[node] = np.array(self.tokens(node), dtype=np.int64)
            else:
                self._recalled[node] = np.append(before, self.token[node])
        return self._recalled

    def _record(self, nodes: Ints, parents: Ints, tokens: Ints, lengths: Ints) -> None:
        if self._count > len(self.parent):
            room = np.zeros(self._count, dtype=np.int64)
            self.parent, self.token, self.length = (
                np.concatenate([each, room]) for each in (self.parent, self.token, self.length)
            )
        self.parent[nodes] = parents
        self.token[nodes] = tokens
        self.length[nodes] = lengths
