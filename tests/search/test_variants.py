import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdps.models.interface import Sampler
from kdps.search.exact import ExactSearch
from kdps.search.ladder import LadderSearch
from kdps.search.leaders import Leaders, Target
from kdps.search.sampled import SampledSearch
from kdps.search.scoring import Scoring
from kdps.search.stopping import StoppingCriteria
from toy import Toy, every_response, sampler_distribution, search_one, two

SEEDS = st.integers(0, 10**6)
SAMPLER = Sampler(top_p=0.9)


def toy_with_truth(seed, length=4):
    toy = Toy(6, 1.2, seed)
    return toy, every_response(lambda prefix: toy.logprobs((1, *prefix)), length, lambda t: t[-1] == 0)


def key(tokens):
    return str(3 in tokens)


@given(SEEDS, st.booleans())
def test_each_rung_of_a_ladder_is_the_run_with_that_k(seed, prune):
    toy, stopping, ks = Toy(8, 1.0, seed), StoppingCriteria(5, stop_tokens=[0]), (2, 10, 50, 400)
    ladder = search_one(toy, lambda p: LadderSearch(p, stopping, SAMPLER, ks=ks, seed=seed, prune=prune))
    assert len(toy.asked) == len(set(toy.asked))
    for k, leaders in ladder.rungs.items():
        alone = search_one(
            toy, lambda p, k=k: SampledSearch(p, stopping, SAMPLER, k=k, seed=seed, prune=False)
        )
        assert [r.tokens for r in (leaders.best, leaders.runner_up) if r] == two(alone)
    assert ladder.certificate() == alone.certificate()


@given(SEEDS)
def test_the_runner_up_is_the_best_response_with_another_key_and_the_certificate_holds(seed):
    (toy, truth), stopping = toy_with_truth(seed), StoppingCriteria(4, stop_tokens=[0], key=key)
    rival = next(pair for pair in truth if key(pair[1]) != key(truth[0][1]))
    gap = truth[0][0] - rival[0]
    assert two(search_one(toy, lambda p: ExactSearch(p, stopping, 10**6))) == [truth[0][1], rival[1]]
    cut_short = [search_one(toy, lambda p, n=n: ExactSearch(p, stopping, n)) for n in range(1, 12)]
    sampled = [
        search_one(toy, lambda p, k=k: SampledSearch(p, stopping, SAMPLER, k=k, seed=0)) for k in (3, 30)
    ]
    for certificate in (search.certificate() for search in cut_short + sampled):
        assert certificate.low - 1e-4 <= gap <= (certificate.high or math.inf) + 1e-4


@given(SEEDS, st.sampled_from([0, 0.5, 2]))
def test_eta_finds_every_response_near_the_runner_up_and_their_chances(seed, eta):
    toy, truth = toy_with_truth(seed)
    search = search_one(
        toy, lambda p: ExactSearch(p, StoppingCriteria(4, stop_tokens=[0]), 10**6, leaders=Leaders(eta))
    )
    near = {tokens for score, tokens in truth[1:] if score >= truth[1][0] - eta}
    assert {response.tokens for response in search.leaders.near} == near

    scoring = search_one(toy, lambda p: Scoring(p, near, SAMPLER))
    for tokens in near:
        steps = [
            sampler_distribution(toy.logprobs((1, *tokens[:at])), SAMPLER)[t] for at, t in enumerate(tokens)
        ]
        assert math.exp(scoring.logprobs[tokens]) == pytest.approx(np.prod(steps), rel=1e-3)


@given(SEEDS)
def test_a_target_gets_its_best_response_and_its_best_rival(seed):
    (toy, truth), target = toy_with_truth(seed), Target(lambda r: r.tokens[:2] == (2, 4), closed=False)
    search_one(
        toy,
        lambda p: ExactSearch(p, StoppingCriteria(4, stop_tokens=[0]), 10**6, leaders=Leaders(target=target)),
    )
    assert target.right.tokens == next(tokens for _, tokens in truth if tokens[:2] == (2, 4))
    assert target.wrong.tokens == next(tokens for _, tokens in truth if tokens[:2] != (2, 4))
