"""Draws through a server that takes tokens. It writes a whole reply for each request."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import TypeAlias

import numpy as np

from kdps.arrays import Ints
from kdps.models.interface import Draws, Onward, Query, Sampler
from kdps.models.prefixes import Tokens
from kdps.questions.answers.search.drawing import ONWARD, Branch, Draw, Drawing
from kdps.search.dealing import random_numbers
from kdps.search.tasks import Stages, Step

_Start: TypeAlias = tuple[Tokens, frozenset[int]]
"""A prefix, and the tokens that may not follow it."""


class ServedDrawing(Drawing):
    """Its draws have no probabilities, which a server doesn't tell."""

    def _finish(self, numbers: range) -> Stages[None]:
        """A draw that must avoid some first tokens takes two requests, since a server bars them everywhere."""
        under_way = {(group.prefix, group.listed): group.draws for group in self._started(numbers)}
        lengths = dict.fromkeys(numbers, 0)
        finished: dict[int, Draw] = {}
        for attempt in count():
            if not under_way:
                break
            uniforms = random_numbers(self._seed, [ONWARD, attempt], numbers.stop)
            steps = [self._step(start, uniforms[draws]) for start, draws in under_way.items()]
            yield steps
            going_on: dict[_Start, list[int]] = defaultdict(list)
            for ((prefix, barred), draws), step in zip(under_way.items(), steps, strict=True):
                for number, tokens in zip(draws, _continuations(step, len(draws)), strict=True):
                    lengths[number] += len(tokens)
                    whole = None if tokens[0] in barred else self._reader.whole(prefix + tokens)
                    if whole:
                        finished[number] = [Branch(*whole, mass=0.0, length=lengths[number], weight=1.0)]
                    else:
                        start = (prefix, barred) if tokens[0] in barred else (prefix + tokens, frozenset())
                        going_on[start].append(number)
            under_way = going_on
        self.nodes += sum(lengths.values())
        self.draws += map(finished.__getitem__, numbers)

    def _step(self, start: _Start, uniforms: Ints) -> Step:
        (prefix, barred), reader = start, self._reader
        length = 1 if barred else reader.max_length - len(prefix)
        onward = Onward(length, tuple(sorted(reader.stop_tokens)), tuple(reader.stops), tuple(sorted(barred)))
        node, no_floor = self._prompt.prefixes.path(prefix)[-1:], np.array([-np.inf])
        wanted = Draws(self._sampler or Sampler(), onward)
        return Step(Query(self._prompt, node, wanted, np.array([len(uniforms)]), no_floor, uniforms))


def _continuations(step: Step, draws: int) -> Iterator[Tokens]:
    rows, tokens = step.children.rows, step.children.tokens
    return (tuple(each.tolist()) for each in np.split(tokens, rows.searchsorted(np.arange(1, draws))))
