"""A server behind the search's interface."""

import math
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.pool import ThreadPool
from typing import TypeVar

import numpy as np

from kdps.models.interface import Children, Draws, Given, Node, OpenPrompt, Query, Tokens, Top
from kdps.models.servers.connection import Connection
from kdps.models.servers.interface import Server, Table

A = TypeVar("A")
R = TypeVar("R")

GIVEN_TABLE = 256  # Given tokens are looked up in a table this long before each gets a request of its own.
ROUNDS = 4  # Of requests in a batch, so that few are made while the last ones finish.


class RemoteModel:
    """The `Model` for a server. A node costs a request for its table; draws and unlisted scores cost more."""

    def __init__(self, server: Server, connection: Connection, requests: int) -> None:
        self._server, self._connection, self._requests = server, connection, requests
        self.batch_size = max(ROUNDS * requests, 64)

    def has_room(self, tokens: int) -> bool:
        return True

    def open(self, tokens: Tokens) -> OpenPrompt:
        return OpenPrompt(tokens)

    def release(self, prompt: OpenPrompt) -> None:
        """Do nothing: the server keeps its own cache."""

    def expand(self, queries: Sequence[Query], upcoming: Iterable[Node]) -> list[Children]:
        with self._connection.reading():
            inputs = [query.prompt.tokens + query.prefix for query in queries]
            sizes = map(_table_size, queries)
            tables = self.each(lambda job: self._server.table(*job), list(zip(inputs, sizes, strict=True)))
            known = [dict(table) for table in tables]
            chosen = self._choose(queries, inputs, known)
            missing = [
                (at, t) for at, tokens in enumerate(chosen) for t in sorted(set(tokens) - set(known[at]))
            ]
            scores = self.each(lambda job: self._server.score(inputs[job[0]], job[1]), missing)
            for (at, token), score in zip(missing, scores, strict=True):
                known[at][token] = score
            return list(map(self._children, chosen, tables, known))

    def each(self, request: Callable[[A], R], jobs: Sequence[A]) -> list[R]:
        """Make a request for each job, side by side. The first failure, or Ctrl-C, abandons the others."""
        if not jobs:
            return []
        with ThreadPool(min(self._requests, len(jobs))) as pool:
            return list(pool.imap(request, jobs))

    def _choose(self, queries: Sequence[Query], inputs: list[Tokens], known: list[Table]) -> list[list[int]]:
        """Each query's children. Log-probabilities that come with the draws are added to `known`."""
        chosen: list[list[int]] = [[] for _ in queries]
        jobs: list[tuple[int, Draws, int]] = []
        for at, (query, table) in enumerate(zip(queries, known, strict=True)):
            match query.wanted:
                case Top():
                    chosen[at] = list(table)
                case Given(tokens):
                    chosen[at] = tokens.tolist()
                case Draws(_, uniforms, floor) as wanted if max(table.values()) >= floor:
                    jobs += [(at, wanted, start) for start in range(0, len(uniforms), self._server.draws)]
                case Draws(_, uniforms):
                    chosen[at] = [next(iter(table))] * len(uniforms)

        def draw(job: tuple[int, Draws, int]) -> list[tuple[int, float | None]]:
            at, wanted, start = job
            return self._server.draw(inputs[at], wanted.sampler, wanted.uniforms, start)

        for (at, _, _), drawn in zip(jobs, self.each(draw, jobs), strict=True):
            chosen[at] += [token for token, _ in drawn]
            known[at] = {token: score for token, score in drawn if score is not None} | known[at]
        return chosen

    def _children(self, tokens: list[int], table: Table, known: Table) -> Children:
        """The tokens' scores, with a bound on the rest: none outside the table is likelier than its last entry."""
        taken = set(tokens)
        beyond = -math.inf if len(table) >= self._server.vocabulary else min(table.values())
        rest = max([beyond, *(score for token, score in table.items() if token not in taken)])
        if any(map(math.isnan, known.values())):
            rest = math.nan
        logprobs = np.array([known[token] for token in tokens], dtype=np.float32)
        return Children(np.array(tokens, dtype=np.int64), logprobs, float(np.float32(rest)))


def _table_size(query: Query) -> int:
    """A length of table that shows the best token that is not a child."""
    match query.wanted:
        case Top(count):
            return count + 1
        case Draws(_, uniforms):
            return len(uniforms) + 1
        case Given():
            return GIVEN_TABLE
