"""Best-first search over prefixes. The replies that it ends have a known probability, and the rest stays open."""

import heapq
import math
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from kdps.models.interface import OpenPrompt, Query, Sampler, Top
from kdps.models.prefixes import Tokens
from kdps.search.tasks import Stages, Step
from kdps.sources.tally import Tally
from kdps.sources.tree.kept import Kept
from kdps.sources.tree.reader import Reader
from kdps.store.replies import Reply

FEWEST = 16  # Children that a node lists.
ROOT_CHILDREN = 4096  # A node lists its probability's share of this many, if that is more.
STEP_SPAN = 8  # No node of a step is more than this many times lighter than the heaviest.
WIDEST_STEP = 256
FINER = 40  # A node that is listed a second time gives children this many times lighter.
LIGHTEST_KEPT = 1e-5  # Children are stored down to this mass at least, so that another goal can use them.
LEAST_REST = 1e-7  # Of a node's mass. Rounding can't tell less from none.
LEAST_SHARE = 1e-4  # A smaller rest may be all rounding, so that no draw would ever land in it.


_Prefix: TypeAlias = tuple[float, Tokens, str]
"""An unexpanded one: the negative of its mass, its tokens and its stem."""


def least_worth_proving(draws: float) -> float:
    """The mass from which a prefix is expanded: that many draws would probably compute it anyway."""
    return 1 / max(2 * draws, 1)


class OpenPart(NamedTuple):
    """The continuations of a prefix whose next token is not `listed`. They hold a `share` of its `mass`."""

    prefix: Tokens
    mass: float
    stem: str = ""
    share: float = 1.0
    listed: frozenset[int] = frozenset()


class _Listing(NamedTuple):
    """A node's likeliest children, down to the log-probability `floor`."""

    floor: float
    tokens: list[int]
    logprobs: list[float]


