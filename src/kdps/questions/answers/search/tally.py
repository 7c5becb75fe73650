"""Where one prompt's probability has gone so far."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple, TypeAlias

from kdps.models.prefixes import Tokens
from kdps.questions.answers.search.reading import Closed

Answer: TypeAlias = str | None
"""None is no answer."""


class Example(NamedTuple):
    """The likeliest response that was found for an answer, as far as it was needed."""

    mass: float
    text: str
    tokens: Tokens


class Tally:
    """All probability is either `proven` for an answer or `open`, where it is kept by the stem that it must keep.

    Draws come from the open mass, less its `dust`, which is too fine to draw from. `stem` gives an answer's stem.
    """

    def __init__(self, stem: Callable[[str], str] | None = None) -> None:
        self.proven: dict[Answer, float] = defaultdict(float)
        self.cut_off = self.unfinished = 0.0  # Of the proven mass.
        self.open: dict[str, float] = defaultdict(float)
        self.dust_by_stem: dict[str, float] = defaultdict(float)
        self.examples: dict[Answer, Example] = {}
        self.draws: Counter[Answer] = Counter()
        self.cut_off_draws = self.unfinished_draws = 0
        self.shares: dict[Answer, float] = {}  # Of the open mass, estimated without bias.
        self.unfinished_share = 0.0
        self.found: dict[Answer, float] = defaultdict(float)  # Of responses met in the open mass.
        self._met: set[Tokens] = set()
        self._stem = stem

    @property
    def has_stems(self) -> bool:
        """Whether a reply's whole text is its answer."""
        return self._stem is not None

    @property
    def open_mass(self) -> float:
        return max(sum(self.open.values()), 0.0)

    @property
    def dust(self) -> float:
        return sum(self.dust_by_stem.values())

    def reaching(self, answers: Collection[str]) -> "Tally":
        """A tally without draws of what is known of these answers, and of the open mass that can reach them."""
        part, stems = Tally(self._stem), {stem for answer in answers for stem in self.stems_reaching(answer)}
        part.unfinished, part._met = self.unfinished, set(self._met)
        for own, whole, keys in (
            (part.open, self.open, stems),
            (part.dust_by_stem, self.dust_by_stem, stems),
            (part.proven, self.proven, answers),
            (part.found, self.found, answers),
        ):
            own.update({key: whole[key] for key in sorted(keys) if key in whole})
        return part

    def prove(self, tokens: Tokens, closed: Closed, mass: float) -> None:
        self.proven[closed.answer] += mass
        self.cut_off += mass if closed.is_cut_off else 0.0
        self.unfinished += mass if closed.is_unfinished else 0.0
        self._keep_example(tokens, closed, mass)

    def meet(self, tokens: Tokens, closed: Closed, mass: float, draws: int) -> None:
        """Count a response in the open mass, which that many draws gave."""
        self.draws[closed.answer] += draws
        self.cut_off_draws += draws if closed.is_cut_off else 0
        self.unfinished_draws += draws if closed.is_unfinished else 0
        if not mass or tokens not in self._met:  # A server doesn't tell how likely a draw was.
            self._met.add(tokens)
            self.found[closed.answer] += mass
            self._keep_example(tokens, closed, mass)

    def stems_reaching(self, answer: Answer) -> list[str]:
        """The stems of the open mass that can still reach the answer."""
        stem = self._stem(answer) if self._stem and answer else ""
        return [stem[:length] for length in range(len(stem) + 1)]

    def reach(self, answer: Answer) -> float:
        """The open mass that can still reach the answer."""
        return max(sum(self.open.get(stem, 0.0) for stem in self.stems_reaching(answer)), 0.0)

    def widest_reach(self) -> float:
        """The most open mass that can reach any one answer."""
        widest = 0.0
        way = [("", 0.0)]  # The stems that begin this one, each with all the mass that reaches it.
        for stem, mass in sorted(self.open.items()):
            while not stem.startswith(way[-1][0]):
                way.pop()
            reach = way[-1][1] + mass
            way.append((stem, reach))
            widest = max(widest, reach)
        return widest

    def _keep_example(self, tokens: Tokens, closed: Closed, mass: float) -> None:
        if closed.answer not in self.examples or mass > self.examples[closed.answer].mass:
            self.examples[closed.answer] = Example(mass, closed.text, tokens)
