from collections import defaultdict

import numpy as np
import pytest
from scipy.stats import binom

from kdps.theory.bounds import share_interval
from kdps.theory.plans import plan_for

SHARES = np.linspace(0, 1, 401)


def endings(plan):
    """Follows the plan as the search does, and gives each place where it stops with its chance at every share."""
    waiting = defaultdict(dict, {0: {0: np.ones(len(SHARES))}})
    while waiting:
        for count, chances in waiting.pop(draws := min(waiting)).items():
            if not (more := plan.draws_wanted(count, draws)):
                yield count, draws, chances
                continue
            later = waiting[draws + more]
            for hits, step in enumerate(binom.pmf(np.arange(more + 1)[:, None], more, SHARES)):
                later[count + hits] = later.get(count + hits, 0) + chances * step


@pytest.mark.parametrize(
    ("width", "confidence"), [(0.2, 0.95), (0.3, 0.99), (0.1, 0.6), (0.5, 0.9), (0.99, 0.95)]
)
def test_a_plan_keeps_its_width_and_its_confidence_at_every_share(width, confidence):
    plan, missed, total = plan_for(width, confidence, 10**6), 0, 0
    for count, draws, chances in endings(plan):
        low, high = plan.interval(count, draws)
        assert high - low <= width + 1e-12
        missed, total = missed + chances * ((low > SHARES) | (high < SHARES)), total + chances
    assert total == pytest.approx(1)
    assert 0.85 * plan.worst_risk() <= missed.max() <= plan.worst_risk() + 1e-9 <= 1 - confidence + 1e-9


@pytest.mark.parametrize(("width", "confidence"), [(0.2, 0.95), (0.1, 0.6), (0.99, 0.5)])
def test_a_plans_estimate_is_unbiased_at_every_share(width, confidence):
    plan = plan_for(width, confidence, 10**6)
    mean = sum(plan.unbiased_share(count, draws) * chances for count, draws, chances in endings(plan))
    assert mean == pytest.approx(SHARES, abs=1e-9)


def test_a_plan_takes_few_more_draws_than_wilson_would_with_hindsight():
    plan, random = plan_for(0.1, 0.95, 10**6), np.random.default_rng(0)

    def drawn(share):
        count = draws = 0
        while more := plan.draws_wanted(count, draws):
            count, draws = count + random.binomial(more, share), draws + more
        return draws

    for share in 0, 0.1, 0.25, 0.5:
        wilson = next(n for n in range(20, 999) if np.ptp(share_interval(round(share * n), n)) <= 0.1)
        assert np.mean([drawn(share) for _ in range(200)]) < 1.35 * wilson


def test_there_is_no_plan_that_the_budget_might_cut_short():
    most = plan_for(0.1, 0.95, 10**6).looks[-1]
    assert plan_for(0.1, 0.95, most)
    assert plan_for(0.1, 0.95, most - 1) is None
