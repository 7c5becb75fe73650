import heapq
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from kdps.search import exact
from kdps.search.exact import ExactSearch
from kdps.search.leaders import Leaders
from kdps.search.stopping import StoppingCriteria, StopStrings
from toy import Toy, every_response, search_all, search_one, two


@st.composite
def contests(draw):
    vocabulary, length = draw(st.sampled_from([(3, 6), (5, 4), (12, 3), (90, 2), (7, 1)]))
    toy = Toy(vocabulary, draw(st.sampled_from([0.2, 1.5, 5])), draw(st.integers(0, 10**6)))
    stop_tokens, least = draw(st.sampled_from([(), (0,), (0, 2)])), draw(st.integers(0, length))
    phrase = draw(st.sampled_from([None, (1, 1), (2, 1)]))
    strings = phrase and StopStrings([1], lambda tokens: tokens[-2:] == phrase)
    truth = every_response(
        lambda prefix: toy.logprobs((1, *prefix)),
        length,
        lambda t: t[-1] in stop_tokens or t[-2:] == phrase,
        least,
    )
    return (
        toy,
        StoppingCriteria(length, min_length=least, stop_tokens=stop_tokens, stop_strings=strings),
        truth,
    )


@settings(max_examples=200)
@given(contests())
def test_exact_search_equals_brute_force(drawn):
    toy, stopping, truth = drawn
    search = search_one(toy, lambda prompt: ExactSearch(prompt, stopping, 10**6))
    assert two(search) == [tokens for _, tokens in truth[:2]]
    if len(truth) > 1:
        assert search.certificate().status == "exact"
        assert search.certificate().gap == pytest.approx(truth[0][0] - truth[1][0], abs=1e-4)
    assert search.nodes == len(toy.asked)
    assert len(set(toy.asked)) == len(toy.asked) or toy.vocabulary > exact.FEWEST


@given(contests())
def test_the_certificate_holds_the_true_gap_at_every_budget(drawn):
    toy, stopping, truth = drawn
    gap = truth[0][0] - truth[1][0] if len(truth) > 1 else np.inf
    needed = search_one(toy, lambda prompt: ExactSearch(prompt, stopping, 10**6)).nodes
    for budget in range(1, min(needed, 40) + 1):
        search = search_one(toy, lambda prompt, budget=budget: ExactSearch(prompt, stopping, budget))
        certificate = search.certificate()
        assert search.nodes <= budget
        assert certificate.low is None or certificate.low <= gap + 1e-4
        assert certificate.high is None or gap <= certificate.high + 1e-4
        if certificate.status == "exact":
            assert two(search) == [tokens for _, tokens in truth[:2]]


@pytest.mark.parametrize("budget", [2, 5, 30, 100])
def test_the_certificate_covers_children_that_the_budget_never_fetched(budget):
    toy = Toy(vocabulary=600, sharpness=1)
    (first, _), (second, _) = every_response(lambda prefix: toy.logprobs((1, *prefix)), 2)[:2]
    certificate = search_one(
        toy, lambda prompt: ExactSearch(prompt, StoppingCriteria(2), budget)
    ).certificate()
    assert certificate.low - 1e-5 <= first - second <= certificate.high + 1e-5


def test_a_budget_of_one_node_per_token_gives_two_responses():
    search = search_one(Toy(40, 0.5), lambda prompt: ExactSearch(prompt, StoppingCriteria(20), 20))
    assert [len(tokens) for tokens in two(search)] == [20, 20]
    assert search.certificate().status == "bounded"


def test_tied_responses_have_a_gap_of_zero_and_a_fixed_order():
    search = search_one(Toy(4, sharpness=0), lambda prompt: ExactSearch(prompt, StoppingCriteria(2), 100))
    assert two(search) == [(0, 0), (0, 1)]
    assert (search.certificate().status, search.certificate().gap) == ("exact", 0)


def test_a_response_that_can_have_no_rival_is_exact_without_a_gap():
    toy = Toy()
    toy.logits = lambda tokens: np.array([-np.inf, 0, -np.inf])
    search = search_one(toy, lambda prompt: ExactSearch(prompt, StoppingCriteria(3), 100))
    assert two(search) == [(1, 1, 1)]
    assert (search.certificate().status, search.certificate().gap) == ("exact", None)


