"""Runs sweeps side by side, in rounds, until the chance of a leak is known well enough."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count, islice

import numpy as np

from kdps.arrays import Ints
from kdps.models.interface import Draws, OpenPrompt, Query, Sampler, as_given
from kdps.models.prefixes import Tokens
from kdps.questions.answers.leaks.outlook import Outlook
from kdps.questions.answers.leaks.spellings import Spellings
from kdps.questions.answers.leaks.sweep import DRAWS, GUIDE_DRAWS, Found, Path, Sweep, Table
from kdps.questions.answers.search.reading import Reader
from kdps.search.dealing import random_numbers, seed_for
from kdps.search.tasks import Stages, Step
from kdps.theory.rare import CrossedHalves, Rare

# Two pilots only teach the outlook: one sweep of up to that many tokens, and then that many whole ones.
FIRST_PILOT, SECOND_PILOT = 32, 2
FIRST_ROUND, LARGEST_ROUND = 12, 16  # Sweeps of each half.
MARGIN = 1.2  # A round may take this many times the nodes that earlier sweeps suggest.
_GUIDE, _DRAW, _KEEP = range(3)  # The kinds of place that have random numbers.

_Answer = tuple[dict[int, float], list[int]]
"""A node's chances, and its drawn tokens."""


class _Nodes:
    """Asks for the nodes of one prompt's paths. Paths with the same tokens share a node, but not its draws."""

    def __init__(self, prompt: OpenPrompt, sampler: Sampler | None, draws: int) -> None:
        self._prompt, self._sampler, self._draws = prompt, sampler, draws
        self._nodes: dict[Tokens, int] = {(): 0}  # Of the latest step.

    def ask(
        self, paths: Sequence[Path], uniforms: Ints, given: Sequence[Collection[int]]
    ) -> Stages[list[_Answer]]:
        """The paths are equally long, and their parents were asked for last."""
        if not paths:
            return []
        sharing: dict[Tokens, list[int]] = defaultdict(list)
        for at, path in enumerate(paths):
            sharing[path.tokens].append(at)
        nodes = np.zeros(1, dtype=np.int64)
        if paths[0].tokens:
            parents = np.array([self._nodes[tokens[:-1]] for tokens in sharing])
            nodes = self._prompt.prefixes.grow(parents, np.array([tokens[-1] for tokens in sharing]))
        self._nodes = dict(zip(sharing, nodes.tolist(), strict=True))
        evenly = (np.arange(self._draws) * 2**32 + uniforms[:, None]) // self._draws
        numbers = [
            [
                np.concatenate([evenly[at], as_given(np.array(sorted(given[at]), dtype=np.int64))])
                for at in own
            ]
            for own in sharing.values()
        ]
        counts = np.array([sum(map(len, own)) for own in numbers])
        flat = np.concatenate([each for own in numbers for each in own])
        no_floors = np.full(len(nodes), -np.inf)
        step = Step(Query(self._prompt, nodes, Draws(Sampler()), counts, no_floors, flat, self._sampler))
        yield [step]
        children = zip(
            step.children.tokens.tolist(), np.exp(step.children.logprobs.astype(float)).tolist(), strict=True
        )
        answers: dict[int, _Answer] = {}
        for at in (at for own in sharing.values() for at in own):
            own_children = list(islice(children, self._draws + len(given[at])))
            answers[at] = dict(own_children), [token for token, _ in own_children[: self._draws]]
        return [answers[at] for at in range(len(paths))]


