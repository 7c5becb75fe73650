import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from kdps.theory.bounds import PaperBounds, draws_needed, local_confidence, local_error, share_interval
from kdps.theory.strata import stratum


def test_the_papers_bounds_are_as_stated():
    paper = PaperBounds(k=100, best_logprob=math.log(0.02), diameter=3)
    tail = 0.98**100
    assert paper.tail == pytest.approx(tail)
    assert paper.error(0.1) == pytest.approx(18 * math.sqrt(math.log(40) / 200))
    assert paper.confidence(0.1) == pytest.approx(0.9 - 2 * tail)
    assert paper.expected_error == pytest.approx(18 * math.sqrt(2 * math.pi / 100) + 36 * tail)
    assert paper.chance_above(2) == pytest.approx(4 * math.exp(-400 / 162) + 2 * tail)


def test_theorem_4_6_is_no_guarantee():
    """One response of probability 0.5, one of 1e-4, and the others 1e-9 each."""
    best, runner_up, other = np.log([0.5, 1e-4, 1e-9])
    counts = np.random.default_rng(0).multinomial(2500, [0.5, 1e-4, 0.4999], size=20_000)
    assert counts[:, [0, 2]].all()
    errors = (best - np.where(counts[:, 1], runner_up, other)) ** 2 - (best - runner_up) ** 2
    paper = PaperBounds(2500, best, best - other)
    assert best - runner_up <= paper.diameter  # The theorem's condition.
    assert (round(paper.error(0.05), 1), paper.confidence(0.05)) == (23.8, 0.95)
    assert round(errors.max()) == 329
    assert (errors > paper.error(0.05)).mean() == pytest.approx(0.78, abs=0.01)


@given(
    st.integers(0, 999),
    st.sampled_from([0, 0.1, 1]),
    st.sampled_from([0.05, 0.3]),
    st.sampled_from([0.5, 1, 2]),
)
def test_the_local_bound_covers_as_often_as_it_says(seed, eta, delta, temperature):
    random, trials = np.random.default_rng(seed), 4000
    scores = np.sort(random.normal(size=30) * 1.5)[::-1]
    chances = np.exp(scores / temperature) / np.exp(scores / temperature).sum()
    best, near = chances[0], chances[1:][scores[1:] >= scores[1] - eta].sum()
    k = draws_needed(best, near, delta)
    assert local_confidence(best, near, k - 1) < 1 - delta <= local_confidence(best, near, k)

    drawn = np.where(random.multinomial(k, chances, size=trials) > 0, scores, np.nan)
    first, second = -np.sort(-drawn)[:, :2].T
    errors = (first - second) ** 2 - (scores[0] - scores[1]) ** 2
    covered = (errors >= -1e-9) & (errors <= local_error(scores[0] - scores[1], eta) + 1e-9)
    assert binomtest(covered.sum(), trials, 1 - delta, alternative="less").pvalue > 1e-4


def test_no_k_suffices_for_a_response_that_the_sampler_cannot_reach():
    assert draws_needed(0.9, 0.0, 0.05) is None


@pytest.mark.parametrize("count", [0, 1, 40, 100])
def test_a_shares_interval_is_wilsons(count):
    assert share_interval(count, 100) == pytest.approx(
        tuple(binomtest(count, 100).proportion_ci(method="wilson"))
    )


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0.0, 1.9, "well"),
        (2.1, None, "barrier"),
        (None, None, "barrier"),
        (1.995, 2.005, "isohypse"),
        (1.0, 3.0, "undecided"),
        (1.0, 2.0, "undecided"),
        (0.0, None, "undecided"),
    ],
)
def test_strata_come_from_the_interval(low, high, expected):
    assert stratum(low, high, epsilon=4, tolerance=0.01) == expected
