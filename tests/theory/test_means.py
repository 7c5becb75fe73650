"""The intervals of a mean and the rounds that narrow it, by simulation, and pass@k by enumeration."""

import math

import numpy as np
import pytest
from scipy.stats import binom

from kdps.questions.answers.mean import Rounds, first_rate
from kdps.questions.answers.result import OddsResult
from kdps.theory.means import pass_at, population_interval

RUNS = 400
SETS = {
    "rare": lambda random, count: np.full(count, 0.01),
    "mostly wrong": lambda random, count: random.beta(0.3, 3, count),
    "even": lambda random, count: random.beta(2, 2, count),
    "sure either way": lambda random, count: random.beta(0.05, 0.05, count),
    "nearly always": lambda random, count: np.full(count, 0.99),
}


def counted(chances, masses, width, random):
    """The rounds for prompts whose open `masses` are right with these chances, and the draws of each."""
    rounds, identities = (
        Rounds(len(chances), 0.95, width, limited=False),
        random.integers(2**50, size=len(chances)),
    )
    wanted = np.maximum(np.ceil(first_rate(width, 0.95, len(chances)) * masses), 2).astype(int)
    hits, draws = np.zeros_like(wanted), np.zeros_like(wanted)
    while wanted.any():
        hits += random.binomial(np.maximum(wanted - draws, 0), chances)
        draws = np.maximum(wanted, draws)
        for at in np.flatnonzero(wanted):
            share = hits[at] / draws[at]
            part = {"identity": identities[at], "estimate": masses[at] * share, "share": share, "spread": 1}
            part |= {"open": masses[at], "most": masses[at], "draws": draws[at], "asked": draws[at]}
            rounds.record(OddsResult(index=at, status="bounded", mean_part=part))
        wanted = rounds.wanted()
    return rounds.mean(), draws


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(("count", "width"), [(3, 0.1), (40, 0.08)])
def test_the_rounds_reach_the_width_without_bias_and_the_interval_holds(name, count, width):
    random, errors, held = np.random.default_rng(0), [], []
    for _ in range(RUNS):
        chances = SETS[name](random, count)
        mean, _ = counted(chances, np.ones(count), width, random)
        errors.append(mean.estimate - chances.mean())
        held.append(mean.low - 1e-9 <= chances.mean() <= mean.high + 1e-9)
        assert mean.high - mean.low <= width
        assert mean.population_low <= mean.low <= mean.high <= mean.population_high
    assert abs(np.mean(errors)) < 3.3 * np.std(errors) / math.sqrt(RUNS)
    assert np.mean(held) >= 0.92


def test_draws_go_where_the_mass_is_open_and_are_about_as_few_as_counting_needs():
    random, masses = np.random.default_rng(0), np.tile([1, 0.1], 25)
    _, draws = counted(np.full(50, 0.5), masses, 0.02, random)
    assert draws[::2].mean() / draws[1::2].mean() == pytest.approx(10, rel=0.15)
    assert draws.sum() == pytest.approx((1.96 * masses.mean() / 0.02) ** 2, rel=0.15)


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("count", [10, 100])
def test_the_interval_for_prompts_like_these_holds(name, count):
    random, weights = np.random.default_rng(0), np.full(count, 1 / count)
    truth = SETS[name](random, 10**6).mean()
    samples = (random.binomial(4, SETS[name](random, count)) / 4 for _ in range(2000))
    intervals = [population_interval(values, weights, 0.95) for values in samples]
    assert np.mean([low <= truth <= high for low, high in intervals]) >= 0.935


@pytest.mark.parametrize(
    ("k", "open_mass", "draws"), [(2, 1, 2), (10, 0.8, 12), (100, 0.01, 8), (5, 0.5, 40)]
)
@pytest.mark.parametrize("share", [0.001, 0.4, 1])
def test_pass_at_k_has_the_true_expectation(k, open_mass, draws, share):
    proven = (1 - open_mass) / 100
    mean = sum(
        binom.pmf(hits, draws, share) * pass_at(k, proven, open_mass, hits, draws)
        for hits in range(draws + 1)
    )
    assert mean == pytest.approx(1 - (1 - proven - open_mass * share) ** k, abs=2e-4)


def test_pass_at_k_needs_as_many_draws_as_may_fall_into_the_open_mass():
    assert pass_at(10, 0, 1, 3, 9) is None
