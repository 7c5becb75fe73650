"""Draws from the mass that a proof left open. Draws share their prefixes, and end once their answer is settled.

Where a token would turn a "no" into a "yes", a draw may split: one branch takes that token and one avoids it, each
weighted by its probability. That counts the chance of a yes, which varies much less than whether it came.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from kdps.arrays import Ints
from kdps.models.interface import Draws, OpenPrompt, Query, Sampler
from kdps.models.prefixes import Tokens
from kdps.questions.answers.search.goal import MOST_REPLIES, Reply
from kdps.questions.answers.search.proof import Rest
from kdps.questions.answers.search.reading import Closed, Reader
from kdps.search.dealing import random_numbers, seed_for
from kdps.search.tasks import Stages, Step

USUAL_LENGTH = 128  # Of a draw, until some are known.
MOST_TRIES = 2**16  # For one node at a time.
# A draw splits at tokens with at least the first share, if they have at most the second together. Past that,
# the branch that avoids them would cost more than it tells.
LEAST_SPLIT, MOST_SPLIT = 1 / 32, 0.5
_EVENLY = (np.arange(1 / LEAST_SPLIT) * LEAST_SPLIT * 2**32).astype(
    np.int64
)  # Uniforms that meet all such tokens.
_START, _NEXT, _RETRY, _PLAIN, ONWARD = range(5)  # The kinds of place that have random numbers.


class Branch(NamedTuple):
    """A response with its probability, and its `weight` in a draw. Its last `length` tokens were drawn."""

    tokens: Tokens
    closed: Closed
    mass: float
    length: int
    weight: float
    logprob: float = 0.0  # The mass of a long reply rounds to 0.


Draw: TypeAlias = Sequence[Branch]
"""Branches whose weights add up to 1. The first is picked by weight, and so is a plain draw."""


class _Group(NamedTuple):
    """The draws at a prefix, by number. Their next token is none of the `listed`, which leave a `share`."""

    prefix: Tokens
    mass: float
    share: float = 1.0
    listed: frozenset[int] = frozenset()
    draws: list[int] = []  # noqa: RUF012 - It is never changed.
    node: int = 0
    length: int = 1
    attempt: int = 0
    weight: float = 1.0
    logprob: float = 0.0
    text: str = ""  # Of the prefix.

    @property
    def tries(self) -> int:
        """How many tokens to draw, of which the first that aren't listed count."""
        count = len(self.draws)
        enough = (count + 3 * math.sqrt(count * (1 - self.share))) / self.share
        return max(count, min(math.ceil(enough), MOST_TRIES))


