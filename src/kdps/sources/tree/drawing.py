"""Writes draws token by token. They share their prefixes, and end once their answer is settled."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from kdps.arrays import Ints
from kdps.models.interface import Draws, OpenPrompt, Query, Sampler
from kdps.models.prefixes import Tokens
from kdps.search.dealing import random_numbers
from kdps.search.tasks import Stages, Step
from kdps.sources.tree.reader import Reader
from kdps.store.replies import Reply

USUAL_LENGTH = 128  # Of a draw, until some are known.
MOST_TRIES = 2**16  # For one node at a time.
START, _NEXT, _RETRY, PICK, ONWARD = range(5)  # The kinds of place that have random numbers.


class Start(NamedTuple):
    """Where a draw goes on from. Its next token is none of the `barred`, which leave that `share`."""

    prefix: Tokens
    logprob: float | None
    share: float = 1.0
    barred: frozenset[int] = frozenset()


class _Group(NamedTuple):
    """The draws at one place, by number."""

    start: Start
    draws: list[int]
    node: int
    text: str
    attempt: int = 0

    @property
    def tries(self) -> int:
        """For rejection sampling: how many tokens to draw, of which the first that aren't barred count."""
        count = len(self.draws)
        share = self.start.share
        enough = (count + 3 * math.sqrt(count * (1 - share))) / share
        return max(count, min(math.ceil(enough), MOST_TRIES))


class Drawing:
    """Draws under the `sampler`, or without one from the model's own distribution.

    The model should keep the keys and values of the nodes in `needed`.
    """

    def __init__(
        self,
        prompt: OpenPrompt,
        reader: Reader,
        sampler: Sampler | None,
        seed: int,
        needed: Sequence[int] = (),
    ) -> None:
        self._prompt = prompt
        self._reader = reader
        self._sampler = sampler
        self._seed = seed
        self._needed = needed

    def finish(self, starts: Mapping[int, Start], budget: int, usual_length: int) -> Stages[dict[int, Reply]]:
        """The replies of the draws with these numbers. Those that would exceed the `budget` are interrupted.

        Where the model's cache can't hold them all, some wait, and join as others end.
        """
        replies: dict[int, Reply] = {}
        costs: Counter[int] = Counter()
        spent = 0
        unfinished = [
            _Group(
                start,
                draws,
                self._prompt.prefixes.path(start.prefix).item(-1),
                self._reader.decode(start.prefix),
            )
            for start, draws in by_start(starts).items()
        ]
        while unfinished:
            fitting = self._fitting(unfinished, usual_length)
            groups = unfinished[:fitting]
            waiting = unfinished[fitting:]
            if spent + len(groups) > budget:
                break
            spent += len(groups)
            costs.update(group.draws[0] for group in groups)
            going_on = yield from self._step(groups, waiting, max(starts) + 1, replies)
            unfinished = going_on + waiting
        for group in unfinished:
            prefix = group.start.prefix
            reply = Reply(
                group.text,
                ending="interrupted",
                tokens=prefix,
                logprob=group.start.logprob,
                length=len(prefix),
            )
            replies |= dict.fromkeys(group.draws, reply)
        return {number: replies[number]._replace(nodes=costs[number]) for number in starts}

    def _fitting(self, groups: Sequence[_Group], usual_length: int) -> int:
        """How many of the first groups have room to grow."""
        held = accumulate(max(len(group.start.prefix), usual_length) for group in groups)
        too_many = (max(at, 1) for at, tokens in enumerate(held) if tokens > self._prompt.room)
        return next(too_many, len(groups))

    def _step(
        self, groups: Sequence[_Group], waiting: Sequence[_Group], total: int, replies: dict[int, Reply]
    ) -> Stages[list[_Group]]:
        """Draw each group's next tokens. Adds the draws that end to the `replies`, and returns the others."""
        uniforms = list(self._uniforms(groups, total))
        tries = np.array(list(map(len, uniforms)))
        nodes = np.array([group.node for group in groups])
        no_floors = np.full(len(groups), -np.inf)
        query = Query(
            self._prompt, nodes, Draws(Sampler()), tries, no_floors, np.concatenate(uniforms), self._sampler
        )
        step = Step(query, [*(group.node for group in waiting), *self._needed] if waiting else self._needed)
        yield [step]

        tokens = step.children.tokens.tolist()
        logprobs = step.children.logprobs.tolist()
        going_on: list[_Group] = []
        for group, (start, end) in zip(groups, pairwise([0, *tries.cumsum().tolist()]), strict=True):
            going_on += self._dealt(group, tokens[start:end], logprobs[start:end], replies)
        return going_on

    def _uniforms(self, groups: Sequence[_Group], total: int) -> Iterator[Ints]:
        """Each draw has its own number at each depth, so where rounding turns one, the others stay as they are."""
        depths = {len(group.start.prefix) for group in groups}
        at_depth = {depth: random_numbers(self._seed, [_NEXT, depth], total) for depth in depths}
        for group in groups:
            depth = len(group.start.prefix)
            if group.start.barred:
                yield random_numbers(self._seed, [_RETRY, group.draws[0], depth, group.attempt], group.tries)
            else:
                yield at_depth[depth][group.draws]

    def _dealt(
        self, group: _Group, tokens: list[int], logprobs: list[float], replies: dict[int, Reply]
    ) -> Iterator[_Group]:
        prefix, before, _, barred = group.start
        scores = dict(zip(tokens, logprobs, strict=True))
        accepted = [token for token in tokens if token not in barred]
        if len(accepted) < len(group.draws):
            yield group._replace(draws=group.draws[len(accepted) :], attempt=group.attempt + 1)
        takers = defaultdict(list)
        for number, token in zip(group.draws, accepted, strict=False):
            takers[token].append(number)
        for token, draws in takers.items():
            logprob = None if before is None else before + scores[token]
            reading = self._reader.read(prefix, group.text, token)
            if isinstance(reading, Reply):
                replies |= dict.fromkeys(draws, reading._replace(logprob=logprob))
            else:
                node = self._prompt.prefixes.grow(np.array([group.node]), np.array([token])).item()
                yield _Group(Start((*prefix, token), logprob), draws, node, reading)


def by_start(starts: Mapping[int, Start]) -> dict[Start, list[int]]:
    numbers = defaultdict(list)
    for number, start in starts.items():
        numbers[start].append(number)
    return numbers
