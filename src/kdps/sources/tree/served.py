"""Draws through a server that takes tokens. It writes a whole reply for each request."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count

import numpy as np

from kdps.grading.interface import Rule
from kdps.models.interface import Draws, Onward, Query, Sampler
from kdps.models.prefixes import Tokens
from kdps.search.dealing import random_numbers
from kdps.search.tasks import Stages, Step
from kdps.sources.tree.drawing import ONWARD, Drawing, Start, by_start
from kdps.store.replies import Reply


class ServedDrawing(Drawing):
    """Its draws have no probabilities, which a server doesn't tell, and no budget interrupts them."""

    def finish(self, starts: Mapping[int, Start], budget: int, usual_length: int) -> Stages[dict[int, Reply]]:
        """A draw that must avoid some first tokens takes two requests, since a server bars them everywhere."""
        to_the_end = replace(self._reader, rule=Rule(str), wanted_stems=None)
        under_way = dict(starts)
        costs = dict.fromkeys(starts, 0)
        replies: dict[int, Reply] = {}
        for attempt in count():
            groups = by_start(under_way)
            if not groups:
                break
            steps = [self._request(start, draws, attempt) for start, draws in groups.items()]
            yield steps
            for (start, draws), step in zip(groups.items(), steps, strict=True):
                for number, tokens in zip(draws, _continuations(step, len(draws)), strict=True):
                    costs[number] += len(tokens)
                    if tokens[0] in start.barred:
                        continue
                    written = start.prefix + tokens
                    under_way[number] = Start(written, None)
                    reply = to_the_end.whole(written) or self._reader.whole(written)
                    if reply:
                        replies[number] = reply._replace(nodes=costs[number])
                        del under_way[number]
        return replies

    def _request(self, start: Start, draws: list[int], attempt: int) -> Step:
        reader = self._reader
        uniforms = random_numbers(self._seed, [ONWARD, attempt, len(start.prefix)], max(draws) + 1)[draws]
        length = 1 if start.barred else reader.max_length - len(start.prefix)
        onward = Onward(
            length, tuple(sorted(reader.stop_tokens)), tuple(reader.stops), tuple(sorted(start.barred))
        )
        node = self._prompt.prefixes.path(start.prefix)[-1:]
        wanted = Draws(self._sampler or Sampler(), onward)
        return Step(Query(self._prompt, node, wanted, np.array([len(draws)]), np.array([-np.inf]), uniforms))


def _continuations(step: Step, draws: int) -> Iterator[Tokens]:
    ends = step.children.rows.searchsorted(np.arange(1, draws))
    return (tuple(each.tolist()) for each in np.split(step.children.tokens, ends))
