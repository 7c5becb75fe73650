"""Draws from the mass that a proof left open. Draws share their prefixes, and end once their answer is settled."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kdps.arrays import Ints
from kdps.models.interface import Draws, OpenPrompt, Query, Sampler
from kdps.models.prefixes import Tokens
from kdps.questions.answers.search.proof import Proof
from kdps.questions.answers.search.reading import Closed, Reader
from kdps.search.dealing import random_numbers, seed_for
from kdps.search.tasks import Stages, Step

WIDEST_STEP = 384  # The longest prefixes go first, so this limits how many keys and values are held.
MOST_TRIES = 2**16  # For one node at a time.


class _Group(NamedTuple):
    """The draws that have come to a prefix. Their next token is none of the `listed`, which leave a `share`."""

    prefix: Tokens
    mass: float
    draws: int
    share: float = 1.0
    listed: frozenset[int] = frozenset()

    @property
    def tries(self) -> int:
        """How many tokens to draw, of which the first that aren't listed count."""
        enough = (self.draws + 3 * math.sqrt(self.draws * (1 - self.share))) / self.share
        return max(self.draws, min(math.ceil(enough), MOST_TRIES))


class Drawing:
    """Adds independent draws to the proof's tally.

    The model answers `under` a sampler. One that can't must be given it as `blind`: it then draws by that sampler,
    but doesn't tell how likely a draw was.
    """

    def __init__(
        self,
        prompt: OpenPrompt,
        reader: Reader,
        proof: Proof,
        seed: int,
        under: Sampler | None,
        blind: Sampler | None,
    ) -> None:
        self.nodes = 0
        self._prompt, self._reader, self._proof = prompt, reader, proof
        self._under, self._blind = under, blind
        self._seed = seed_for(seed, prompt.tokens)
        # Each prefix has its own stream, so where rounding turns one draw, the others stay as they are.
        self._used: Counter[Tokens | None] = Counter()  # Of each stream. None is that of the starts.
        # Sorted, so that the draws don't depend on the order in which a device lists children.
        self._starts = sorted(
            [
                *(_Group(prefix, -mass, 0) for mass, prefix, _ in proof.frontier),
                *(_Group(prefix, mass, 0, share, listed) for prefix, mass, _, share, listed in proof.rests),
            ]
        )

    def draw(self, count: int) -> Stages[None]:
        """Make that many more draws, and finish them all."""
        masses = np.array([start.mass * start.share for start in self._starts])
        ends = masses.cumsum()
        places = (self._unused_numbers(None, count) + 0.5) / 2**32 * ends[-1]
        self._used[None] += count
        chosen = Counter(ends.searchsorted(places).tolist())
        waiting = [self._starts[at]._replace(draws=draws) for at, draws in chosen.items()]
        while waiting:
            waiting = sorted(_merged(waiting), key=lambda group: -len(group.prefix))
            groups, waiting = waiting[:WIDEST_STEP], waiting[WIDEST_STEP:]
            parents = [self._node(prefix) for prefix in dict.fromkeys(group.prefix[:-1] for group in waiting)]
            tries = np.array([group.tries for group in groups])
            query = Query(
                self._prompt,
                np.array([self._node(group.prefix) for group in groups]),
                Draws(self._blind or Sampler()),
                tries,
                np.full(len(groups), -np.inf),
                np.concatenate([self._unused_numbers(group.prefix, group.tries) for group in groups]),
                self._under,
            )
            step = Step(query, [*parents, *self._proof.nodes])
            yield [step]
            self.nodes += len(groups)
            tokens, logprobs = step.children.tokens.tolist(), step.children.logprobs.tolist()
            for group, (start, end) in zip(groups, pairwise([0, *tries.cumsum().tolist()]), strict=True):
                waiting += self._dealt(group, tokens[start:end], logprobs[start:end])

    def _dealt(self, group: _Group, tokens: list[int], logprobs: list[float]) -> Iterator[_Group]:
        """Count the draws that these next tokens close, and give the groups that go on."""
        accepted = [at for at, token in enumerate(tokens) if token not in group.listed][: group.draws]
        counts, lacking = Counter(tokens[at] for at in accepted), group.draws - len(accepted)
        self._used[group.prefix] += len(tokens) if lacking else accepted[-1] + 1
        if lacking:
            yield group._replace(draws=lacking)
        scores = dict(zip(tokens, logprobs, strict=True))
        for (token, draws), reading in zip(
            counts.items(), self._reader.children(group.prefix, counts), strict=True
        ):
            prefix = (*group.prefix, token)
            mass = 0.0 if self._blind else group.mass * math.exp(scores[token])
            if isinstance(reading, Closed):
                self._proof.tally.meet(prefix, reading, mass, draws)
            else:
                yield _Group(prefix, mass, draws)

    def _unused_numbers(self, prefix: Tokens | None, count: int) -> Ints:
        place = [0] if prefix is None else [len(prefix) + 1, *prefix]
        used = self._used[prefix]
        return random_numbers(self._seed, place, used + count)[used:]

    def _node(self, prefix: Tokens) -> int:
        return int(self._prompt.prefixes.path(prefix)[-1])


def _merged(groups: Iterable[_Group]) -> Iterable[_Group]:
    """One group for each prefix. Draws that had to try again may come to one where others wait."""
    merged: dict[Tokens, _Group] = {}
    for group in groups:
        earlier = merged.get(group.prefix)
        merged[group.prefix] = group._replace(draws=group.draws + earlier.draws) if earlier else group
    return merged.values()
