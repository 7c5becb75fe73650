from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kdps.models.interface import Draws, Sampler, Top
from kdps.models.local import sampling
from kdps.models.local.children import choose_children
from toy import sampler_distribution


def random_logits(seed, rows, vocabulary, spread):
    return torch.randn(rows, vocabulary, generator=torch.Generator().manual_seed(seed)) * spread


@given(
    st.integers(0, 999),
    st.sampled_from([3, 64, 1001, 50_257]),
    st.lists(st.integers(1, 3000), min_size=1, max_size=5),
)
def test_top_children_are_the_top_and_rest_bounds_the_others(seed, vocabulary, counts):
    logits = random_logits(seed, len(counts), vocabulary, 3)
    answers, _ = choose_children(logits, [Top(count) for count in counts], torch.empty(0))
    for row, count, children in zip(logits.double().log_softmax(1).numpy(), counts, answers, strict=True):
        assert len(set(children.tokens)) == len(children.tokens) >= min(count, vocabulary)
        assert children.logprobs == pytest.approx(row[children.tokens], abs=1e-4)
        others = np.delete(row, children.tokens).max(initial=-np.inf)
        assert others - 1e-4 <= children.rest <= children.logprobs.min()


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
    (_, children), _ = choose_children(logits, [Draws(sampler, uniforms)] * 2, torch.empty(0))
    with patch.object(
        sampling, "_candidates", lambda logprobs, _: torch.arange(logprobs.numel())
    ):  # As a GPU.
        (_, unskipped), _ = choose_children(logits, [Draws(sampler, uniforms)] * 2, torch.empty(0))
    assert unskipped.tokens.tolist() == children.tokens.tolist()
    row = logits[1].double().log_softmax(0).numpy()
    probs = sampler_distribution(row, sampler)
    ends, slack = np.cumsum(probs)[children.tokens], 2e-4  # Rounding may move the nucleus by one small token.
    assert (probs[children.tokens] > 0).all()
    assert (ends - probs[children.tokens] - slack <= uniforms / 2**32).all()
    assert (uniforms / 2**32 <= ends + slack).all()
    assert children.logprobs == pytest.approx(row[children.tokens], abs=1e-4)
    assert children.rest == pytest.approx(np.delete(row, children.tokens).max(initial=-np.inf), abs=1e-4)


def test_a_floor_changes_only_draws_that_cannot_reach_it():
    logits, uniforms = random_logits(0, 40, 300, 2), np.random.default_rng(0).integers(2**32, size=50)
    highest = logits.log_softmax(1).amax(1)
    floor = float(highest.quantile(0.5))
    plain, floored = (
        choose_children(logits, [Draws(Sampler(0.7, None, 0.9), uniforms, each)] * 40, torch.empty(0))[0]
        for each in (-np.inf, floor)
    )
    for best, expected, children in zip(highest, plain, floored, strict=True):
        if best >= floor:
            assert children.tokens.tolist() == expected.tokens.tolist()
        else:
            assert max(children.rest, *children.logprobs) < floor


@pytest.mark.parametrize("wanted", [Top(2), Top(5000), Draws(Sampler(top_p=0.9), np.arange(3))])
@pytest.mark.parametrize("fault", [torch.nan, torch.inf])
def test_a_broken_row_is_marked_and_harms_no_other(wanted, fault):
    logits = random_logits(0, 2, 1001, 1)
    logits[0, 7] = fault
    answers, _ = choose_children(logits, [wanted, wanted], torch.empty(0))
    assert [np.isnan(children.rest) for children in answers] == [True, False]
