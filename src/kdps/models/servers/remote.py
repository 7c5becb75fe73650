"""A server behind the search's interface."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, islice
from typing import NamedTuple, TypeVar, cast

import numpy as np

from kdps.arrays import Ints, owners
from kdps.models.interface import (
    Children,
    Draws,
    Given,
    Nodes,
    Onward,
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
from kdps.models.servers.traffic import Traffic

R = TypeVar("R")

GIVEN_TABLE = 256  # Where a server can't score given tokens, they are first looked up in a table this long.
SHARED_GIVEN = 32  # Nodes share a request until it names this many tokens, each of which comes back for all.
FEW_DRAWS = 16
ROUNDS = 4  # Of requests in a batch, so that few are made while the last ones finish.


class _Node(NamedTuple):
    """One node of a query, with all the tokens that lead to it. `size` is its entry in the query's `counts`."""

    tokens: Tokens
    wanted: Wanted
    size: int
    floor: float
    numbers: Ints


class RemoteModel:
    """The `Model` for a server, with up to `width` sequences under way. Nodes share requests, except for draws."""

    lookahead = 0
    live_tokens = math.inf

    def __init__(self, server: Server, connection: Connection, width: int) -> None:
        self._server = server
        self._traffic = Traffic(connection, width)
        self.batch_size = max(ROUNDS * width, 64)
        self._open = 0

    def has_room(self, tokens: int) -> bool:
        """Only while few prompts are open: more would push each other out of llama.cpp's slots."""
        return self._open < self._traffic.width

    def open(self, tokens: Tokens) -> OpenPrompt:
        self._open += 1
        return OpenPrompt(tokens)

    def release(self, prompt: OpenPrompt) -> None:
        self._open -= 1

    def expand(self, queries: Sequence[Query], upcoming: Iterable[Nodes]) -> Pending:
        nodes = [node for query in queries if not _goes_onward(query) for node in _nodes_of(query)]
        starts = [node for query in queries if _goes_onward(query) for node in _nodes_of(query)]
        found = iter(self._traffic.patiently(lambda: self._children(nodes)))
        drawn = iter(self._traffic.patiently(lambda: self._continuations(starts)) if starts else ())
        answers = [
            next(drawn) if _goes_onward(query) else _joined(list(islice(found, len(query.nodes))))
            for query in queries
        ]
        return lambda: answers

    def afresh(self, inputs: Sequence[Tokens], count: int) -> list[Table]:
        """Each input's table, computed side by side and without the server's cache."""
        request = partial(self._server.tables, count=count, cached=False)
        return self._traffic.patiently(
            lambda: [*chain(*self._traffic.each(request, [[each] for each in inputs]))]
        )

    def _children(self, nodes: Sequence[_Node]) -> list[tuple[list[int], Table, float]]:
        """Each node's children, their scores, and a bound on the rest."""
        tables = self._tables(nodes)
        known = [dict(table) for table in tables]
        chosen = self._choose(nodes, known)
        self._score(
            nodes, [set(tokens) - scores.keys() for tokens, scores in zip(chosen, known, strict=True)], known
        )
        return list(zip(chosen, known, map(self._rest, chosen, tables, known), strict=True))

    def _tables(self, nodes: Sequence[_Node]) -> list[Table]:
        """Each node's table, or an empty one if it needs none. Those of about one length share requests."""
        sizes = [
            0 if isinstance(node.wanted, Given) and self._server.given else _table_size(node)
            for node in nodes
        ]
        alike = defaultdict(list)
        for at, size in enumerate(sizes):
            if size:
                alike[size.bit_length() // 2].append(at)
        most = min(self._server.inputs, self._traffic.width)
        jobs = [same[start : start + most] for same in alike.values() for start in range(0, len(same), most)]

        def request(job: list[int]) -> list[Table]:
            return self._server.tables([nodes[at].tokens for at in job], max(sizes[at] for at in job))

        tables: list[Table] = [{} for _ in nodes]
        for at, table in zip(chain(*jobs), chain(*self._traffic.each(request, jobs, most)), strict=True):
            # Cut to its own length, so that no result depends on the other nodes in the batch.
            tables[at] = table if len(table) <= sizes[at] else dict(islice(table.items(), sizes[at]))
        return tables

    def _choose(self, nodes: Sequence[_Node], known: list[Table]) -> list[list[int]]:
        """Each node's children. Log-probabilities that come with the draws are added to `known`."""
        chosen: list[list[int]] = [[] for _ in nodes]
        drawing: list[tuple[int, Sampler]] = []
        for at, (node, table) in enumerate(zip(nodes, known, strict=True)):
            match node.wanted:
                case Top():
                    chosen[at] = list(table)
                case Given():
                    chosen[at] = node.numbers.tolist()
                case Draws(sampler) if max(table.values()) >= node.floor:
                    drawing.append((at, sampler))
                case Draws():
                    chosen[at] = [next(iter(table))] * node.size

        def request(at: int, sampler: Sampler, part: range) -> list[tuple[int, float | None]]:
            return self._server.draw(nodes[at].tokens, sampler, nodes[at].numbers, part)

        for at, drawn in self._draws(nodes, drawing, request):
            chosen[at] += [token for token, _ in drawn]
            known[at] = {token: score for token, score in drawn if score is not None} | known[at]
        return chosen

    def _continuations(self, nodes: Sequence[_Node]) -> list[Children]:
        wanted = [cast(Draws, node.wanted) for node in nodes]

        def request(at: int, sampler: Sampler, part: range) -> list[Tokens]:
            onward = cast(Onward, wanted[at].onward)
            return self._server.draw_onward(nodes[at].tokens, sampler, onward, nodes[at].numbers, part)

        found: list[list[Tokens]] = [[] for _ in nodes]
        for at, drawn in self._draws(nodes, list(enumerate(each.sampler for each in wanted)), request):
            found[at] += drawn
        return [
            _joined(
                [(list(tokens), dict.fromkeys(tokens, 0.0), 0.0 if tokens else math.nan) for tokens in own]
            )
            for own in found
        ]

    def _draws(
        self,
        nodes: Sequence[_Node],
        drawing: Sequence[tuple[int, Sampler]],
        request: Callable[[int, Sampler, range], R],
    ) -> Iterator[tuple[int, R]]:
        """Each node's draws, in parts. Inputs in one request would share its seed, so every node has its own."""
        for are_few in False, True:  # Many small requests can be under way at a time.
            most = min(self._server.draws, self._traffic.width, FEW_DRAWS if are_few else self._server.draws)
            jobs = [
                (at, sampler, range(nodes[at].size)[start : start + most])
                for at, sampler in drawing
                if (nodes[at].size <= FEW_DRAWS) == are_few
                for start in range(0, nodes[at].size, most)
            ]
            found = self._traffic.each(lambda job: request(*job), jobs, most)
            yield from zip((at for at, _, _ in jobs), found, strict=True)

    def _score(self, nodes: Sequence[_Node], missing: Sequence[set[int]], known: list[Table]) -> None:
        """Add the log-probabilities of each node's missing tokens to `known`."""
        given = self._server.given
        most = min(self._server.inputs, self._traffic.width) if given else 1
        step = given or 1
        jobs: list[tuple[list[int], set[int]]] = []
        for at, tokens in enumerate(map(sorted, missing)):
            for part in (set(tokens[start : start + step]) for start in range(0, len(tokens), step)):
                if (
                    jobs
                    and len(jobs[-1][0]) < most
                    and len(jobs[-1][1] | part) <= max(SHARED_GIVEN, len(part))
                ):
                    jobs[-1][0].append(at)
                    jobs[-1][1].update(part)
                else:
                    jobs.append(([at], part))

        def request(job: tuple[list[int], set[int]]) -> list[Table]:
            return self._server.scores([nodes[at].tokens for at in job[0]], sorted(job[1]))

        size = max((len(places) for places, _ in jobs), default=1)
        for (places, part), tables in zip(jobs, self._traffic.each(request, jobs, size), strict=True):
            for at, table in zip(places, tables, strict=True):
                known[at] |= {token: table[token] for token in missing[at] & part}

    def _rest(self, tokens: list[int], table: Table, known: Table) -> float:
        """A bound on all but these tokens: none outside the table is likelier than its last entry."""
        if any(map(math.isnan, known.values())):
            return math.nan
        if not table:
            return 0.0
        taken = set(tokens)
        beyond = -math.inf if len(table) >= self._server.vocabulary else min(table.values())
        return max([beyond, *(score for token, score in table.items() if token not in taken)])


def _goes_onward(query: Query) -> bool:
    return isinstance(query.wanted, Draws) and query.wanted.onward is not None


def _nodes_of(query: Query) -> Iterator[_Node]:
    prompt = query.prompt
    counts = query.counts.tolist()
    for node, count, floor, end in zip(
        query.nodes.tolist(), counts, query.floors.tolist(), accumulate(counts), strict=True
    ):
        own = query.numbers[end - count : end]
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
