"""The paired estimate, against every possible set of draws from small distributions."""

import math
from itertools import product

import numpy as np
import pytest

from kdps.theory.change import Change, Sample, drawn_change, growth_for, kept_variance, quantile_at_look
from kdps.theory.means import normal_quantile


def every_sample(own, other, right, size):
    """Each ordered set of that many draws from the open masses `own`, with its probability."""
    for drawn in map(list, product(np.flatnonzero(own), repeat=size)):
        sample = Sample(own.sum(), right[drawn], np.zeros(size), other[drawn] / own[drawn])
        yield math.prod(own[drawn] / own.sum()), sample


@pytest.mark.parametrize("seed", range(8))
def test_the_estimate_is_unbiased_whatever_the_rates_and_where_a_reply_is_impossible(seed):
    chance = np.random.default_rng(seed)
    p, q = (chance.dirichlet(np.ones(4)) * chance.uniform(0.2, 1) for _ in range(2))
    p[seed % 4] = q[(seed + 1) % 4] = 0
    right, sizes = np.array([1.0, 0, 1, 0]), chance.integers(2, 4, 2)
    pairs = product(every_sample(p, q, right, sizes[0]), every_sample(q, p, right, sizes[1]))
    mean = sum(a * b * drawn_change(first, second).estimate for (a, first), (b, second) in pairs)
    assert mean == pytest.approx((q - p) @ right, abs=1e-12)


def test_one_versions_draws_tell_how_much_variance_pairing_leaves():
    p, q = np.array([0.5, 0.3, 0.2, 0]), np.array([0.3, 0.4, 0, 0.3])
    expected = ((q - p) / (q + p)) ** 2 @ (p + q) / 2
    sample = Sample(1.0, np.zeros(10), np.zeros(10), np.repeat(q[:3] / p[:3], [5, 3, 2]))
    assert kept_variance([sample]) == pytest.approx(expected)


def test_draws_that_all_agree_leave_room_for_a_reply_that_none_has_met():
    same = Sample(1.0, np.ones(100), np.zeros(100), np.ones(100))
    low, high = drawn_change(same, same)._replace(least=-1, most=1).interval(normal_quantile(0.95))
    assert (1 + low) ** 100 < 0.025
    assert high == -low < 0.04


def test_all_looks_together_miss_no_more_often_than_the_confidence_allows():
    misses = (math.erfc(quantile_at_look(0.9, look) / math.sqrt(2)) for look in range(1, 1000))
    assert 0.099 < sum(misses) < 0.1


def test_halving_the_width_takes_four_times_the_draws():
    change = Change(variance=1e-4, weight=1e-9)
    assert growth_for(change, 2, change.half_width(2) / 2) == pytest.approx(4, rel=0.05)
    assert growth_for(change, 2, 0) == math.inf
