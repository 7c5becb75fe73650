"""The two likeliest next tokens after given nodes, which takes no search."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from kdps.arrays import Ints
from kdps.models.interface import Children, Nodes, OpenPrompt, Query, Top
from kdps.models.prefixes import Tokens
from kdps.search.leaders import Leaders, Response, logprob
from kdps.theory.certificate import Certificate, certify


class Forks:
    """One step that gives `races`: for each node, its two best next tokens as leaders, and their certificate.

    `own` is a next token for each node. `own_logprobs` has their scores, as far as the model listed them.
    """

    def __init__(self, prompt: OpenPrompt, nodes: Ints, own: Tokens = ()) -> None:
        self.prompt, self._own = prompt, own
        self.failed = False
        wanted = Top(tuple(sorted(set(own))))
        self.queries = [Query(prompt, nodes, wanted, np.full(len(nodes), 2), np.full(len(nodes), -np.inf))]
        self.races: list[tuple[Leaders, Certificate]] = []
        self.own_logprobs: dict[int, float] = {}

    def advance(self, answers: Sequence[Children]) -> None:
        (children,), self.queries = answers, []
        self.failed = math.isnan(children.rest.max())
        starts = children.rows.searchsorted(np.arange(len(children.rest) + 1))
        for row, (start, end) in enumerate(pairwise(starts)):
            tokens, scores, leaders = children.tokens[start:end], children.logprobs[start:end], Leaders()
            for at in np.lexsort(np.stack([tokens, -scores]))[:2]:
                if scores[at] > -math.inf:
                    leaders.offer(Response((tokens.item(at),), scores.item(at)))
            certificate = certify(logprob(leaders.best), logprob(leaders.runner_up), children.rest.item(row))
            self.races.append((leaders, certificate))
            if self._own and len(listed := scores[tokens == self._own[row]]):
                self.own_logprobs[row] = float(listed.max())

    def upcoming(self) -> Iterator[Nodes]:
        return ((self.prompt, query.nodes) for query in self.queries)
