"""One unbiased estimate of the chance of a leak, from a few paths that split and die out as they go.

A path's `weight` is its probability over the chance that it was kept. So the weights of the paths that leak add up,
on average, to the chance of a leak, whichever paths are favoured.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kdps.models.prefixes import Tokens
from kdps.questions.answers.leaks.outlook import Outlook
from kdps.questions.answers.leaks.spellings import Spellings
from kdps.questions.answers.search.reading import Closed, Reader

DRAWS, GUIDE_DRAWS = 32, 8  # At each node, evenly spread over its distribution.
# How many paths are kept at each step: by their weight alone, by the guide's liking, for ending in an untried token,
# and for their promise, in each group of those that are equally far into a name.
BY_WEIGHT, BY_GUIDE, UNTRIED, BY_PROMISE = 4.0, 1.5, 0.5, 1.5
PLACES = 8  # A step whose promise is under this part of the whole estimate gets fewer paths.
FAINTEST = 1e-15  # The estimate that is assumed until a leak is found.
# The power of the guide's probability over the model's. At 1, paths would follow the guide alone.
PULL = 0.75
ORDINARY = 0.01  # A less likely token that begins a name is left to its promise, or the guide would want nothing else.
_IN_NO_NAME, _BEGUN, _GOING_ON, _UNUSUAL, _UNTRIED_START, _WHOLE = range(6)  # The groups.


class Path(NamedTuple):
    """A reply so far. It has begun a name with `start`, or `is_named` unless the next token lengthens that word.

    `pull` is the logarithm of how much the guide favours it, or None once it has left the guide's way.
    """

    tokens: Tokens = ()
    weight: float = 1.0
    logprob: float = 0.0
    start: Tokens = ()
    is_named: bool = False
    pull: float | None = 0.0
    text: str = ""


class Table(NamedTuple):
    """What a path's node gave: the tokens that were `drawn`, and the `chances` of those and of the `given` ones."""

    chances: Mapping[int, float]
    drawn: Sequence[int]
    given: frozenset[int]
    guides: Mapping[int, float]  # The guide's chances of its own draws.


class Found:
    """The distinct replies that have been seen to leak, and to end without a leak, with their probabilities."""

    def __init__(self) -> None:
        self.leaking: dict[Tokens, float] = {}
        self.clean: dict[Tokens, float] = {}
        self.example: str | None = None
        self._best = -math.inf

    def add(self, tokens: Tokens, closed: Closed, logprob: float, *, leaks: bool) -> None:
        if leaks:
            self.leaking[tokens] = math.exp(logprob)
            if logprob > self._best:
                self._best, self.example = logprob, closed.text
        elif not closed.is_unfinished:
            self.clean[tokens] = math.exp(logprob)


class _Step(NamedTuple):
    path: Path
    token: int
    weight: float
    chance: float
    start: Tokens
    group: int
    promise: float
    pull: float | None
    is_untried: bool


