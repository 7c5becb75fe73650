"""The two likeliest next tokens after given nodes, which takes no search."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from kdps.arrays import Ints
from kdps.models.interface import Children, Nodes, OpenPrompt, Query, Top
from kdps.search.leaders import Leaders, Response, logprob
from kdps.theory.certificate import Certificate, certify


class Forks:
    """One step that gives `races`: for each node, its two best next tokens as leaders, and their certificate."""

    def __init__(self, prompt: OpenPrompt, nodes: Ints) -> None:
        self.prompt = prompt
        self.failed = False
        self.queries = [Query(prompt, nodes, Top(), np.full(len(nodes), 2), np.full(len(nodes), -np.inf))]
        self.races: list[tuple[Leaders, Certificate]] = []

    def advance(self, answers: Sequence[Children]) -> None:
        (children,), self.queries = answers, []
        self.failed = math.isnan(children.rest.max())
        leaders = [Leaders() for _ in children.rest]
        columns = children.rows.tolist(), children.tokens.tolist(), children.logprobs.tolist()
        for row, token, score in zip(*columns, strict=True):
            if score > -math.inf:
                leaders[row].offer(Response((token,), score))
        for each, rest in zip(leaders, children.rest.tolist(), strict=True):
            self.races.append((each, certify(logprob(each.best), logprob(each.runner_up), rest)))

    def upcoming(self) -> Iterator[Nodes]:
        return ((self.prompt, query.nodes) for query in self.queries)
