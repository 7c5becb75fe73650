from dataclasses import astuple
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kdps.errors import KdpsError
from kdps.models.interface import Draws, Given, OpenPrompt, Sampler, Top
from kdps.models.local import children as choosing
from kdps.models.local import sampling
from toy import answering, query, sampler_distribution


def choose(logits, *asked):
    """Each row's children. A row asks with the arguments of `query` that follow the prefix."""
    return answering([query(OpenPrompt((1,)), (), *each) for each in asked], logits)()


def random_logits(seed, rows, vocabulary, spread):
    return torch.randn(rows, vocabulary, generator=torch.Generator().manual_seed(seed)) * spread


@given(
    st.integers(0, 999),
    st.sampled_from([3, 64, 1001, 50_257]),
    st.lists(st.tuples(st.integers(1, 3000), st.sampled_from([-np.inf, -9, -3])), min_size=1, max_size=5),
    st.sampled_from([(), (0, 2), (1, 60_000)]),
    st.booleans(),
)
def test_top_children_are_the_top_and_rest_bounds_the_others(seed, vocabulary, asked, also, as_a_gpu):
    logits = random_logits(seed, len(asked), vocabulary, 3)
    way = (
        (lambda logprobs, count, _: choosing._top_k(logprobs, count))
        if as_a_gpu
        else choosing._top_by_threshold
    )
    with patch.object(choosing, "_top_by_threshold", way):
        answers = choose(logits, *[(Top(also), count, floor) for count, floor in asked])
    for row, (count, floor), children in zip(
        logits.double().log_softmax(1).numpy(), asked, answers, strict=True
    ):
        tokens, logprobs = (
            each[children.logprobs > -np.inf] for each in (children.tokens, children.logprobs)
        )
        needed = [token for token in np.argsort(-row)[:count] if row[token] > floor + 1e-4]
        assert len(set(tokens)) == len(tokens)
        assert set(tokens) >= {*needed, *(token for token in also if token < vocabulary)}
        assert logprobs == pytest.approx(row[tokens], abs=1e-4)
        assert np.delete(row, tokens).max(initial=-np.inf) - 1e-4 <= children.rest[0]
        assert children.rest[0] <= max(floor, np.sort(row)[-min(count, vocabulary)]) + 1e-4


def test_rows_that_ask_for_different_things_get_what_they_would_alone():
    logits, draws = random_logits(0, 5, 300, 2), Draws(Sampler(top_p=0.9))
    asked = [(draws, [9, 2**31]), (Top(), 70), (Given(), [4, 7, 5]), (Top(), 2), (draws, [2**30])]
    for row, each, children in zip(logits, asked, choose(logits, *asked), strict=True):
        (alone,) = choose(row[None], each)
        np.testing.assert_equal(astuple(children), astuple(alone))


@given(
    st.integers(0, 999),
    st.sampled_from([(5, 1), (300, 0.05), (300, 3), (20_000, 3), (20_000, 8)]),
    st.builds(
        Sampler,
        st.sampled_from([0.5, 1, 2]),
        st.sampled_from([None, 1, 40]),
        st.sampled_from([0.01, 0.5, 0.9, 1]),
    ),
)
def test_a_draw_inverts_the_samplers_distribution_in_token_order(seed, shape, sampler):
    logits = random_logits(seed, 2, *shape)
    uniforms = np.concatenate([np.random.default_rng(seed).integers(2**32, size=200), [0, 2**32 - 1]])
    _, children = choose(logits, *[(Draws(sampler), uniforms)] * 2)
    with patch.multiple(  # As a GPU.
        sampling,
        _candidates=lambda logprobs, *_: torch.arange(logprobs.numel()),
        _edges_by_sorting=lambda probs, rows, _, top_p: sampling._edges_by_digits(probs, rows, 2, top_p),
    ):
        _, unskipped = choose(logits, *[(Draws(sampler), uniforms)] * 2)
    assert unskipped.tokens.tolist() == children.tokens.tolist()
    row = logits[1].double().log_softmax(0).numpy()
    probs = sampler_distribution(row, sampler)
    ends, slack = np.cumsum(probs)[children.tokens], 2e-4  # Rounding may move the nucleus by one small token.
    assert (probs[children.tokens] > 0).all()
    assert (ends - probs[children.tokens] - slack <= uniforms / 2**32).all()
    assert (uniforms / 2**32 <= ends + slack).all()
    assert children.logprobs == pytest.approx(row[children.tokens], abs=1e-4)
    assert children.rest[0] == pytest.approx(np.delete(row, children.tokens).max(initial=-np.inf), abs=1e-4)


def test_a_floor_changes_only_draws_that_cannot_reach_it():
    logits, uniforms = random_logits(0, 40, 300, 2), np.random.default_rng(0).integers(2**32, size=50)
    highest = logits.log_softmax(1).amax(1)
    floor = float(highest.quantile(0.5))
    plain, floored = (
        choose(logits, *[(Draws(Sampler(0.7, None, 0.9)), uniforms, each)] * 40) for each in (-np.inf, floor)
    )
    for best, expected, children in zip(highest, plain, floored, strict=True):
        if best >= floor:
            assert children.tokens.tolist() == expected.tokens.tolist()
        else:
            assert max(*children.rest, *children.logprobs) < floor


@pytest.mark.parametrize("wanted", [(Top(), 2), (Top((3,)), 5000), (Draws(Sampler(top_p=0.9)), np.arange(3))])
@pytest.mark.parametrize("fault", [torch.nan, torch.inf])
def test_a_broken_row_is_marked_and_harms_no_other(wanted, fault):
    logits = random_logits(0, 2, 1001, 1)
    logits[0, 7] = fault
    answers = choose(logits, wanted, wanted)
    assert [np.isnan(children.rest[0]) for children in answers] == [True, False]


def test_a_given_token_past_the_vocabulary_is_refused_and_not_read_from_the_next_row():
    with pytest.raises(KdpsError, match="no token 300"):
        choose(random_logits(0, 2, 300, 2), (Given(), [300]), (Given(), [1]))
