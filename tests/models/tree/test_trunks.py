"""Attention that is split into trunks and branches, against plain forward passes."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kdps.models.interface import OpenPrompt
from kdps.models.tree import attention, dense, kernel, passes
from kdps.models.tree.network import Network
from kdps.models.tree.passes import Asked, Tree
from kdps.models.tree.pool import Pool
from kdps.models.tree.trunks import Worth, find_trunks
from tiny import tiny_model
from trees import assert_plain_logits

LATENT = {
    "q_lora_rank": 8,
    "kv_lora_rank": 8,
    "qk_nope_head_dim": 8,
    "qk_rope_head_dim": 4,
    "v_head_dim": 6,
    "num_key_value_heads": 4,
}
MODELS = {
    "plain": tiny_model(max_position_embeddings=2000, head_dim=16),
    "window": tiny_model("mistral", sliding_window=45, head_dim=16),
    "soft cap": tiny_model("gemma2", sliding_window=9),
    "sinks": tiny_model("gpt_oss", sliding_window=9, head_dim=16),
    "narrow values": tiny_model("deepseek_v3", **LATENT),
}
TEXT = tuple(np.random.default_rng(0).integers(3, 300, 1500).tolist())
replies = st.lists(st.lists(st.integers(3, 4), max_size=9).map(tuple), min_size=1, max_size=5, unique=True)
worths = st.builds(Worth, st.integers(1, 3), st.integers(1, 8), st.sampled_from([1, 30]))


@given(st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=20), min_size=1, max_size=30), worths)
def test_a_rows_trunks_and_branch_make_up_its_path(texts, worth):
    pool = Pool(1000, min(worth.slots, 3))
    slots = np.array([pool.place(OpenPrompt(tuple(text)), np.array([0])).slots[-1] for text in texts])
    paths = [[] for _ in texts]
    for trunk in find_trunks(pool, slots, worth):
        assert len(trunk.rows) >= worth.rows
        for row in trunk.rows:
            assert trunk.start == len(paths[row])
            paths[row] += trunk.slots.tolist()
    lengths = np.array([len(text) - len(path) for text, path in zip(texts, paths, strict=True)])
    for text, path, branch in zip(texts, paths, pool.paths(slots, lengths).tolist(), strict=True):
        assert pool.token[path + [slot for slot in branch if slot >= 0]].tolist() == text


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=12)
@given(
    st.lists(st.lists(st.tuples(st.integers(0, 3), replies), min_size=1, max_size=4), min_size=1, max_size=2),
    worths,
    st.sampled_from([100, 1000]),
    st.sampled_from([30, 200]),
    st.sampled_from(["in place", "dense", "padded"]),
)
def test_any_nodes_get_the_logits_of_a_plain_pass(name, rounds, worth, slots, batch_size, way):
    tree = Tree(Network(MODELS[name]), slots, worth)
    prompts = [OpenPrompt(each) for each in (TEXT[:80], TEXT[:50] + TEXT[60:75], TEXT[:7], TEXT[1:40])]
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(attention.cpu, "IS_ENABLED", way == "in place")
        patches.setattr(kernel, "MOST_SCORES", 1000)
        patches.setattr(attention, "pads_attention", lambda _: way == "padded")
        for module in dense, passes:
            patches.setattr(module, "wants_few_shapes", lambda _: way == "padded")
        for queries in rounds:
            assert_plain_logits(tree, MODELS[name], prompts, queries, batch_size)


def test_one_long_path_among_many_short_ones_pads_none_of_them():
    tree, prompts = Tree(Network(MODELS["plain"]), 2000), [OpenPrompt(TEXT[:600]), OpenPrompt((3, 4))]
    assert_plain_logits(tree, MODELS["plain"], prompts, [(0, [()])], 256)
    with patch.object(attention, "_InPlacePlan", wraps=attention._InPlacePlan) as seen:
        queries = [(1, [(n,) for n in range(3, 23)]), (0, [(5,)]), (1, [(n,) for n in range(23, 43)])]
        assert_plain_logits(tree, MODELS["plain"], prompts, queries, 256)
    assert sorted(call.args[0].paths.shape for call in seen.call_args_list) == [(1, 601), (42, 3)]


def test_the_tables_that_the_host_builds_for_a_node_dont_grow_with_its_prompt():
    def entries_a_node(length):
        tree, prompt = Tree(Network(MODELS["plain"]), 2000), OpenPrompt(TEXT[:length])
        nodes = prompt.prefixes.grow(np.zeros(200, dtype=np.int64), np.arange(3, 203))
        with torch.inference_mode():
            list(tree.passes([Asked(prompt, np.array([0]), np.array([0]))], (), 512))
            with patch.object(attention, "_InPlacePlan", wraps=attention._InPlacePlan) as seen:
                list(tree.passes([Asked(prompt, nodes, np.arange(200))], (), 512))
        return sum(call.args[0].paths.size for call in seen.call_args_list) / 200

    assert entries_a_node(20) == entries_a_node(20 + 32 * 40) == 21


@pytest.mark.parametrize("width", [64, 21])
def test_cudas_kernel_is_called_with_the_shapes_that_torch_declares(width, monkeypatch):
    monkeypatch.setattr(kernel, "_has_cuda_kernel", lambda *_: True)
    query, keys, mask = (
        torch.empty(shape, device="meta") for shape in [(2, 5, 6, 8), (2, width, 2, 8), (2, 1, 15, width)]
    )
    outputs, totals = kernel.attend(query, keys, keys, mask, 1.0, None)
    assert (outputs.shape, totals.shape) == ((2, 5, 6, 8), (2, 5, 6))


@pytest.mark.parametrize("slots", [150, 2000])
def test_long_replies_lie_in_runs_of_slots_and_get_the_logits_of_a_plain_pass(slots):
    tree, prompt = Tree(Network(MODELS["plain"]), slots), OpenPrompt(TEXT[:5])
    for length in range(1, 60):
        forks = [(*TEXT[: length - 2], 7, 8)[:length]] * (length % 5 == 0)
        replies = [TEXT[start : start + length] for start in (0, 100, 200)]
        assert_plain_logits(tree, MODELS["plain"], [prompt], [(0, replies + forks)], 64)
    last = tree.pool.place(prompt, prompt.prefixes.path(TEXT[100:159])[-1:]).slots[-1:]
    steps = np.diff(tree.pool.paths(last)[0, -24:])
    assert slots < 2000 or (steps == 1).mean() > 0.7
