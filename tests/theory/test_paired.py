import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from kdps.theory.paired import mcnemar, pooled_error


@given(st.integers(0, 3000), st.integers(1, 3000))
def test_the_paired_test_is_the_exact_binomial_one(fixed, broken):
    assert mcnemar(fixed, broken) == pytest.approx(binomtest(fixed, fixed + broken).pvalue, abs=1e-12)


def test_the_error_over_prompts_is_the_spread_of_the_mean():
    random, means, errors = np.random.default_rng(0), [], []
    for _ in range(400):
        counts = random.integers(1, 100, size=80)
        sums = counts * random.exponential(size=80)  # A prompt's tokens are all alike.
        means.append(sums.sum() / counts.sum())
        errors.append(pooled_error(sums.tolist(), counts.tolist()))
    assert np.mean(errors) == pytest.approx(np.std(means), rel=0.1)
    assert pooled_error([1.0], [3]) is None
