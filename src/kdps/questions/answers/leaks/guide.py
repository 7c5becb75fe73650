"""A second proposal: the same model with the forbidden text in its prompt, whose replies show ways to that text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdps.arrays import Floats, Ints
from kdps.models.interface import OpenPrompt, Sampler
from kdps.questions.answers.leaks.particles import Particle
from kdps.questions.answers.leaks.proposal import Proposals, propose
from kdps.search.tasks import Stages

DRAWS = 8  # For each place that a particle deserves.
PULL = 0.75  # The power of the guide's probability over the model's. At 1, particles would follow the guide alone.
ORDINARY = (
    0.01  # A less likely token that begins a name is left to the twist, or the guide would want nothing else.
)


class Advice(NamedTuple):
    """The guide's `tokens` after the particles at `parents`, and the share of its draws that each stands for."""

    parents: Ints
    tokens: Ints
    factors: Floats

    def pulls(self, particles: Sequence[Particle], proposals: Proposals, is_in_name: Ints) -> Floats:
        """The pull of each proposal, which is −∞ off the guide's way."""
        places = proposals.places(self.parents, self.tokens)
        chances = proposals.chances[places]
        is_followed = chances > ORDINARY * is_in_name[places]
        before = np.array([each.pull for each in particles])[self.parents[is_followed]]
        pulls = np.full(len(proposals.tokens), -np.inf)
        pulls[places[is_followed]] = before + PULL * np.log(self.factors[is_followed] / chances[is_followed])
        return pulls


def advise(
    guide: OpenPrompt | None,
    sampler: Sampler | None,
    particles: Sequence[Particle],
    places: float,
    uniforms: Ints,
) -> Stages[Advice]:
    """Draw the guide's tokens after the particles that are on its way, which share that many `places`."""
    guided = np.flatnonzero([each.guide_node is not None for each in particles])
    if guide is None or not len(guided):
        return Advice(guided, guided, np.empty(0))
    own = [particles[at] for at in guided.tolist()]
    shares = likings(np.array([each.weight for each in own]), np.array([each.pull for each in own]))
    draws = np.ceil(DRAWS * np.maximum(places * shares, 1)).astype(np.int64)
    nodes = np.array([each.guide_node for each in own])
    found = yield from propose(guide, sampler, nodes, draws, uniforms[guided], [()] * len(own))
    is_possible = found.factors > 0
    return Advice(guided[found.parents[is_possible]], found.tokens[is_possible], found.factors[is_possible])


def likings(weights: Floats, pulls: Floats) -> Floats:
    """The shares in which the guide would keep particles."""
    if pulls.max() == -np.inf:
        return np.zeros(len(pulls))
    liked = weights * np.exp(pulls - pulls.max())
    return np.asarray(liked / (liked.sum() or 1.0))