class Proof:
    """The tree as far as it is expanded, under a `sampler` or else the model's own distribution.

    The open mass lies in the unexpanded prefixes, and in the rests of the expanded ones. A node that was
    `kept` is not computed again, though it counts among the `nodes`.
    """

    def __init__(self, prompt: OpenPrompt, reader: Reader, sampler: Sampler | None, kept: Kept) -> None:
        self.tally = Tally.all_open((reader.rule.bare or reader.rule).stem)
        self.nodes = 0
        self.computed: list[int] = []  # The model's nodes, whose keys and values the draws may need.
        self.expanded: dict[Tokens, OpenPart] = {}
        self._frontier: list[_Prefix] = [(-1.0, (), "")]  # A heap.
        self._rests: list[OpenPart] = []
        self._refined: set[Tokens] = set()
        self._prompt = prompt
        self._reader = reader
        self._sampler = sampler
        self._kept = kept
        self._listings = {name: _Listing(*each) for name, each in (kept.note("listings") or {}).items()}

    @property
    def heaviest(self) -> float:
        """The mass of the next prefix."""
        return -self._frontier[0][0] if self._frontier else 0.0

    def open_parts(self) -> list[OpenPart]:
        """In an order that doesn't depend on how a device lists children."""
        unexpanded = [OpenPart(prefix, -mass, stem) for mass, prefix, stem in self._frontier]
        return sorted(unexpanded + self._rests)

    def closed_to(self, stems: Collection[str]) -> dict[Tokens, float]:
        """With their masses, the shortest prefixes that are proven replies, or have none of these stems."""
        parts = [*self.expanded.values(), *self.open_parts()]
        closed = {part.prefix: part.mass for part in parts if part.stem not in stems}
        masses = closed | {graded.reply.tokens: mass for graded, mass in self.tally.replies}
        return {
            tokens: mass
            for tokens, mass in masses.items()
            if not any(tokens[:length] in closed for length in range(len(tokens)))
        }

    def step(self, least: float, lightest: float, most: int) -> Stages[None]:
        """Expand up to `most` of the heaviest prefixes that have the `least` mass, and list children to `lightest`."""
        least = max(least, self.heaviest / STEP_SPAN)
        most = min(most, 2 + self.nodes // 3, WIDEST_STEP)
        chosen: list[_Prefix] = []
        while self._frontier and self.heaviest >= least and len(chosen) < most:
            chosen.append(heapq.heappop(self._frontier))
        yield from self._expand_prefixes(chosen, lightest)

    def settle(self, least: float, lightest: float, most: int) -> Stages[None]:
        """Expand up to `most` prefixes with the `least` mass that read as "yes". One more token settles most."""
        reader = self._reader
        heavy = sorted(entry for entry in self._frontier if -entry[0] >= least)
        chosen = [entry for entry in heavy if reader.says_yes(reader.decode(entry[1]))][:most]
        self._frontier = sorted(set(self._frontier) - set(chosen))
        yield from self._expand_prefixes(chosen, lightest)

    def refine(self, least: float, lightest: float, most: int) -> Stages[None]:
        """List more children of up to `most` expanded prefixes, whose rests outweigh the next prefix."""
        least = max(least, self.heaviest)
        heavy = [
            rest
            for rest in self._rests
            if rest.mass * rest.share > least and rest.prefix not in self._refined
        ]
        chosen = heapq.nlargest(most, heavy, key=lambda rest: rest.mass * rest.share)
        self._refined.update(rest.prefix for rest in chosen)
        self._rests = [rest for rest in self._rests if rest not in chosen]
        yield from self._expand(chosen, lightest, FINER)

    def save(self) -> None:
        if self.computed:
            self._kept.embedding(self._prompt)
            self._kept.save("listings", self._listings)

    def _expand_prefixes(self, chosen: Sequence[_Prefix], lightest: float) -> Stages[None]:
        parts = [OpenPart(prefix, -mass, stem) for mass, prefix, stem in chosen]
        self.expanded |= {part.prefix: part for part in parts}
        yield from self._expand(parts, lightest, 1)

    def _expand(self, parts: Sequence[OpenPart], lightest: float, fineness: int) -> Stages[None]:
        self.nodes += len(parts)
        floors = {part: math.log(lightest / fineness / part.mass) for part in parts}
        names = {part: f"{fineness} {part.prefix}" for part in parts}
        lacking = [part for part in parts if not self._reaches(names[part], floors[part])]
        if lacking:
            listings = yield from self._computed(lacking, min(lightest, LIGHTEST_KEPT), fineness)
            self._listings.update(zip(map(names.__getitem__, lacking), listings, strict=True))

        ended: list[Reply] = []
        for part in parts:
            listing = self._listings[names[part]]
            children = zip(listing.tokens, listing.logprobs, strict=True)
            chances = {
                token: math.exp(logprob)
                for token, logprob in children
                if logprob >= floors[part] and token not in part.listed
            }
            ended += self._move_mass(part, chances)
        for graded in (yield from self._reader.reading.all(ended)):
            self.tally.prove(graded, math.exp(graded.reply.logprob or 0.0))

    def _reaches(self, name: str, floor: float) -> bool:
        return name in self._listings and self._listings[name].floor <= floor + 1e-6

    def _computed(self, parts: Sequence[OpenPart], lightest: float, fineness: int) -> Stages[list[_Listing]]:
        masses = np.array([part.mass for part in parts])
        nodes = np.array([self._prompt.prefixes.path(part.prefix)[-1] for part in parts])
        counts = (np.maximum(ROOT_CHILDREN * masses, FEWEST) * math.sqrt(fineness)).astype(np.int64)
        floors = np.log(lightest / fineness / masses)
        wanted = Top(tuple(sorted(self._reader.stop_tokens)))
        self.computed += nodes.tolist()
        step = Step(Query(self._prompt, nodes, wanted, counts, floors, under=self._sampler), self.computed)
        yield [step]

        children = step.children
        starts = children.rows.searchsorted(np.arange(len(nodes) + 1))
        listings = []
        for floor, (start, end) in zip(floors.tolist(), pairwise(starts), strict=True):
            logprobs = children.logprobs[start:end].astype(float).round(9)
            is_kept = logprobs >= floor
            listings.append(
                _Listing(floor, children.tokens[start:end][is_kept].tolist(), logprobs[is_kept].tolist())
            )
        return listings

    def _move_mass(self, part: OpenPart, chances: dict[int, float]) -> list[Reply]:
        """Move mass from the part to these children, and return those that end a reply."""
        tally = self.tally
        total = sum(chances.values())
        left = max(part.share - total, LEAST_REST)
        if left < LEAST_SHARE:
            tally.residual_by_stem[part.stem] += part.mass * left
        else:
            self._rests.append(part._replace(share=left, listed=part.listed.union(chances)))
        moved = part.mass * (part.share - left)
        tally.add_open(part.stem, -moved)

        ended = []
        readings = self._reader.children(part.prefix, chances, part.stem)
        for (token, chance), reading in zip(chances.items(), readings, strict=True):
            mass = moved * chance / total
            if isinstance(reading, Reply):
                ended.append(reading._replace(logprob=math.log(mass)))
            else:
                tally.add_open(reading, mass)
                heapq.heappush(self._frontier, (-mass, (*part.prefix, token), reading))
        return ended