@pytest.mark.parametrize("budget", [25, 10**6])
def test_batch_size_and_neighbours_change_nothing(budget):
    def outcomes(prompts, batch_size, lookahead=0):
        toy = Toy(8, 0.8, batch_size=batch_size, lookahead=lookahead)
        searches = search_all(toy, prompts, lambda prompt: ExactSearch(prompt, StoppingCriteria(5), budget))
        assert not toy.open_prompts
        return [(two(s), s.certificate(), s.nodes) for s in searches], max(map(len, toy.batches))

    prompts = [(n,) for n in range(6)]
    (alone, fewest), (together, most) = outcomes(prompts, 1), outcomes(prompts, 500)
    assert alone == together == outcomes(prompts[::-1], 9)[0][::-1] == outcomes(prompts, 9, lookahead=1)[0]
    assert (fewest, most) == (1, 6)
    assert {certificate.status for _, certificate, _ in alone} == {"bounded" if budget == 25 else "exact"}


@given(contests(), st.booleans())
def test_a_node_that_gave_too_few_children_is_asked_again(drawn, keyed):
    toy, stopping, truth = drawn
    assume(truth)  # If every response is barred, there is no gap to prove.
    if keyed:
        stopping = stopping.with_answers(lambda tokens: str(tokens[0] == 2), None)
        truth = [truth[0], *(pair for pair in truth if stopping.key(pair[1]) != stopping.key(truth[0][1]))]
    with patch.multiple(exact, FEWEST=1, ROOT_CHILDREN=1, MORE=2):
        search = search_one(
            toy, lambda prompt: ExactSearch(prompt, stopping, 10**6, leaders=Leaders(eta=0.5))
        )
    assert two(search) == [tokens for _, tokens in truth[:2]]
    assert search.certificate().status == "exact"
    assert len({response.tokens for response in search.leaders.near}) == len(search.leaders.near)


@pytest.mark.parametrize(
    ("vocabulary", "sharpness", "stop_tokens"), [(6, 1, ()), (300, 2, ()), (300, 1.5, (0,))]
)
def test_a_larger_budget_takes_the_same_steps_and_more_and_is_never_worse(vocabulary, sharpness, stop_tokens):
    toy, stopping = Toy(vocabulary, sharpness), StoppingCriteria(9, min_length=5, stop_tokens=stop_tokens)
    before, scores = set(), [-np.inf] * 2
    for budget in 9, 20, 37, 70, 150, 151, 400, 620, 900:
        toy.asked = []
        leaders = search_one(toy, lambda prompt, budget=budget: ExactSearch(prompt, stopping, budget)).leaders
        assert before <= set(toy.asked)
        assert scores[0] <= leaders.best.logprob
        assert scores[1] <= leaders.runner_up.logprob
        before, scores = set(toy.asked), [leaders.best.logprob, leaders.runner_up.logprob]


def beam_search(toy, width, length):
    beam = [(0.0, ())]
    for _ in range(length):
        grown = ((s + each, (*t, token)) for s, t in beam for token, each in enumerate(toy.logprobs((1, *t))))
        beam = heapq.nlargest(width, grown)
    return [score for score, _ in beam[:2]]


def test_a_hopeless_budget_does_as_well_as_a_beam_of_half_its_cost():
    leads = []
    for seed in range(10):
        toy = Toy(30, 1.5, seed)
        search = search_one(toy, lambda prompt: ExactSearch(prompt, StoppingCriteria(20), 2 * 16 * 20))
        assert search.certificate().status == "bounded"
        ours = np.array([search.leaders.best.logprob, search.leaders.runner_up.logprob])
        leads.append(min(ours - beam_search(toy, 16, 20)))
    assert np.median(leads) > -1e-4


def test_a_stop_token_is_seen_however_low_it_ranks():
    toy = Toy()
    toy.logits = lambda tokens: np.append(-3.0, np.linspace(0, 1, 9000))
    search = search_one(toy, lambda prompt: ExactSearch(prompt, StoppingCriteria(6, stop_tokens=[0]), 6))
    assert two(search) == [(0,), (9000, 0)]
