"""The log-probabilities of given responses."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from kdps.models.interface import Children, Given, Nodes, OpenPrompt, Query, Sampler
from kdps.models.prefixes import Tokens


class Scoring:
    """Teacher forcing in one step that expands each prefix once: raw, or under a `sampler`."""

    def __init__(
        self, prompt: OpenPrompt, responses: Collection[Tokens], sampler: Sampler | None = None
    ) -> None:
        self.prompt = prompt
        self.failed = False
        following: dict[Tokens, set[int]] = defaultdict(set)
        nodes: dict[Tokens, int] = {}
        for tokens in responses:
            path = prompt.prefixes.path(tokens[:-1]).tolist()
            for at, (node, token) in enumerate(zip(path, tokens, strict=False)):
                following[tokens[:at]].add(token)
                nodes[tokens[:at]] = node
        self._prefixes = list(following)
        self.nodes = len(following)
        self.logprobs: dict[Tokens, float] = {(): 0.0}  # Of the responses and all their prefixes.
        self.queries: list[Query] = []
        if following:
            counts = np.array([len(tokens) for tokens in following.values()])
            given = np.array([token for tokens in following.values() for token in sorted(tokens)])
            floors = np.full(len(nodes), -np.inf)
            wanted = Given(raw=sampler is None)
            under = None if sampler == Sampler() else sampler
            self.queries = [Query(prompt, np.array([*nodes.values()]), wanted, counts, floors, given, under)]

    def advance(self, answers: Sequence[Children]) -> None:
        for children in answers:
            self.failed = math.isnan(children.rest.max())
            columns = children.rows.tolist(), children.tokens.tolist(), children.logprobs.tolist()
            for row, token, logprob in zip(*columns, strict=True):
                prefix = self._prefixes[row]
                self.logprobs[*prefix, token] = self.logprobs[prefix] + logprob
        self.queries = []

    def upcoming(self) -> Iterator[Nodes]:
        return ((self.prompt, query.nodes) for query in self.queries)
