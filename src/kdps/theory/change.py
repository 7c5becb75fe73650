"""The difference between two probabilities of being right, from draws of each that the other may have scored."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from kdps.arrays import Floats
from kdps.theory.means import Noise, normal_quantile


class Sample(NamedTuple):
    """One version's draws from its open `mass`.

    `ratios` has the other version's probability of each over its own. They are all 0 if draws are not paired.
    """

    mass: float
    right: Floats
    unfinished: Floats
    ratios: Floats

    @property
    def size(self) -> int:
        return len(self.right)

    @property
    def rate(self) -> float:
        """Its draws for each unit of mass."""
        return self.size / self.mass if self.size else 0.0

    @property
    def share(self) -> float:
        """That of the right draws."""
        return float(self.right.sum()) / max(self.size, 1)

    @property
    def variance(self) -> float:
        """That of one plain draw, times the mass."""
        return self.mass * self.share * (1 - self.share) * self.size / max(self.size - 1, 1)


class Change(NamedTuple):
    """An estimate, and how far `below` and `above` it unfinished and unexplored replies could put the truth.

    Its noise has a `variance` and an absolute third moment (`skew`), and no draw moves it by more than `weight`.
    The truth is certainly between `least` and `most`. `before` estimates the first probability.
    """

    estimate: float = 0.0
    below: float = 0.0
    above: float = 0.0
    variance: float = 0.0
    skew: float = 0.0
    weight: float = 0.0
    least: float = 0.0
    most: float = 0.0
    before: float = 0.0

    def half_width(self, z: float, growth: float = 1.0) -> float:
        """How far noise may have moved the estimate, if there were `growth` times as many draws."""
        noise = Noise(self.variance / growth, self.skew / growth**2, self.weight / growth)
        return float(noise.half_widths(z)[1])

    def interval(self, z: float) -> tuple[float, float]:
        half_width = self.half_width(z)
        low = self.estimate - self.below - half_width
        high = self.estimate + self.above + half_width
        return self.possible(low), self.possible(high)

    def possible(self, value: float) -> float:
        """The nearest value that the truth could have."""
        return min(max(value, self.least), self.most)


def weighted_sum(terms: Iterable[tuple[float, Change]]) -> Change:
    """The sum of independent changes, each times its factor."""
    factors, changes = zip(*terms, strict=True)
    powers = np.array([{"variance": 2, "skew": 3}.get(name, 1) for name in Change._fields])
    scaled = np.array(changes) * np.array(factors)[:, None] ** powers
    weight = float(scaled[:, Change._fields.index("weight")].max())
    return Change(*scaled.sum(axis=0).tolist())._replace(weight=weight)


def mean_change(changes: Sequence[Change]) -> Change:
    return weighted_sum((1 / len(changes), each) for each in changes)


def drawn_change(first: Sample, second: Sample) -> Change:
    """The second's right mass less the first's, without bias. A version with open mass needs two draws or more.

    A reply with the probabilities p and q counts (q − p) / (ap + bq), where a and b are the versions' rates. That
    is bounded even where p or q is 0. It multiplies whether the reply is right less the mean of the other draws,
    so that replies which merely trade probability with equally right ones add no noise.
    """
    drawn = [sample for sample in (first, second) if sample.size]
    if not drawn:
        return Change()
    is_paired = any(sample.ratios.any() for sample in drawn)
    centre = fmean(sample.share for sample in drawn) if is_paired else 0.0
    terms = [(1.0, Change(estimate=centre * (second.mass - first.mass), before=first.mass * first.share))]
    for sign, own, other in (-1, first, second), (1, second, first):
        if not own.size:
            continue
        ratios = own.ratios if other.size else 0 * own.ratios
        units = 1 / (own.rate + other.rate * ratios)
        own_pull = (own.right - own.share) / (own.size - 1) / len(drawn) if is_paired else 0.0
        values = sign * (1 - ratios) * units * (own.right - (centre - own_pull))
        # An unfinished reply may be right under one version and wrong under the other.
        own_doubt = own.unfinished * units
        other_doubt = own.unfinished * units * ratios
        below, above = (own_doubt, other_doubt) if own is first else (other_doubt, own_doubt)
        variance, skew = np.max([_moments(values - below), _moments(values + above)], axis=0)
        estimate, down, up = (float(each.sum()) for each in (values, below, above))
        terms.append((1.0, Change(estimate, down, up, float(variance), float(skew), weight=1 / own.rate)))
    return weighted_sum(terms)


def given_change(mass: float, shares: Floats, right: Floats, unfinished: Floats, *, is_first: bool) -> Change:
    """One version's part in the change, from all the draws that it has. Each counts with its share of the `mass`.

    A single draw shows no variance, which is then left to the caller.
    """
    if not len(shares):
        return Change()
    estimate = mass * float(shares @ right)
    doubt = mass * float(shares @ unfinished)
    ends = (mass * shares * (hits - shares @ hits) for hits in (right, right + unfinished))
    variance, skew = np.max([_moments(end) for end in ends], axis=0) if len(shares) > 1 else (0.0, 0.0)
    noise = Change(variance=float(variance), skew=float(skew), weight=mass * float(shares.max()))
    if is_first:
        return noise._replace(estimate=-estimate, below=doubt, least=-mass, before=estimate)
    return noise._replace(estimate=estimate, above=doubt, most=mass)


def _moments(values: Floats) -> tuple[float, float]:
    """The variance and the absolute third moment of the sum of independent draws that had these values."""
    size = len(values)
    deviations = np.abs(values - values.mean()) * size / (size - 1)
    return float(np.sum(deviations**2) * (size - 1) / size), float(np.sum(deviations**3) * (size - 1) / size)


def kept_variance(samples: Iterable[Sample]) -> float:
    """About the share of the variance that pairing leaves: the mean of ((q − p) / (q + p))² over both versions.

    That equals the mean of (p − q) / (p + q) over the draws of one, which is all that this needs.
    """
    total = mass = 0.0
    for sample in samples:
        if sample.size:
            total += float(np.sum((1 - sample.ratios) / (1 + sample.ratios))) / sample.rate
            mass += sample.mass
    return max(total / mass, 0.0) if mass else 1.0


def quantile_at_look(confidence: float, look: int) -> float:
    """The z of the first, second or later look, such that all their intervals hold together."""
    return normal_quantile(1 - (1 - confidence) / (look * (look + 1)))


def growth_for(change: Change, z: float, half_width: float) -> float:
    """How many times as many draws would bring the noise down to that half_width. Infinite if none would."""
    growths = (1.05**step for step in range(500))
    return next((growth for growth in growths if change.half_width(z, growth) <= half_width), math.inf)
