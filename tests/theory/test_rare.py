import numpy as np
import pytest
from scipy.stats import binomtest

from chain import assert_unbiased
from kdps.theory.rare import CrossedHalves, at_most, counted_share


@pytest.mark.parametrize("sigma", [0.5, 1.5])
def test_halves_that_stop_on_what_they_see_are_unbiased_and_cover(sigma):
    random, found = np.random.default_rng(0), []
    for _ in range(1500):
        halves = CrossedHalves(0.95)
        while not (halves.halves[0] and halves.is_enough):
            halves.add(*random.lognormal(-(sigma**2) / 2, sigma, (2, 8)).tolist())
        found.append(halves.estimate())
    assert_unbiased([each.p for each in found], 1)
    assert np.mean([each.low <= 1 <= each.high for each in found]) > 0.93


def test_one_estimate_that_carries_the_others_is_named():
    halves = CrossedHalves(0.95)
    halves.add([1.0] * 7 + [100.0], [1.0] * 8)
    assert (halves.is_enough, halves.estimate().is_rough) == (False, True)


@pytest.mark.parametrize("hits", [0, 3, 20])
def test_a_count_has_the_exact_interval(hits):
    exact = binomtest(hits, 20).proportion_ci(0.9)
    assert counted_share(hits, 20, 0.9)[:3] == pytest.approx((hits / 20, exact.low, exact.high))
    assert (1 - at_most(0, 20)) ** 20 == pytest.approx(1e-6)
