import numpy as np
import pytest

from kdps.theory.bounds import share_interval
from kdps.theory.shares import ShareIntervals


@pytest.mark.parametrize("two", [True, False])
def test_the_chance_that_an_interval_ever_misses_is_within_its_risk(two):
    """Exactly: the probability of every sequence of 60 draws is carried along, until it first misses."""
    intervals, shares = (
        ShareIntervals(0.3, 0.8, two),
        np.array([0.003, 0.02, 0.1, 0.3, 0.5, 0.77, 0.95])[:, None],
    )
    alive = np.ones((len(shares), 1))
    for draws in range(1, 61):
        alive = np.pad(alive * (1 - shares), ((0, 0), (0, 1))) + np.pad(alive * shares, ((0, 0), (1, 0)))
        low, high = np.transpose([intervals.interval(count, draws) for count in range(draws + 1)])
        alive *= (low <= shares) & (shares <= high)
    missed, risk = 1 - alive.sum(axis=1), 0.2 * (1 if two else shares[:, 0])
    assert (missed <= risk).all()
    assert (missed / risk).max() > 0.4  # So the intervals are not needlessly wide.


@pytest.mark.parametrize(("share", "most"), [(0, 1.2), (0.05, 2.5), (0.5, 2.1)])
def test_looking_at_will_costs_about_twice_wilsons_draws(share, most):
    def needed(interval):
        return next(n for n in range(20, 2000, 3) if np.ptp(interval(round(share * n), n)) <= 0.1)

    assert needed(ShareIntervals(0.1, 0.95, two=True).interval) <= most * needed(share_interval)
