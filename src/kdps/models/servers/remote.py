"""A server behind the search's interface."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from multiprocessing.pool import ThreadPool
from typing import NamedTuple, TypeVar

import numpy as np

from kdps.arrays import Ints, owners
from kdps.models.interface import (
    Children,
    Draws,
    Given,
    Nodes,
    OpenPrompt,
    Pending,
    Query,
    Sampler,
    Top,
    Wanted,
)
from kdps.models.prefixes import Tokens
from kdps.models.servers.connection import Connection
from kdps.models.servers.interface import Server, Table

A = TypeVar("A")
R = TypeVar("R")

GIVEN_TABLE = 256  # Given tokens are looked up in a table this long before each gets a request of its own.
ROUNDS = 4  # Of requests in a batch, so that few are made while the last ones finish.


class _Node(NamedTuple):
    """One node of a query, with all the tokens that lead to it. `size` is its entry in the query's `counts`."""

    tokens: Tokens
    wanted: Wanted
    size: int
    floor: float
    numbers: Ints


class RemoteModel:
    """The `Model` for a server. A node costs a request for its table; draws and unlisted scores cost more."""

    lookahead = 0

    def __init__(self, server: Server, connection: Connection, requests: int) -> None:
        self._server, self._connection, self._requests = server, connection, requests
        self.batch_size = max(ROUNDS * requests, 64)
        self._open = 0

    def has_room(self, tokens: int) -> bool:
        """Only while few prompts are open: more would push each other out of llama.cpp's slots."""
        return self._open < self._requests

    def open(self, tokens: Tokens) -> OpenPrompt:
        self._open += 1
        return OpenPrompt(tokens)

    def release(self, prompt: OpenPrompt) -> None:
        self._open -= 1

    def expand(self, queries: Sequence[Query], upcoming: Iterable[Nodes]) -> Pending:
        nodes = [node for query in queries for node in _nodes_of(query)]
        with self._connection.reading():
            tables = self.each(lambda node: self._server.table(node.tokens, _table_size(node)), nodes)
            known = [dict(table) for table in tables]
            chosen = self._choose(nodes, known)
            missing = [
                (at, t) for at, tokens in enumerate(chosen) for t in sorted(set(tokens) - set(known[at]))
            ]
            scores = self.each(lambda job: self._server.score(nodes[job[0]].tokens, job[1]), missing)
            for (at, token), score in zip(missing, scores, strict=True):
                known[at][token] = score
            found = zip(chosen, known, list(map(self._rest, chosen, tables, known)), strict=True)
        answers = [_joined(list(islice(found, len(query.nodes)))) for query in queries]
        return lambda: answers

    def each(self, request: Callable[[A], R], jobs: Sequence[A]) -> list[R]:
        """Make a request for each job, side by side. The first failure, or Ctrl-C, abandons the others."""
        if not jobs:
            return []
        with ThreadPool(min(self._requests, len(jobs))) as pool:
            return list(pool.imap(request, jobs))

    def _choose(self, nodes: Sequence[_Node], known: list[Table]) -> list[list[int]]:
        """Each node's children. Log-probabilities that come with the draws are added to `known`."""
        chosen: list[list[int]] = [[] for _ in nodes]
        jobs: list[tuple[int, Sampler, int]] = []
        for at, (node, table) in enumerate(zip(nodes, known, strict=True)):
            match node.wanted:
                case Top():
                    chosen[at] = list(table)
                case Given():
                    chosen[at] = node.numbers.tolist()
                case Draws(sampler) if max(table.values()) >= node.floor:
                    jobs += [(at, sampler, start) for start in range(0, node.size, self._server.draws)]
                case Draws():
                    chosen[at] = [next(iter(table))] * node.size

        def draw(job: tuple[int, Sampler, int]) -> list[tuple[int, float | None]]:
            at, sampler, start = job
            return self._server.draw(nodes[at].tokens, sampler, nodes[at].numbers, start)

        for (at, _, _), drawn in zip(jobs, self.each(draw, jobs), strict=True):
            chosen[at] += [token for token, _ in drawn]
            known[at] = {token: score for token, score in drawn if score is not None} | known[at]
        return chosen

    def _rest(self, tokens: list[int], table: Table, known: Table) -> float:
        """A bound on all but these tokens: none outside the table is likelier than its last entry."""
        if any(map(math.isnan, known.values())):
            return math.nan
        taken = set(tokens)
        beyond = -math.inf if len(table) >= self._server.vocabulary else min(table.values())
        return max([beyond, *(score for token, score in table.items() if token not in taken)])


def _nodes_of(query: Query) -> Iterator[_Node]:
    prompt, numbers = query.prompt, np.split(query.numbers, query.counts.cumsum()[:-1])
    for node, count, floor, own in zip(
        query.nodes.tolist(), query.counts.tolist(), query.floors.tolist(), numbers, strict=True
    ):
        yield _Node(prompt.tokens + prompt.prefixes.tokens(node), query.wanted, count, floor, own)


def _table_size(node: _Node) -> int:
    """A length of table that shows the best token that is not a child."""
    if isinstance(node.wanted, Top):  # At most e^d tokens are within d nats of certainty.
        return int(min(node.size, math.exp(min(-node.floor, 30)) + 2)) + 1
    return GIVEN_TABLE if isinstance(node.wanted, Given) else node.size + 1


def _joined(nodes: Sequence[tuple[list[int], Table, float]]) -> Children:
    """The answer to a query, from each of its nodes' children, their scores and the bound on the rest."""
    return Children(
        owners(np.array([len(tokens) for tokens, _, _ in nodes])),
        np.array([token for tokens, _, _ in nodes for token in tokens], dtype=np.int64),
        np.array([scores[token] for tokens, scores, _ in nodes for token in tokens], dtype=np.float32),
        np.array([rest for _, _, rest in nodes], dtype=np.float32),
    )
