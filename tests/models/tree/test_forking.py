"""Trees that fork a model's state, against plain forward passes."""

import functools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kdps
from kdps.models.interface import OpenPrompt
from kdps.models.local.checks import examine
from kdps.models.local.sizing import choose_sizes
from kdps.models.tree.forking import ForkingTree
from kdps.models.tree.network import Network
from kdps.options.groups import Runtime
from tiny import plain_score, tiny_model
from trees import assert_plain_logits

LONG = "abcdefghij" * 10
prefixes = st.lists(st.integers(3, 4), max_size=11).map(tuple)
batches = st.lists(
    st.tuples(st.integers(0, 3), st.lists(prefixes, min_size=1, max_size=4, unique=True)), max_size=3
)


@functools.cache
def examined(kind):
    network = Network(tiny_model(kind))
    return network, examine(network, tuple(range(10, 28))).forking


@pytest.mark.parametrize("kind", ["lfm2", "mamba", "bloom"])
@settings(max_examples=12)
@given(
    st.lists(batches, min_size=2, max_size=3),
    st.sampled_from([24, 1000]),
    st.sampled_from([4, 9, 1000]),
    st.sampled_from([3, 100]),
)
def test_any_nodes_in_any_order_get_the_logits_of_a_plain_pass(kind, rounds, slots, states, batch_size):
    network, forking = examined(kind)
    tree = ForkingTree(network, slots, forking, states)
    prompts = [OpenPrompt(tokens) for tokens in [(9,), (9, 3, 4), (9, 3, 4), (9, 3, 5, *range(20, 30))]]
    for queries in rounds:
        assert_plain_logits(tree, network.model, prompts, queries, batch_size)


def counting(model, tokenizer):
    """The opened model, and a list that gains the size of each pass from now on."""
    opened, sizes = kdps.open(model, tokenizer=tokenizer), []
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: sizes.append(ids[0].numel()))
    return opened, sizes


@pytest.mark.parametrize("kind", ["lfm2", "mamba", "bloom"])
def test_a_prompt_is_read_once_and_a_node_is_about_one_token(kind, tokenizer):
    opened, sizes = counting(tiny_model(kind), tokenizer)
    (record,) = kdps.measure([LONG], opened, max_new_tokens=6, budget=200, progress=False)
    assert record["nodes"] > 20
    assert sum(sizes) == len(tokenizer.encode(LONG)) - 1 + record["nodes"]


def test_with_room_for_few_states_a_node_costs_at_most_its_length(tokenizer, capsys):
    model, prompts, memory = tiny_model("mamba", state_size=64), [f"{n}{LONG}" for n in range(5)], 5e-4
    opened, sizes = counting(model, tokenizer)
    run = kdps.measure(prompts, opened, max_new_tokens=6, budget=60, memory=memory, progress=False)
    nodes, read = sum(record["nodes"] for record in run), sum(len(tokenizer.encode(p)) for p in prompts)
    assert nodes < sum(sizes) - read <= 6 * nodes
    found = opened._checked.findings
    states = choose_sizes(
        opened._checked.network, Runtime(memory=memory), found.slot_bytes, found.state_bytes
    ).states
    assert states * found.state_bytes <= memory * 1e9
    for record in run:
        expected = plain_score(model, tokenizer.encode(record["prompt"]), record["best_tokens"])
        assert record["best_logprob"] == pytest.approx(expected, abs=2e-4)

    kdps.measure(["x"], opened, max_new_tokens=1, memory=memory / 10, progress=False)
    assert "raise --memory" in capsys.readouterr().err


def test_prompts_share_the_state_after_their_examples(tokenizer):
    opened, sizes = counting(tiny_model("lfm2"), tokenizer)
    kdps.measure([f"{LONG} {n}" for n in range(9)], opened, choices="q,j", batch_size=8, progress=False)
    assert sum(sizes) < 2.5 * len(tokenizer.encode(LONG))


def test_every_question_gives_what_plain_passes_do(tokenizer, monkeypatch, tmp_path):
    model, prompts = tiny_model("lfm2"), ["the cat sat", "a hat"]

    def ask(out):
        shared = {"tokenizer": tokenizer, "progress": False}
        traced = kdps.trace(prompts, model, max_new_tokens=12, answer="normalized", **shared)
        odds = kdps.answers(prompts, model, max_new_tokens=2, width=0.3, **shared)
        flips = kdps.flip(prompts, model, max_new_tokens=3, max_tries=10, **shared)
        kdps.boundary(["the cat", "a b c d"], model, max_new_tokens=1, out=out, **shared)
        return [record["gap"] for run in (traced, odds, flips, kdps.load(out / "points")) for record in run]

    forked = ask(tmp_path / "forked")
    monkeypatch.setattr("kdps.models.local.checks.obstacle", lambda *_: "this test says so")
    assert forked[:10] == pytest.approx(ask(tmp_path / "plain")[:10], abs=1e-3)
