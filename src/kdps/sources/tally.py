"""Where one prompt's probability has gone so far."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, TypeAlias

from kdps.grading.reading import Graded
from kdps.models.prefixes import Tokens

Answer: TypeAlias = str | None
"""None is no answer."""


class Weighted(NamedTuple):
    """A reply, with the part of its prompt's probability that it has or stands for."""

    graded: Graded
    weight: float


class Tally:
    """All probability is either `proven` for an answer, or `open`.

    Open mass is kept by its stem: the text that every answer which it can still reach begins with.
    `stem` gives an answer's. Draws come from the open mass, less a residual that is too fine for that.
    """

    def __init__(self, stem: Callable[[str], str] | None = None) -> None:
        self.replies: list[Weighted] = []  # The proven ones.
        self.proven: dict[Answer, float] = defaultdict(float)
        self.cut_off = 0.0  # Of the proven mass.
        self.unfinished = 0.0
        self.open: dict[str, float] = defaultdict(float)
        self.residual_by_stem: dict[str, float] = defaultdict(float)
        self.examples: dict[Answer, Weighted] = {}  # The likeliest reply that was found for each.

        self.draws: Counter[Answer] = Counter()
        self.cut_off_draws = 0
        self.unfinished_draws = 0
        self.shares: dict[Answer, float] = {}  # Of the open mass, estimated without bias.
        self.unfinished_share = 0.0
        self.found: dict[Answer, float] = defaultdict(float)  # The mass of the distinct draws.
        self._met: set[Tokens] = set()
        self._stem = stem
        self._widest_reach: float | None = None

    @staticmethod
    def all_open(stem: Callable[[str], str] | None = None) -> "Tally":
        tally = Tally(stem)
        tally.add_open("", 1.0)
        return tally

    @property
    def has_stems(self) -> bool:
        """Whether a reply's whole text is its answer."""
        return self._stem is not None

    @property
    def open_mass(self) -> float:
        return max(sum(self.open.values()), 0.0)

    @property
    def residual(self) -> float:
        return sum(self.residual_by_stem.values())

    def reaching(self, answers: Collection[str]) -> "Tally":
        """What is proven of these answers, and the open mass that can reach them."""
        part = Tally(self._stem)
        part.unfinished = self.unfinished
        for stem in sorted(self.stems_reaching(answers) & self.open.keys()):
            part.add_open(stem, self.open[stem])
            part.residual_by_stem[stem] = self.residual_by_stem.get(stem, 0.0)
        for answer in sorted(self.proven.keys() & set(answers), key=str):
            part.proven[answer] = self.proven[answer]
        return part

    def add_open(self, stem: str, mass: float) -> None:
        self.open[stem] += mass
        self._widest_reach = None

    def prove(self, graded: Graded, mass: float) -> None:
        self.replies.append(Weighted(graded, mass))
        self.proven[graded.answer] += mass
        if graded.is_cut_off:
            self.cut_off += mass
        if graded.is_unfinished:
            self.unfinished += mass
        self._keep_example(graded, mass)

    def leave_unanswered(self) -> None:
        """Among given choices, whatever is neither proven nor open is some other reply, and has no answer."""
        self.proven[None] += max(1 - sum(self.proven.values()) - self.open_mass, 0.0)

    def count(self, draw: Graded) -> None:
        self.draws[draw.answer] += 1
        self.cut_off_draws += draw.is_cut_off
        self.unfinished_draws += draw.is_unfinished
        self.meet(draw)

    def meet(self, graded: Graded) -> None:
        """Take note of a reply in the open mass. Only a local model tells how likely it was."""
        reply = graded.reply
        mass = 0.0
        if reply.logprob is not None and reply.ending != "interrupted" and reply.tokens not in self._met:
            self._met.add(reply.tokens)
            mass = math.exp(reply.logprob)
        self.found[graded.answer] += mass
        self._keep_example(graded, mass)

    def stems_reaching(self, answers: Collection[Answer]) -> set[str]:
        """The stems of the open mass that can still reach one of the answers."""
        stems = [self._stem(answer) if self._stem and answer else "" for answer in answers]
        return {stem[:length] for stem in stems for length in range(len(stem) + 1)}

    def reach(self, answers: Collection[Answer]) -> float:
        """The open mass that can still reach one of the answers."""
        return max(math.fsum(self.open.get(stem, 0.0) for stem in self.stems_reaching(answers)), 0.0)

    def widest_reach(self) -> float:
        """The most open mass that can reach any one answer."""
        if self._widest_reach is None:
            self._widest_reach = _heaviest_chain(self.open)
        return self._widest_reach

    def _keep_example(self, graded: Graded, mass: float) -> None:
        if graded.answer not in self.examples or mass > self.examples[graded.answer].weight:
            self.examples[graded.answer] = Weighted(graded, mass)


def _heaviest_chain(masses: Mapping[str, float]) -> float:
    """The most mass that a stem has together with all those that begin it."""
    way = [""]  # The stems that begin this one.
    totals = {"": 0.0}
    for stem in sorted(masses):
        while not stem.startswith(way[-1]):
            way.pop()
        totals[stem] = totals[way[-1]] + masses[stem]
        way.append(stem)
    return max(0.0, *totals.values())