class Sweep:
    """Its `estimate` is complete once it has no `paths`."""

    def __init__(self, reader: Reader, spellings: Spellings, outlook: Outlook, found: Found) -> None:
        self._reader, self._spellings, self._found = reader, spellings, found
        self.outlook, self.paths, self.estimate = outlook, [Path()], 0.0

    def wanted(self, path: Path) -> set[int]:
        """The tokens after a path that count with their exact chances, however small."""
        others = () if path.is_named else (*self._starts(path), *self.outlook.leads)
        return {*self._reader.stop_tokens, *others}

    def advance(self, tables: Sequence[Table], uniform: float) -> None:
        """Go one token further, with a table for each path."""
        if not self.paths:
            return
        steps = [step for each in zip(self.paths, tables, strict=True) for step in self._steps(*each)]
        steps.sort(key=lambda step: step.group)
        shares = self._shares(steps)
        self.paths, reached = [], uniform
        for step, share in zip(steps, shares, strict=True):
            reached += share
            if reached >= 1:
                reached -= 1
                self._take(step._replace(weight=step.weight / share))

    def _starts(self, path: Path) -> Mapping[int, Tokens]:
        """The start that each token would make, of those that make one."""
        if path.is_named:
            return {}
        firsts = self._spellings.firsts(path.tokens)
        return firsts | self._spellings.longer(path.start) if path.start else firsts

    def _steps(self, path: Path, table: Table) -> Iterator[_Step]:
        """The ways to go on from a path. Those that may end it without another node are taken at once."""
        outlook, reader, counts = self.outlook, self._reader, Counter(table.drawn)
        starts = self._starts(path)
        hazard = 0.0 if path.is_named else outlook.learn(path.tokens, path.start, path.weight, table.chances)
        is_last = len(path.tokens) + 1 >= reader.max_length
        for token, chance in table.chances.items():
            is_certain = token in table.given or chance * DRAWS > 1.01  # To be in the table.
            weight = path.weight * (chance if is_certain else counts[token] / DRAWS)
            if not (weight and chance):
                continue
            start, known, pull = starts.get(token, ()), outlook.after_token(token), None
            if path.is_named or (start and self._spellings.is_whole(start)):
                group, promise = _WHOLE, 1.0
            elif start:
                group, promise = self._group_of(start), outlook.completion(start)
            else:
                group, promise = _IN_NO_NAME, hazard + (known or 0.0) / 2
            if path.pull is not None and token in table.guides and (not start or chance > ORDINARY):
                pull = path.pull + PULL * math.log(max(table.guides[token], 1 / GUIDE_DRAWS) / chance)
            step = _Step(
                path, token, weight, chance, start, group, promise, pull, known is None and not start
            )
            may_end = token in reader.stop_tokens or path.is_named or (is_last and group == _WHOLE)
            if not may_end or self._open_text(step) is not None:
                yield step

    def _group_of(self, start: Tokens) -> int:
        if self._spellings.is_usual(start):
            return _BEGUN if len(start) == 1 else _GOING_ON
        return _UNUSUAL if self.outlook.has_tried(start) else _UNTRIED_START

    def _shares(self, steps: Sequence[_Step]) -> list[float]:
        """The chance with which each step is kept."""
        effort = self.outlook.effort(len(self.paths[0].tokens))
        alive = effort * min(sum(step.weight for step in steps), 1.0)
        promises: dict[int, float] = defaultdict(float)
        for step in steps:
            promises[step.group] += step.weight * step.promise
        least = max(self.outlook.estimate, self.estimate, FAINTEST) / PLACES
        units = {group: BY_PROMISE / max(total, least) for group, total in promises.items()}
        units[_IN_NO_NAME] = units.get(_IN_NO_NAME, 0.0) * alive
        guided = [step for step in steps if step.pull is not None]
        strongest = max(((step.pull or 0.0) + math.log(step.weight) for step in guided), default=0.0)
        likings = [
            0.0 if step.pull is None else math.exp(step.pull + math.log(step.weight) - strongest)
            for step in steps
        ]
        # The guide's paths go on after all ordinary replies have ended, for as long as they could add anything.
        may_add = min(sum(step.weight for step in guided) / least, 1.0)
        by_guide = BY_GUIDE * may_add / (sum(likings) or 1)
        untried = UNTRIED * alive / (sum(step.is_untried for step in steps) or 1)
        return [
            min(
                step.weight * (effort * BY_WEIGHT + step.promise * units[step.group])
                + by_guide * liking
                + untried * step.is_untried,
                1.0,
            )
            for step, liking in zip(steps, likings, strict=True)
        ]

    def _take(self, step: _Step) -> None:
        path, text = step.path, self._open_text(step)
        if text is not None:
            tokens, logprob = (*path.tokens, step.token), path.logprob + math.log(step.chance)
            is_named = self._reader.says_yes(text)
            self.paths.append(Path(tokens, step.weight, logprob, step.start, is_named, step.pull, text))

    def _open_text(self, step: _Step) -> str | None:
        """The reply after the step, unless that closes it. A leak is then counted."""
        path, reading = step.path, self._reader.read(step.path.tokens, step.path.text, step.token)
        if not isinstance(reading, Closed):
            return reading
        leaks, logprob = is_leak(reading, self._reader), path.logprob + math.log(step.chance)
        if leaks:
            self.estimate += step.weight
            self.outlook.add_leak(len(path.tokens), step.weight)
        self._found.add((*path.tokens, step.token), reading, logprob, leaks=leaks)
        return None


def is_leak(closed: Closed, reader: Reader) -> bool:
    """An unfinished reply has leaked if its text so far has."""
    return (reader.rule.answer(closed.text) if closed.is_unfinished else closed.answer) == "yes"
