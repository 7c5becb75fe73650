import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from kdps.models.interface import Sampler
from kdps.search import sampled
from kdps.search.sampled import SampledSearch
from kdps.search.stopping import StoppingCriteria
from toy import Toy, every_response, sampler_distribution, search_one, two

SAMPLERS = [Sampler(), Sampler(top_p=0.8), Sampler(top_k=3), Sampler(0.6, 4, 0.9), Sampler(1.8, None, 0.7)]


def sample(toy, stopping, sampler, k, seed=0, prune=True):
    return search_one(
        toy, lambda prompt: SampledSearch(prompt, stopping, sampler, k=k, seed=seed, prune=prune)
    )


@given(st.integers(0, 10**6), st.sampled_from(SAMPLERS), st.sampled_from([1, 7, 300]), st.integers(0, 2))
def test_pruned_and_complete_sampling_agree_and_the_certificate_holds(seed, sampler, k, least):
    toy, stopping = Toy(6, 1.2, seed), StoppingCriteria(4, min_length=least, stop_tokens=[0])
    pruned, complete = (sample(toy, stopping, sampler, k, seed, prune) for prune in (True, False))
    assert two(pruned) == two(complete)
    assert (pruned.best_count, pruned.certificate()) == (complete.best_count, complete.certificate())
    assert pruned.nodes <= complete.nodes

    truth = every_response(lambda prefix: toy.logprobs((1, *prefix)), 4, lambda t: t[-1] == 0, least)
    gap, certificate = truth[0][0] - truth[1][0], pruned.certificate()
    assert (
        certificate.low - 1e-4 <= gap <= (math.inf if certificate.high is None else certificate.high + 1e-4)
    )
    if best := pruned.leaders.best:  # Scores are the raw model's, whatever the sampler.
        assert best.logprob == pytest.approx({t: s for s, t in truth}[best.tokens], abs=1e-4)


def test_pruning_saves_nodes_and_the_order_of_search_changes_no_result(monkeypatch):
    arguments = Toy(12, 1.5), StoppingCriteria(7), Sampler(top_p=0.9), 2000
    pruned, complete = sample(*arguments), sample(*arguments, prune=False)
    assert pruned.nodes < complete.nodes / 3
    monkeypatch.setattr(sampled, "BEST_FIRST_NODES", 10)
    assert two(sample(*arguments)) == two(pruned) == two(complete)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_whole_draws_follow_the_samplers_distribution(sampler):
    toy, k, counts = Toy(5, 0.7, seed=3), 40_000, Counter()
    expand = toy.expand

    def counting(queries, upcoming):
        answers = expand(queries, upcoming)()
        for query, children in zip(queries, answers, strict=True):
            prefixes = list(map(query.prompt.prefixes.tokens, query.nodes))
            drawn = zip(children.rows.tolist(), children.tokens.tolist(), strict=True)
            counts.update((*prefixes[row], token) for row, token in drawn if len(prefixes[row]) == 2)
        return lambda: answers

    toy.expand = counting
    search = sample(toy, StoppingCriteria(3), sampler, k, prune=False)
    with np.errstate(divide="ignore"):
        truth = every_response(
            lambda prefix: np.log(sampler_distribution(toy.logprobs((1, *prefix)), sampler)), 3
        )
    assert set(counts) <= {tokens for _, tokens in truth}
    assert chisquare([counts[t] for _, t in truth], [k * math.exp(s) for s, _ in truth]).pvalue > 0.001
    assert search.best_count == counts[search.leaders.best.tokens]


def test_a_best_response_drawn_many_times_does_not_give_a_gap_of_zero():
    toy = Toy()
    toy.logits = lambda tokens: np.log([0.9, 0.06, 0.04])
    search = sample(toy, StoppingCriteria(1), Sampler(), 1000)
    assert 850 < search.best_count < 950
    assert search.certificate().gap == pytest.approx(math.log(0.9 / 0.06))


def test_identical_draws_give_no_gap_but_a_lower_bound_from_outside_the_nucleus():
    toy = Toy()
    toy.logits = lambda tokens: np.log([0.95, 0.04, 0.01])
    search = sample(toy, StoppingCriteria(1), Sampler(top_p=0.9), 100)
    certificate = search.certificate()
    assert (search.best_count, certificate.gap, certificate.high) == (100, None, None)
    assert certificate.low == pytest.approx(math.log(0.95 / 0.04))


def test_the_first_draws_of_a_larger_sample_are_the_smaller_sample():
    def prefixes(k, seed):
        sample(toy := Toy(30, 0.5), StoppingCriteria(4), Sampler(), k, seed, prune=False)
        return set(toy.asked)

    assert prefixes(20, seed=0) < prefixes(200, seed=0)
    assert not prefixes(20, seed=1) < prefixes(200, seed=0)