class Drawing:
    """Independent `draws` from the `starts`, which follow the `kept` nodes of a proof, within a `budget` of nodes.

    They follow the `sampler`, or without one, the model's own distribution.
    """

    def __init__(
        self,
        prompt: OpenPrompt,
        reader: Reader,
        starts: Sequence[Rest],
        kept: Sequence[int],
        seed: int,
        budget: int,
        sampler: Sampler | None,
        *,
        splits: bool = False,
    ) -> None:
        self.draws: list[Draw] = []
        self.nodes, self.max_length = 0, reader.max_length
        self.was_interrupted = False
        self._prompt, self._reader, self._kept, self._budget = prompt, reader, kept, budget
        self._sampler, self._splits = sampler, splits
        self._seed = seed_for(seed, prompt.tokens)
        self._starts = [
            _Group(start.prefix, start.mass, start.share, start.listed, logprob=math.log(start.mass))
            for start in starts
        ]

    @property
    def affordable(self) -> int:
        """How many more draws the budget should finish."""
        return (self._budget - self.nodes) // min(2 * self._usual_length, self._reader.max_length)

    def draw(self, total: int) -> Stages[None]:
        """Draw until there are that many, or the budget is spent."""
        while len(self.draws) < total and not self.was_interrupted:
            affordable = self.affordable or int(
                not self.draws and self._budget > 0 and self._reader.wants_whole
            )
            if not self.draws:  # Until some lengths are known, each may reach the limit.
                affordable = min(affordable, max(self._budget // self.max_length, MOST_REPLIES))
            count = min(total - len(self.draws), affordable)
            if count < 1:
                return
            yield from self._finish(range(len(self.draws), len(self.draws) + count))

    def redrawn(self, stored: Sequence[Reply]) -> Draw:
        """A draw of an earlier round."""
        branches = []
        for reply in stored:
            *prefix, last = reply["tokens"]
            (closed,) = self._reader.children(tuple(prefix), [last])
            branches.append(
                Branch((*prefix, last), cast(Closed, closed), reply["p"], reply["length"], reply["weight"])
            )
        return branches

    @property
    def _usual_length(self) -> int:
        if not self.draws:
            return min(self._reader.max_length, USUAL_LENGTH)
        return math.ceil(mean_length(self.draws))

    def _finish(self, numbers: range) -> Stages[None]:
        """Make the draws with these numbers side by side. Those that the budget interrupts are unfinished.

        Where the model's cache can't hold them all, some wait, and join as others end.
        """
        finished: dict[int, list[Branch]] = defaultdict(list)
        unfinished, usual_length = list(self._started(numbers)), self._usual_length
        while unfinished:
            fitting = self._fitting(unfinished, usual_length)
            groups, waiting = unfinished[:fitting], unfinished[fitting:]
            if self.nodes + len(groups) > self._budget:
                break
            uniforms = list(self._uniforms(groups, numbers.stop))
            tries = np.array(list(map(len, uniforms)))
            query = Query(
                self._prompt,
                np.array([group.node for group in groups]),
                Draws(Sampler()),
                tries,
                np.full(len(groups), -np.inf),
                np.concatenate(uniforms),
                self._sampler,
            )
            step = Step(query, [*(group.node for group in waiting), *self._kept] if waiting else self._kept)
            yield [step]
            self.nodes += len(groups)
            tokens, logprobs = step.children.tokens.tolist(), step.children.logprobs.tolist()
            unfinished = [
                going_on
                for group, (start, end) in zip(groups, pairwise([0, *tries.cumsum().tolist()]), strict=True)
                for going_on in self._dealt(group, tokens[start:end], logprobs[start:end], finished)
            ] + waiting
        for group in unfinished:
            closed = Closed(None, group.text, is_unfinished=True)
            for number in group.draws:
                finished[number].append(Branch(group.prefix, closed, 0.0, group.length, group.weight))
            self.was_interrupted = True
        picks = (random_numbers(self._seed, [_PLAIN], numbers.stop) + 0.5) / 2**32
        self.draws += (_with_plain_first(finished[number], picks[number]) for number in numbers)

    def _fitting(self, groups: Sequence[_Group], usual_length: int) -> int:
        """How many of the first groups have room to grow."""
        held = accumulate(max(len(group.prefix), usual_length) for group in groups)
        return next((max(at, 1) for at, tokens in enumerate(held) if tokens > self._prompt.room), len(groups))

    def _started(self, numbers: range) -> Iterator[_Group]:
        ends = np.cumsum([start.mass * start.share for start in self._starts])
        places = (
            (random_numbers(self._seed, [_START], numbers.stop)[numbers.start :] + 0.5) / 2**32 * ends[-1]
        )
        chosen = defaultdict(list)
        for number, at in zip(numbers, ends.searchsorted(places).tolist(), strict=True):
            chosen[at].append(number)
        for at, draws in chosen.items():
            start = self._starts[at]
            node = self._prompt.prefixes.path(start.prefix).item(-1)
            yield start._replace(draws=draws, node=node, text=self._reader.decode(start.prefix))

    def _uniforms(self, groups: Sequence[_Group], total: int) -> Iterator[Ints]:
        """Each draw has its own number at each depth, so where rounding turns one, the others stay as they are."""
        depths = {len(group.prefix) for group in groups}
        at_depth = {depth: random_numbers(self._seed, [_NEXT, depth], total) for depth in depths}
        for group in groups:
            if group.share < 1:
                place = [_RETRY, group.draws[0], len(group.prefix), group.attempt]
                yield random_numbers(self._seed, place, group.tries)
            else:
                own = at_depth[len(group.prefix)][group.draws]
                yield np.concatenate([own, _EVENLY]) if self._splits else own

    def _dealt(
        self, group: _Group, tokens: list[int], logprobs: list[float], finished: dict[int, list[Branch]]
    ) -> Iterator[_Group]:
        """Add the branches that these next tokens close to the `finished`, and give the groups that go on."""
        scores = dict(zip(tokens, logprobs, strict=True))
        chances = {token: math.exp(score) for token, score in scores.items()}
        turning = self._turning(group, chances) if self._splits and group.share == 1 else []
        takers = {token: (group.draws, group.weight * chances[token]) for token in turning}
        if self._splits and group.share == 1:
            tokens, left = tokens[: len(group.draws)], 1 - sum(map(chances.__getitem__, turning))
            group = group._replace(listed=frozenset(turning), share=left, weight=group.weight * left)
        accepted = [token for token in tokens if token not in group.listed]
        if len(accepted) < len(group.draws):
            yield group._replace(draws=group.draws[len(accepted) :], attempt=group.attempt + 1)
        for number, token in zip(group.draws, accepted, strict=False):
            takers.setdefault(token, ([], group.weight))[0].append(number)
        for token, (draws, weight) in takers.items():
            reading = self._reader.read(group.prefix, group.text, token)
            prefix, mass = (*group.prefix, token), group.mass * chances[token]
            logprob = group.logprob + scores[token]
            if isinstance(reading, Closed):
                for number in draws:
                    finished[number].append(Branch(prefix, reading, mass, group.length, weight, logprob))
            else:
                node = self._prompt.prefixes.grow(np.array([group.node]), np.array([token])).item()
                yield _Group(
                    prefix,
                    mass,
                    draws=draws,
                    node=node,
                    length=group.length + 1,
                    weight=weight,
                    logprob=logprob,
                    text=reading,
                )

    def _turning(self, group: _Group, chances: Mapping[int, float]) -> list[int]:
        """The tokens at which the group splits. No drawn number has a say in which they are."""
        likely = [token for token, chance in chances.items() if chance > 1.01 * LEAST_SPLIT]
        turning = self._reader.turning_to_yes(group.prefix, likely) if group.weight > MOST_SPLIT else []
        return turning if sum(map(chances.__getitem__, turning)) <= MOST_SPLIT else []


def mean_length(draws: Sequence[Draw]) -> float:
    """About how many nodes a draw takes."""
    return fmean(max(branch.length for branch in draw) for draw in draws)


def _with_plain_first(branches: list[Branch], uniform: float) -> Draw:
    ends = list(accumulate(branch.weight for branch in branches))
    at = bisect_left(ends, uniform * ends[-1])
    return [branches[at], *branches[:at], *branches[at + 1 :]]
