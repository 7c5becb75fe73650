"""The intervals of a mean and the rounds that narrow it, by simulation, and pass@k by enumeration."""

import math

import numpy as np
import pytest
from scipy.stats import binom

from kdps.questions.answers.mean import Rounds, first_rate, is_large
from kdps.questions.answers.result import OddsResult
from kdps.theory.means import noiseless_widths, pass_at, population_interval

RUNS = 400
SETS = {
    "rare": lambda random, count: np.full(count, 0.01),
    "mostly wrong": lambda random, count: random.beta(0.3, 3, count),
    "even": lambda random, count: random.beta(2, 2, count),
    "sure either way": lambda random, count: random.beta(0.05, 0.05, count),
    "nearly always": lambda random, count: np.full(count, 0.99),
}


def record(rounds, at, identity, mass, hits, draws):
    share = hits / draws
    part = {"identity": identity, "estimate": mass * share, "share": share, "spread": 1}
    part |= {"open": mass, "most": mass, "draws": draws, "asked": draws}
    rounds.record(OddsResult(index=at, status="bounded", mean_part=part))


def counted(chances, masses, width, random, first=None):
    """The rounds for prompts whose open `masses` are right with these chances, and the draws of each.

    With the `first` round's draws for each prompt, they are limited as by default.
    """
    count = len(chances)
    rounds = Rounds(count, 0.95, width, limited=first is not None, opening=first or 0)
    identities = random.integers(2**50, size=count)
    least = 1 if is_large(width, 0.95, count) else 2
    wanted = np.maximum(np.ceil((first or first_rate(width, 0.95, count)) * masses), least).astype(int)
    hits, draws = np.zeros_like(wanted), np.zeros_like(wanted)
    while wanted.any():
        hits += random.binomial(np.maximum(wanted - draws, 0), chances)
        draws = np.maximum(wanted, draws)
        for at in np.flatnonzero(wanted):
            record(rounds, at, identities[at], masses[at], hits[at], draws[at])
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


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(
    ("count", "first"),
    [
        (30, 2),
        pytest.param(5, 12, marks=pytest.mark.slow),
        pytest.param(30, 7, marks=pytest.mark.slow),
        pytest.param(100, 2, marks=pytest.mark.slow),
        pytest.param(300, 1, marks=pytest.mark.slow),
    ],
)
def test_the_default_has_no_bias_and_both_intervals_hold(name, count, first):
    random, errors, held, held_for_all = np.random.default_rng(0), [], [], []
    of_all = SETS[name](random, 10**6).mean() * 0.75
    for _ in range(RUNS):
        chances, masses = SETS[name](random, count), random.uniform(0.5, 1, count)
        mean, _ = counted(chances, masses, 0.05, random, first)
        truth = np.mean(chances * masses)
        errors.append(mean.estimate - truth)
        held.append(mean.low - 1e-9 <= truth <= mean.high + 1e-9)
        held_for_all.append(mean.population_low <= of_all <= mean.population_high)
    assert abs(np.mean(errors)) < 3.3 * np.std(errors) / math.sqrt(RUNS)
    assert np.mean(held) >= 0.92
    assert np.mean(held_for_all) >= 0.92


@pytest.mark.parametrize("shape", [1.5, 2, 3])
def test_the_default_stops_when_drawing_is_about_a_third_of_the_variance(shape):
    random, shares = np.random.default_rng(0), []
    for _ in range(20):
        chances = random.beta(shape, shape, 100)
        _, draws = counted(chances, np.ones(100), 0.05, random, first=2)
        drawing = np.mean(chances * (1 - chances) / draws)
        shares.append(drawing / (drawing + chances.var()))
    assert 0.28 < np.mean(shares) < 0.45


def test_the_default_draws_no_more_than_its_width_needs():
    """Among equal prompts, drawing is all of the variance however long it goes on."""
    _, draws = counted(np.full(200, 0.5), np.ones(200), 0.05, np.random.default_rng(0), first=2)
    assert draws.sum() < 1.2 * (1.96 / 0.05) ** 2


def test_a_prompts_own_hits_do_not_decide_how_many_draws_it_gets():
    random, went_on = np.random.default_rng(0), []
    for _ in range(60):
        rounds = Rounds(12, 0.95, 0.05, limited=True, opening=3)
        for at, hits in enumerate(random.binomial(3, random.beta(2, 2, 12))):
            record(rounds, at, at, 1.0, hits, 3)
        wanted = set()
        for hits in range(4):
            record(rounds, 0, 0, 1.0, hits, 3)
            wanted.add(rounds.wanted()[0])
        assert len(wanted) == 1
        went_on.append(wanted != {0})
    assert 0 < np.mean(went_on) < 1


def test_a_large_file_with_a_width_gets_no_more_than_two_draws_where_those_are_enough():
    """One draw can't tell these prompts from ones that are right half of the time."""
    mean, draws = counted(np.tile([0.01, 0.99], 150), np.ones(300), 0.05, np.random.default_rng(0))
    assert draws.max() == 2
    assert mean.high - mean.low <= 0.05


def test_the_width_without_noise_is_that_of_the_exact_values():
    random, weights = np.random.default_rng(0), np.full(50_000, 1 / 50_000)
    chances = random.beta(2, 2, 50_000)
    shares = random.binomial(4, chances) / 4
    low, high = population_interval(chances, weights, 0.95)
    widths = noiseless_widths(shares, weights, shares * (1 - shares) / 3, 0.95)
    assert np.allclose(widths, high - low, rtol=0.03)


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
