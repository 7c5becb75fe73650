import numpy as np
import pytest
from scipy.stats import binomtest

from kdps.theory.rare import LEAST_LINE, Genealogy, at_most, counted_share


def thinned(random, lines, kept):
    """Equally likely lines of 4 hits each. Lines are kept by that chance, and their hits by one half."""
    genealogy = Genealogy()
    genealogy.add_generation()
    survivors = random.binomial(lines, kept)
    for _ in range(survivors):
        genealogy.add_particle(0, kept)
    genealogy.add_generation()
    for parent in range(survivors):
        for _ in range(random.binomial(4, 0.5)):
            genealogy.add_hit(parent, kept / 2, 1 / (4 * lines) / (kept / 2))
    return genealogy.estimate(0.95)


@pytest.mark.parametrize("kept", [0.02, 0.2])
def test_the_interval_from_a_genealogy_covers(kept):
    random = np.random.default_rng(0)
    found = [thinned(random, 300, kept) for _ in range(500)]
    assert np.mean([each.low <= 1 <= each.high for each in found]) > 0.95


def test_a_genealogy_gives_the_spread_of_the_estimates():
    random = np.random.default_rng(0)
    found = [thinned(random, 400, 0.5) for _ in range(300)]
    spread = np.std([each.p for each in found])
    below = np.mean([each.p * (1 - LEAST_LINE) - each.low for each in found])
    assert below == pytest.approx(1.96 * spread, rel=0.2)


def one_hit(survival):
    genealogy = Genealogy()
    genealogy.add_generation()
    genealogy.add_hit(0, survival, 1e-3)
    return genealogy.estimate(0.95)


def test_one_lucky_hit_is_rough_and_shows_no_lower_end():
    assert one_hit(1e-3).is_rough
    assert one_hit(1e-3).low < 1e-9


def test_a_hit_that_was_certain_is_sharp():
    assert not one_hit(1.0).is_rough
    assert one_hit(1.0).high < 2 * one_hit(1.0).low


@pytest.mark.parametrize("hits", [0, 3, 20])
def test_a_count_has_the_exact_interval(hits):
    exact = binomtest(hits, 20).proportion_ci(0.9)
    assert counted_share(hits, 20, 0.9)[:3] == pytest.approx((hits / 20, exact.low, exact.high))
    assert (1 - at_most(0, 20)) ** 20 == pytest.approx(1e-6)
