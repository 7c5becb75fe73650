"""The log-probabilities of given responses."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from kdps.models.interface import Children, Given, Node, OpenPrompt, Query, Sampler, Tokens


class Scoring:
    """One step that expands each of their prefixes once. With a `sampler`, the chances of drawing them."""

    def __init__(
        self, prompt: OpenPrompt, responses: Collection[Tokens], sampler: Sampler | None = None
    ) -> None:
        self.prompt = prompt
        self.failed = False
        following: dict[Tokens, set[int]] = defaultdict(set)
        for tokens in responses:
            for at, token in enumerate(tokens):
                following[tokens[:at]].add(token)
        self.queries = [
            Query(prompt, prefix, Given(np.array(sorted(tokens)), sampler))
            for prefix, tokens in following.items()
        ]
        self.nodes = len(self.queries)
        self.logprobs: dict[Tokens, float] = {(): 0.0}  # Of the responses and all their prefixes.

    def advance(self, answers: Sequence[Children]) -> None:
        for query, children in zip(self.queries, answers, strict=True):
            self.failed |= math.isnan(children.rest)
            for token, logprob in zip(children.tokens.tolist(), children.logprobs.tolist(), strict=True):
                self.logprobs[*query.prefix, token] = self.logprobs[query.prefix] + logprob
        self.queries = []

    def upcoming(self) -> Iterator[Node]:
        yield self.prompt, ()
