"""Tree attention and its pool, against plain forward passes."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kdps.errors import KdpsError
from kdps.models.interface import OpenPrompt, Sampler
from kdps.models.local.model import LocalModel
from kdps.models.tree import attention
from kdps.models.tree.blocks import lay_out
from kdps.models.tree.head import Head
from kdps.models.tree.network import Network
from kdps.models.tree.passes import Tree
from kdps.search.exact import ExactSearch
from kdps.search.sampled import SampledSearch
from kdps.search.stopping import StoppingCriteria
from tiny import tiny_model
from toy import search_all, two
from trees import assert_plain_logits

MODEL = tiny_model("mistral", sliding_window=7, head_dim=16)
PROMPTS = [(5, 6, 7, 8, 9, 10, n, n + 1) for n in range(20, 26)]
sequences = st.lists(st.integers(3, 5), max_size=6).map(tuple)


def local(slots=10_000, batch_size=512, model=MODEL):
    return LocalModel(Network(model), reach=10_000, slots=slots, batch_size=batch_size)


def exact(model, budget=20_000):
    return search_all(model, PROMPTS, lambda prompt: ExactSearch(prompt, StoppingCriteria(4), budget))


def assert_same(searches, expected):
    assert [(two(s), s.nodes, s.certificate().status) for s in searches] == [
        (two(s), s.nodes, s.certificate().status) for s in expected
    ]
    for end in "low", "high":
        values = [[getattr(s.certificate(), end) for s in each] for each in (searches, expected)]
        assert values[0] == pytest.approx(values[1], abs=1e-4)


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=12), min_size=1, max_size=150))
def test_the_layout_shows_each_row_exactly_its_own_path(branches):
    slots = {}
    paths = [[slots.setdefault(tuple(b[: n + 1]), len(slots)) for n in range(len(b))] for b in branches]
    lengths = np.array([len(path) for path in paths])
    padded = [path + [-1] * (lengths.max() - len(path)) for path in paths]
    groups, restore = lay_out(np.array(padded, dtype=np.int32), lengths)
    seen = [
        sorted((-distance, slot) for distance, slot in zip(row, block_slots, strict=True) if distance >= 0)
        for group in groups
        for block, block_slots in zip(group.distance.tolist(), group.slots.tolist(), strict=True)
        for row in block
    ]
    assert [seen[at] for at in restore] == [list(enumerate(path, 1 - len(path))) for path in paths]


@settings(max_examples=40)
@given(
    st.lists(
        st.lists(
            st.tuples(st.integers(0, 3), st.lists(sequences, min_size=1, max_size=5, unique=True)), max_size=4
        ),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from([13, 20, 1000]),
    st.sampled_from([1, 5, 100]),
    st.booleans(),
)
def test_any_nodes_in_any_order_get_the_logits_of_a_plain_pass(rounds, slots, batch_size, in_place):
    tree = Tree(Network(MODEL), slots)
    prompts = [OpenPrompt(tokens) for tokens in [(9,), (9, 3, 4), (9, 3, 4), (9, 3, 5, 4, 4, 3, 3)]]
    for queries in rounds:
        with patch.object(attention.cpu, "IS_ENABLED", in_place):
            assert_plain_logits(tree, MODEL, prompts, queries, batch_size)


def test_each_node_and_each_shared_prompt_token_is_computed_once():
    rows, model = [], tiny_model()
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: rows.append(ids[0].numel()))
    searches = exact(local(model=model))
    assert sum(rows) == 6 + len(PROMPTS) + sum(search.nodes for search in searches)


@pytest.mark.parametrize("budget", [12, 20_000])
def test_batch_size_changes_no_result(budget):
    expected = exact(local(), budget)
    assert ("bounded" in {search.certificate().status for search in expected}) == (budget == 12)
    for batch_size in 1, 7:
        assert_same(exact(local(batch_size=batch_size), budget), expected)


def test_a_small_pool_costs_time_not_correctness():
    def sample(model):
        return search_all(
            model, PROMPTS, lambda p: SampledSearch(p, StoppingCriteria(5), Sampler(), k=200, seed=0)
        )

    for method in exact, sample:
        roomy, tight = local(), local(slots=16)
        assert_same(method(tight), method(roomy))
        assert tight.tree.rows_computed > roomy.tree.rows_computed
        assert {len(keys) for keys, _ in tight.tree.attention.cache.layers} == {16}


def test_batches_stay_full_when_more_prompts_pass_through_than_the_pool_holds():
    rows, model = [], tiny_model()
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: rows.append(ids[0].numel()))
    prompts = [(3 + n % 20, 3 + n // 20, 5, 6) for n in range(400)]
    search_all(local(400, 32, model), prompts, lambda prompt: ExactSearch(prompt, StoppingCriteria(1), 10))
    assert np.mean(rows) > 28


def limited(most_rows):
    def fail(_module, inputs):
        if inputs[0].shape[1] > most_rows:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    model = tiny_model("mistral", sliding_window=7, head_dim=16)
    model.model.layers[0].mlp.register_forward_pre_hook(fail)
    return local(model=model)


def test_running_out_of_memory_is_answered_with_a_smaller_batch():
    model = limited(most_rows=10)
    assert_same(exact(model), exact(local()))
    assert model.batch_size <= 16
    with pytest.raises(KdpsError, match=r"Out of memory.*--memory"):
        exact(limited(most_rows=0))


def test_a_batch_that_is_started_before_the_last_is_collected_changes_no_result():
    overlapping = local(slots=40, batch_size=16)
    overlapping.lookahead = 1
    assert_same(exact(overlapping), exact(local()))


@pytest.mark.parametrize("rows", [0, 1, 9])
def test_the_output_layer_in_tiles_equals_the_layer(rows):
    layer, hidden = torch.nn.Linear(32, 70_001), torch.randn(1, rows, 32)
    torch.testing.assert_close(Head(layer)(hidden), layer(hidden))