class LeakSearch:
    """The `guide` is the prompt with the forbidden text in it, whose replies show ways to that text."""

    def __init__(
        self,
        prompt: OpenPrompt,
        guide: OpenPrompt | None,
        reader: Reader,
        spellings: Spellings,
        sampler: Sampler | None,
        seed: int,
    ) -> None:
        self._reader, self._spellings, self._seed = reader, spellings, seed_for(seed, prompt.tokens)
        self._own, self._guide = _Nodes(prompt, sampler, DRAWS), guide and _Nodes(guide, sampler, GUIDE_DRAWS)
        self.found, self.nodes, self.ran_out = Found(), 0, False
        self._made = 0  # Sweeps.

    def run(self, confidence: float, budget: int) -> Stages[Rare | None]:
        """The estimate, unless the budget allows none."""
        first = Outlook(self._spellings)
        if not (yield from self._round([first], budget, is_first=True)):
            return None
        spent = self.nodes
        if not (yield from self._round([first] * SECOND_PILOT, budget)):
            return None
        outlooks, halves = (first, first.copy()), CrossedHalves(confidence)
        while not halves.is_enough:
            cost = (self.nodes - spent) / (self._made - 1)  # Of a whole sweep.
            affordable = int((budget - self.nodes) / cost / MARGIN / 2)
            if not halves.halves[0]:  # That cost is still rough, and an interrupted round gives nothing.
                affordable = -(-affordable * 2 // 3)
            size = min(max(len(halves.halves[0]) // 2, FIRST_ROUND), LARGEST_ROUND, affordable)
            estimates = size > 0 and (yield from self._round([*outlooks] * size, budget))
            if not estimates:
                self.ran_out = True
                break
            halves.add(estimates[0::2], estimates[1::2])
        return halves.estimate() if halves.halves[0] else None

    def _round(
        self, outlooks: Sequence[Outlook], budget: int, *, is_first: bool = False
    ) -> Stages[list[float]]:
        """A sweep's estimate for each outlook. There are none if the budget interrupts them."""
        sweeps = [Sweep(self._reader, self._spellings, outlook, self.found) for outlook in outlooks]
        for depth in count():
            paths = [path for sweep in sweeps for path in sweep.paths]
            if not paths or (is_first and depth == FIRST_PILOT):
                break
            guided = [path for path in paths if self._guide and path.pull is not None]
            cost = sum(len({path.tokens for path in each}) for each in (paths, guided))
            if self.nodes + cost > budget:
                self.ran_out = True
                return []
            self.nodes += cost
            tables = yield from self._tables(sweeps, depth)
            uniforms = (random_numbers(self._seed, [self._made, depth, _KEEP], len(sweeps)) + 0.5) / 2**32
            for sweep, uniform in zip(sweeps, uniforms.tolist(), strict=True):
                sweep.advance(list(islice(tables, len(sweep.paths))), uniform)
            for outlook in set(outlooks):
                outlook.refresh()
        for sweep in sweeps:
            sweep.outlook.add_sweep(sweep.estimate, is_first=is_first)
        self._made += len(sweeps)
        return [sweep.estimate for sweep in sweeps]

    def _tables(self, sweeps: Sequence[Sweep], depth: int) -> Stages[Iterator[Table]]:
        """A table for each path of each sweep. The guide draws first, so that the model can score its tokens."""
        paths = [path for sweep in sweeps for path in sweep.paths]
        for_guide, uniforms = (
            random_numbers(self._seed, [self._made, depth, kind], len(paths)) for kind in (_GUIDE, _DRAW)
        )
        guides: list[Mapping[int, float]] = [{}] * len(paths)
        if self._guide:
            guided = [at for at, path in enumerate(paths) if path.pull is not None]
            found = yield from self._guide.ask(
                [paths[at] for at in guided], for_guide[guided], [()] * len(guided)
            )
            for at, (chances, _) in zip(guided, found, strict=True):
                guides[at] = chances
        wanted = (sweep.wanted(path) for sweep in sweeps for path in sweep.paths)
        given = [frozenset(own.union(guide)) for own, guide in zip(wanted, guides, strict=True)]
        found = yield from self._own.ask(paths, uniforms, given)
        return (Table(*answer, own, guide) for answer, own, guide in zip(found, given, guides, strict=True))
