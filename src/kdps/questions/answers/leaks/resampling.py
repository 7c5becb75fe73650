"""Which proposals become particles. Any chances of being kept leave the estimate unbiased."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Floats, Ints
from kdps.questions.answers.leaks.particles import NO_STRATUM, Particle
from kdps.questions.answers.leaks.proposal import Proposals
from kdps.questions.answers.leaks.twist import IN_NO_NAME, Twisted

# The places that are not given out by weight alone: that share of all, up to that many.
STEERED_SHARE = 3 / 4
MOST_STEERED = 1200
# Shares of those.
BY_TWIST = 1 / 7  # For each stage on the way to a name.
BY_GUIDE = 1 / 9  # Each takes a second node, of the guide.
BY_STRATUM = 1 / 6  # In equal parts for all strata, however light.
BY_PROBABILITY = (
    1 / 8
)  # For the likeliest prefixes, as in beam search. One that the model recites is soon among them.
RARE = 0.003  # A share of all the weight.
GOLDEN = (math.sqrt(5) - 1) / 2


def guided_places(width: float) -> float:
    return BY_GUIDE * _steered(width)


def strata_of(particles: Sequence[Particle], proposals: Proposals, weights: Floats) -> Ints:
    """Each proposal's latest rare token, unless the proposals that share it are not rare together.

    So the replies that have taken one rare turn stay together, whatever came before it and comes after it.
    """
    inherited = np.array([each.stratum for each in particles])[proposals.parents]
    strata = np.where(_is_rare(proposals.tokens, weights), proposals.tokens, inherited)
    return np.where(_is_rare(strata, weights), strata, NO_STRATUM)


def inclusion_chances(
    particles: Sequence[Particle],
    proposals: Proposals,
    weights: Floats,
    strata: Ints,
    twisted: Twisted,
    likings: Floats,
    width: float,
    least: float,
) -> Floats:
    """The chance that each proposal is kept, such that they take up to about `width` nodes.

    `likings` are the guide's shares. Proposals that together promise less than `least` get fewer places.
    """
    steered = _steered(width)
    kinds = np.where(strata == NO_STRATUM, proposals.tokens, strata)
    within_kind = weights / np.maximum(_totals(kinds, weights), least)
    promises = weights * twisted.twists
    by_twist = steered * BY_TWIST * promises / np.maximum(_totals(twisted.stages, promises), least)
    is_in_name = twisted.stages != IN_NO_NAME

    ordinary = (
        (width - steered) * _shares(weights)
        + steered * BY_STRATUM * _shares(within_kind)
        + by_twist * ~is_in_name
    )
    # As replies end, the effort falls more slowly than their weight, since a rare route is then cheap to follow.
    effort = math.sqrt(min(weights.sum(), 1.0))
    may_add = min(weights[likings > 0].sum() / least, 1.0)
    by_guide = guided_places(width) * may_add * likings
    chances = np.minimum(effort * ordinary + by_twist * is_in_name + by_guide, 1.0)
    chances[_likeliest(particles, proposals, weights, round(effort * steered * BY_PROBABILITY))] = 1.0
    room = width - guided_places(width)
    if chances.sum() > room:
        chances *= room / chances.sum()
    return np.asarray(chances)


def resample(
    particles: Sequence[Particle], proposals: Proposals, chances: Floats, strata: Ints, uniform: float
) -> Ints:
    """The places of the proposals that are kept, each with its chance.

    Resampling is systematic within each stratum, so a route that many prefixes lead to gets its due. Outside of
    them it is systematic within each parent, so a line of descent seldom dies out by bad luck. The parents'
    offsets form a lattice, in which those that end alike are neighbours, and so go on in different ways.
    """
    is_kept = chances >= 1

    rare = np.flatnonzero(~is_kept & (strata != NO_STRATUM))
    rare = rare[strata[rare].argsort(kind="stable")]
    common = np.flatnonzero(~is_kept & (strata == NO_STRATUM))
    is_kept[rare] = _systematic(chances[rare], np.zeros_like(rare), np.array([uniform]))

    last_tokens = np.array([each.tokens[-1] if each.tokens else 0 for each in particles])
    ranks = last_tokens.argsort(kind="stable").argsort()
    is_kept[common] = _systematic(chances[common], proposals.parents[common], uniform + GOLDEN * ranks)
    return np.flatnonzero(is_kept)


def _systematic(chances: Floats, groups: Ints, offsets: Floats) -> NDArray[np.bool_]:
    """Lay each group's chances end to end from its offset, and say which cover a whole number."""
    totals = np.bincount(groups, chances)
    ends = chances.cumsum() - (totals.cumsum() - totals)[groups] + offsets[groups] % 1
    return np.asarray(np.floor(ends) > np.floor(ends - chances))


def _likeliest(particles: Sequence[Particle], proposals: Proposals, weights: Floats, count: int) -> Ints:
    """The places of that many proposals that go on, by their prefixes' own probabilities."""
    places = np.flatnonzero(weights)
    before = np.array([each.logprob for each in particles])[proposals.parents[places]]
    return places[np.argsort(-before - np.log(proposals.chances[places]), kind="stable")[:count]]


def _is_rare(labels: Ints, weights: Floats) -> NDArray[np.bool_]:
    return np.asarray(_totals(labels, weights) < RARE * weights.sum())


def _totals(labels: Ints, values: Floats) -> Floats:
    """For each entry, the sum of all that have its label."""
    places = labels - labels.min()
    return np.asarray(np.bincount(places, values)[places], dtype=float)


def _steered(width: float) -> float:
    return min(STEERED_SHARE * width, MOST_STEERED)


def _shares(values: Floats) -> Floats:
    return np.asarray(values / (values.sum() or 1.0))
