"""Expands prefixes by probability. What they close is certain, and the rest stays open."""

import heapq
import math
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kdps.models.interface import OpenPrompt, Query, Sampler, Top
from kdps.models.prefixes import Tokens
from kdps.questions.answers.search.reading import Closed, Reader
from kdps.questions.answers.search.tally import Tally
from kdps.search.tasks import Stages, Step

FEWEST = 16  # Children that a node lists.
ROOT_CHILDREN = 4096  # A node lists its probability's share of this many, if that is more.
STEP_SPAN = 8  # No node of a step is more than this many times lighter than the heaviest.
WIDEST_STEP = 256
FINER = 40  # A rest that is listed in its turn gives children this many times lighter.
LEAST_REST = 1e-7  # Of a node's mass. Rounding can't tell less from none.
DUST = 1e-4  # A smaller rest may be all rounding, so that no draw would ever land in it.


class Rest(NamedTuple):
    """The children of an expanded prefix that were not `listed`, which hold a `share` of its `mass`."""

    prefix: Tokens
    mass: float
    stem: str
    share: float = 1.0
    listed: frozenset[int] = frozenset()


class Proof:
    """The tree as far as it is expanded. The open mass lies in the `frontier` and the `rests`.

    A child lighter than `lightest` is left in its parent's rest.
    """

    def __init__(self, prompt: OpenPrompt, reader: Reader, under: Sampler | None, lightest: float) -> None:
        self.tally = Tally((reader.rule.bare or reader.rule).stem)
        self.tally.open[""] = 1.0
        self.frontier: list[tuple[float, Tokens, str]] = [(-1.0, (), "")]  # A heap of −mass, prefix and stem.
        self.rests: list[Rest] = []
        self.nodes: list[int] = []
        self.masses: dict[Tokens, float] = {}  # Of the expanded prefixes.
        self.closed: list[tuple[Tokens, Closed, float]] = []  # With their masses.
        self._refined: set[Tokens] = set()
        self._prompt, self._reader, self._under, self._lightest = prompt, reader, under, lightest

    @property
    def heaviest(self) -> float:
        """The mass of the next node."""
        return -self.frontier[0][0] if self.frontier else 0.0

    def count_over(self, mass: float) -> int:
        """How many prefixes of the frontier have at least that mass."""
        return sum(-entry[0] >= mass for entry in self.frontier)

    def open_parts(self, stems: Collection[str]) -> list[Rest]:
        """The open mass with these stems, in an order that doesn't depend on how a device lists children."""
        parts = [*(Rest(prefix, -mass, stem) for mass, prefix, stem in self.frontier), *self.rests]
        return sorted(part for part in parts if part.stem in stems)

    def step(self, most: int) -> Stages[None]:
        """Expand up to that many of the heaviest prefixes."""
        least, chosen = self.heaviest / STEP_SPAN, [heapq.heappop(self.frontier)]
        while self.heaviest >= least and len(chosen) < min(most, 2 + len(self.nodes) // 3, WIDEST_STEP):
            chosen.append(heapq.heappop(self.frontier))
        yield from self._expand([Rest(prefix, -mass, stem) for mass, prefix, stem in chosen], 1)

    def settle(self, least: float, most: int) -> Stages[None]:
        """Expand up to that many prefixes of at least that mass which read as "yes". One more token settles most."""
        reader, heavy = self._reader, sorted(entry for entry in self.frontier if -entry[0] >= least)
        chosen = [entry for entry in heavy if reader.rule.answer(reader.decode(entry[1])) == "yes"][:most]
        if chosen:
            self.frontier = sorted(set(self.frontier) - set(chosen))
            yield from self._expand([Rest(prefix, -mass, stem) for mass, prefix, stem in chosen], 1)

    def refine(self, most: int) -> Stages[None]:
        """List more children of up to that many prefixes, whose rests outweigh the next node."""
        heavy = [r for r in self.rests if r.mass * r.share > self.heaviest and r.prefix not in self._refined]
        chosen = heapq.nlargest(most, heavy, key=lambda rest: rest.mass * rest.share)
        if chosen:
            self._refined.update(rest.prefix for rest in chosen)
            self.rests = [rest for rest in self.rests if rest not in chosen]
            yield from self._expand(chosen, FINER)

    def _expand(self, rests: Sequence[Rest], fineness: int) -> Stages[None]:
        masses = np.array([rest.mass for rest in rests])
        nodes = np.array([self._prompt.prefixes.path(rest.prefix)[-1] for rest in rests])
        counts = (np.maximum(ROOT_CHILDREN * masses, FEWEST) * math.sqrt(fineness)).astype(np.int64)
        floors = math.log(self._lightest / fineness) - np.log(masses)
        wanted = Top(tuple(sorted(self._reader.stop_tokens)))
        self.nodes += nodes.tolist()
        step = Step(Query(self._prompt, nodes, wanted, counts, floors, under=self._under), self.nodes)
        yield [step]

        children = step.children
        starts = children.rows.searchsorted(np.arange(len(nodes) + 1))
        for rest, floor, (start, end) in zip(rests, floors, pairwise(starts), strict=True):
            logprobs, tokens = children.logprobs[start:end].astype(float), children.tokens[start:end]
            kept = logprobs >= floor
            if rest.listed:
                kept &= ~np.isin(tokens, list(rest.listed))
            self._list(rest, tokens[kept].tolist(), np.exp(logprobs[kept]).tolist())

    def _list(self, rest: Rest, tokens: list[int], chances: list[float]) -> None:
        """Move mass from a rest to these children."""
        (prefix, mass, stem, share, listed), tally, total = rest, self.tally, sum(chances)
        self.masses[prefix] = mass
        left = max(share - total, LEAST_REST)
        if left < DUST:
            tally.dust_by_stem[stem] += mass * left
        else:
            self.rests.append(Rest(prefix, mass, stem, left, listed.union(tokens)))
        tally.open[stem] -= mass * (share - left)
        unit = mass * (share - left) / (total or 1)
        for token, chance, reading in zip(
            tokens, chances, self._reader.children(prefix, tokens, stem), strict=True
        ):
            if isinstance(reading, Closed):
                tally.prove((*prefix, token), reading, unit * chance)
                self.closed.append(((*prefix, token), reading, unit * chance))
            else:
                tally.open[reading] += unit * chance
                heapq.heappush(self.frontier, (-unit * chance, (*prefix, token), reading))
