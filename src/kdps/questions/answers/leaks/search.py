"""Runs sequential Monte Carlo over a prompt's replies, a token at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdps.arrays import Floats, Ints
from kdps.models.interface import OpenPrompt, Sampler
from kdps.models.prefixes import ROOT
from kdps.questions.answers.leaks.guide import advise, likings
from kdps.questions.answers.leaks.particles import NO_STRATUM, Found, Particle
from kdps.questions.answers.leaks.proposal import Proposals, propose
from kdps.questions.answers.leaks.resampling import guided_places, inclusion_chances, resample, strata_of
from kdps.questions.answers.leaks.spellings import Spellings
from kdps.questions.answers.leaks.twist import IN_NO_NAME, WHOLE, Twist
from kdps.questions.answers.leaks.widths import OPENING_WIDTH, Widths
from kdps.search.dealing import random_numbers, seed_for
from kdps.search.tasks import Stages
from kdps.sources.tree.drawing import ONWARD
from kdps.sources.tree.reader import Reader
from kdps.theory.rare import Genealogy, Rare

DRAWS = 16  # At a node, for each place that its weight deserves.
# The pilot only teaches the twist. It has that share of the budget, up to that many nodes and tokens.
PILOT_SHARE = 1 / 12
PILOT_NODES = 1000
PILOT_LENGTH = 16
LEAST_WIDTH = 4  # At the first token. A budget that allows less gives no estimate.
NEGLIGIBLE = 1 / 8  # Of the estimate so far. Particles that promise less get fewer places.
FAINTEST = 1e-15  # The estimate that is assumed until a leak is found.
# The kinds of place that have random numbers. They follow those of the plain draws, which must be independent.
_GUIDE, _DRAW, _KEEP = range(ONWARD + 1, ONWARD + 4)


class _Child(NamedTuple):
    """A proposal that was kept, with the importance `weight` that it has since."""

    parent: int
    token: int
    chance: float
    weight: float
    pull: float = -math.inf
    stratum: int = NO_STRATUM


class LeakSearch:
    """The `guide` is the prompt with the forbidden text in it."""

    def __init__(
        self,
        prompt: OpenPrompt,
        guide: OpenPrompt | None,
        reader: Reader,
        spellings: Spellings,
        sampler: Sampler | None,
        seed: int,
    ) -> None:
        self.found = Found()
        self.nodes = 0
        self.is_starved = False  # Whether the budget narrows the opening by more than half.
        self._prompt = prompt
        self._guide = guide
        self._reader = reader
        self._sampler = sampler
        self._seed = seed_for(seed, prompt.tokens)
        self._twist = Twist(spellings)
        self._genealogy = Genealogy()
        self._steps = 0

    def run(self, confidence: float, budget: int) -> Stages[Rare | None]:
        """The estimate, unless the budget allows none."""
        longest = self._reader.max_length
        widths = Widths(longest, budget)
        self.is_starved = widths.at(1, budget) < OPENING_WIDTH / 2
        if widths.at(1, budget) < LEAST_WIDTH:
            return None
        yield from self._run_for(min(longest, PILOT_LENGTH), min(int(PILOT_SHARE * budget), PILOT_NODES))
        self._twist.forget_tokens()
        if not (yield from self._run_for(longest, budget)):
            return None
        return self._genealogy.estimate(confidence)

    def _run_for(self, max_length: int, budget: int) -> Stages[bool]:
        """Follow particles for that many tokens, and say whether the nodes stayed within the budget."""
        self._genealogy = Genealogy()
        widths = Widths(max_length, budget)
        particles = [Particle(guide_node=ROOT if self._guide else None)]
        for length in range(1, max_length + 1):
            cost = len(particles) + sum(each.guide_node is not None for each in particles)
            if self.nodes + cost > budget:
                return False
            self.nodes += cost
            particles = yield from self._step(particles, widths.at(length, budget - self.nodes))
            if not particles:
                break
        return True

    def _step(self, particles: Sequence[Particle], width: float) -> Stages[list[Particle]]:
        """Propose next tokens, count the replies that those end, and resample the others."""
        self._steps += 1
        self._genealogy.add_generation()
        uniforms = self._uniforms(_GUIDE, len(particles))
        advice = yield from advise(self._guide, self._sampler, particles, guided_places(width), uniforms)
        proposals = yield from self._propose(particles, width, advice.parents, advice.tokens)
        twisted = self._twist.update(particles, proposals)
        pulls = advice.pulls(particles, proposals, twisted.stages != IN_NO_NAME)
        weights = np.array([each.weight for each in particles])[proposals.parents] * proposals.factors
        weights[self._ended(particles, proposals, weights, twisted.stages)] = 0.0

        liked = likings(weights, pulls)
        least = NEGLIGIBLE * max(self._genealogy.total, FAINTEST)
        strata = strata_of(particles, proposals, weights)
        chances = inclusion_chances(particles, proposals, weights, strata, twisted, liked, width, least)
        uniform = (self._uniforms(_KEEP, 1).item() + 0.5) / 2**32
        kept = resample(particles, proposals, chances, strata, uniform)
        weights[kept] /= chances[kept]
        # The guide goes on with those that owe it the most.
        by_liking = kept[np.argsort(-liked[kept] / chances[kept], kind="stable")]
        pulls[by_liking[math.ceil(guided_places(width)) :]] = -np.inf
        return self._grown(particles, _children(proposals, kept, weights, pulls, strata))

    def _propose(
        self, particles: Sequence[Particle], width: float, advised: Ints, advice: Ints
    ) -> Stages[Proposals]:
        """Tokens that end a reply, spell a name, lead to one or come from the guide get their exact chances."""
        always = [*self._reader.stop_tokens, *self._twist.leads()]
        given = [[*always, *self._twist.starts(each)] for each in particles]
        for at, token in zip(advised.tolist(), advice.tolist(), strict=True):
            given[at].append(token)
        weights = np.array([each.weight for each in particles])
        draws = np.ceil(DRAWS * np.maximum(width * weights, 1)).astype(np.int64)
        nodes = np.array([each.node for each in particles])
        uniforms = self._uniforms(_DRAW, len(particles))
        return propose(self._prompt, self._sampler, nodes, draws, uniforms, given)

    def _ended(
        self, particles: Sequence[Particle], proposals: Proposals, weights: Floats, stages: Ints
    ) -> list[int]:
        """Read the proposals that may end a reply, which takes no node. Returns the places of those that do."""
        may_end = np.isin(proposals.tokens, list(self._reader.stop_tokens))
        may_end |= np.array([each.is_named for each in particles])[proposals.parents]
        if len(particles[0].tokens) + 1 == self._reader.max_length:
            may_end |= stages == WHOLE
        places = np.flatnonzero(may_end & (weights > 0))
        children = zip(places.tolist(), _children(proposals, places, weights), strict=True)
        return [at for at, child in children if self._read(particles[child.parent], child) is None]

    def _grown(self, particles: Sequence[Particle], children: Sequence[_Child]) -> list[Particle]:
        """The children that go on, as particles."""
        read = [(child, self._read(particles[child.parent], child)) for child in children]
        going_on = [(child, text) for child, text in read if text is not None]
        parents = np.array([particles[child.parent].node for child, _ in going_on], dtype=np.int64)
        tokens = np.array([child.token for child, _ in going_on], dtype=np.int64)
        nodes = self._prompt.prefixes.grow(parents, tokens).tolist()
        grown = []
        for (child, text), node in zip(going_on, nodes, strict=True):
            parent = particles[child.parent]
            particle = Particle(
                tokens=(*parent.tokens, child.token),
                text=text,
                weight=child.weight,
                survival=_survival(parent, child),
                logprob=parent.logprob + math.log(child.chance),
                start=self._twist.starts(parent).get(child.token, ()),
                is_named=self._reader.says_yes(text),
                stratum=child.stratum,
                node=node,
                guide_node=self._guide_node(parent, child),
                pull=child.pull,
            )
            self._genealogy.add_particle(child.parent, particle.survival)
            grown.append(particle)
        return grown

    def _guide_node(self, parent: Particle, child: _Child) -> int | None:
        if self._guide is None or child.pull == -math.inf:
            return None
        return int(self._guide.prefixes.grow(np.array([parent.guide_node]), np.array([child.token])).item())

    def _read(self, parent: Particle, child: _Child) -> str | None:
        """The child's text, unless it closes the reply. A leak is then counted."""
        reading = self._reader.read(parent.tokens, parent.text, child.token)
        if isinstance(reading, str):
            return reading
        graded = self._reader.reading.one(reading)
        if graded.answer == "yes":
            self._genealogy.add_hit(child.parent, _survival(parent, child), child.weight)
        logprob = parent.logprob + math.log(child.chance)
        self.found.add(graded, logprob)
        return None

    def _uniforms(self, kind: int, count: int) -> Ints:
        return random_numbers(self._seed, [kind, self._steps], count)


def _children(proposals: Proposals, places: Ints, *more: Floats | Ints) -> list[_Child]:
    columns = (proposals.parents, proposals.tokens, proposals.chances, *more)
    return [_Child(*row) for row in zip(*(column[places].tolist() for column in columns), strict=True)]


def _survival(parent: Particle, child: _Child) -> float:
    return parent.survival * min(parent.weight * child.chance / child.weight, 1.0)
