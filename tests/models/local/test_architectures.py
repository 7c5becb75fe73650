"""One check for every architecture, and the guards that choose between the tree and the fallback."""

import copy
from unittest.mock import patch

import numpy as np
import pytest
import torch

from kdps import KdpsError
from kdps.models.tree import attention
from kdps.models.tree.attention import TreeAttention
from kdps.models.tree.keyvalues import KeyValues
from tiny import ARCHITECTURES, EOS, plain_logprobs, plain_score, tiny_model
from toy import every_response

PROMPTS = ["the cat sat on the mat and then the other one ran in", "the cat sat on a hat", "x"]


def assert_scores_are_plain(run, model, tokenizer, atol=2e-4):
    for record in run:
        for response in "best", "runner_up":
            expected = plain_score(model, tokenizer.encode(record["prompt"]), record[f"{response}_tokens"])
            assert record[f"{response}_logprob"] == pytest.approx(expected, abs=atol)


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_scores_equal_a_plain_forward_pass(kind, measure, tokenizer, capsys):
    model = tiny_model(kind)
    run = measure(PROMPTS, model, max_new_tokens=4, budget=150)
    assert_scores_are_plain(run, model, tokenizer)
    with patch.object(attention.cpu, "IS_ENABLED", False):  # As on a GPU.
        sampled = measure(PROMPTS, model, method="sample", k=20, temperature=3)
    assert not capsys.readouterr().err
    assert_scores_are_plain(sampled, model, tokenizer)

    with torch.no_grad():
        states = model.base_model(torch.tensor([tokenizer.encode(PROMPTS[1])])).last_hidden_state
    np.testing.assert_allclose(run.embeddings([1])[0], states[0, -1], atol=2e-4)


@pytest.mark.parametrize("kind", ["llama", "bloom"])
def test_the_two_responses_are_those_of_brute_force(kind, measure, tokenizer):
    model, prompt = tiny_model(kind), tokenizer.encode(PROMPTS[1])
    truth = every_response(
        lambda t: plain_logprobs(model, [*prompt, *t])[-1].tolist(), 2, lambda t: t[-1] == EOS
    )
    (record,) = measure(PROMPTS[1:2], model, max_new_tokens=2)
    assert [tuple(record["best_tokens"]), tuple(record["runner_up_tokens"])] == [t for _, t in truth[:2]]
    assert record["potential"] == pytest.approx((truth[0][0] - truth[1][0]) ** 2, abs=1e-3)


def test_a_faulty_tree_is_caught_at_load(measure, tokenizer, monkeypatch, capsys):
    attend = TreeAttention.__call__
    monkeypatch.setattr(TreeAttention, "__call__", lambda *a, **k: attend(*a, **(k | {"scaling": 0.36})))
    model = tiny_model()
    assert_scores_are_plain(measure(PROMPTS, model), model, tokenizer)  # With its own attention.
    assert not capsys.readouterr().err

    write = KeyValues.write
    monkeypatch.setattr(KeyValues, "write", lambda cache, key, *rest: write(cache, key * 1.02, *rest))
    model = tiny_model()
    run = measure(PROMPTS, model)
    assert "differs from a plain forward pass" in capsys.readouterr().err
    assert_scores_are_plain(run, model, tokenizer)
    assert run.manifest.tolerance < 1e-3


def test_long_rope_falls_back_only_past_the_original_context(measure, tokenizer, capsys):
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    model = tiny_model("phi3", original_max_position_embeddings=32, rope_parameters=rope)
    assert_scores_are_plain(measure(["x", "z" * 29, "q" * 50], model, max_new_tokens=4), model, tokenizer)
    assert "past 32 tokens" in capsys.readouterr().err


def test_llama_4_takes_the_tree_within_its_chunk_in_passes_that_it_does_not_scale(measure, tokenizer, capsys):
    shape = {"head_dim": 8, "intermediate_size_mlp": 48, "num_local_experts": 2, "no_rope_layers": [1, 0]}
    model = tiny_model("llama4_text", attention_chunk_size=36, floor_scale=44, attn_scale=2.0, **shape)
    many = [f"{n} cats sat on a mat" for n in range(12)]
    assert_scores_are_plain(measure(many, model, budget=30), model, tokenizer)
    assert not capsys.readouterr().err
    assert_scores_are_plain(measure(["abcdefghijk" * 4], model, budget=30), model, tokenizer)
    assert "past 36 tokens" in capsys.readouterr().err


def test_a_window_that_only_the_mask_knows_is_respected(measure, tokenizer):
    model = tiny_model("phimoe", sliding_window=40, num_local_experts=2)
    assert_scores_are_plain(measure(["abcdefghijk" * 6], model), model, tokenizer)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_has_a_larger_tolerance_and_a_float32_head(dtype, measure, tokenizer, capsys):
    model = tiny_model().to(dtype)
    run = measure(PROMPTS, model)
    assert not capsys.readouterr().err
    assert run.manifest.tolerance > 100 * measure(PROMPTS).manifest.tolerance
    assert_scores_are_plain(run, copy.deepcopy(model).float(), tokenizer, atol=run.manifest.tolerance)

    (record,) = measure(["x"], model, max_new_tokens=1)
    best, runner_up = (
        model.lm_head.weight[record[f"{r}_tokens"][0]].detach().double() for r in ("best", "runner_up")
    )
    hidden = torch.tensor(measure(["x"], model, max_new_tokens=1).embeddings([0])[0]).double()
    assert record["gap"] == pytest.approx(float(hidden @ (best - runner_up)), abs=1e-4)


def snapshot(model):
    modules = [
        (m.training, sorted(vars(m)), len(m._forward_hooks), len(m._forward_pre_hooks))
        for m in model.modules()
    ]
    weights = [(p.data_ptr(), p.dtype, p.requires_grad, p.sum().item()) for p in model.parameters()]
    return modules, weights, model.config.to_dict(), model.config._attn_implementation


@pytest.mark.parametrize("fail_at", [None, 2, 9])
def test_a_loaded_model_is_left_as_it_was_found(fail_at, measure, tokenizer):
    model, calls = tiny_model("gpt2").train(), []
    model.transformer.h[0].eval()

    def count(*_):
        calls.append(1)
        if len(calls) == fail_at:
            raise KeyboardInterrupt

    model.transformer.h[1].register_forward_hook(count)
    before, random_state = snapshot(model), torch.get_rng_state()
    if fail_at:
        with pytest.raises(KeyboardInterrupt):
            measure(PROMPTS, model)
    else:
        run = measure(PROMPTS, model)
    assert snapshot(model) == before
    assert torch.equal(torch.get_rng_state(), random_state)
    if not fail_at:
        assert_scores_are_plain(run, model.eval(), tokenizer)  # So dropout was off.


def test_nan_logits_fail_only_the_prompt_that_causes_them(measure, tokenizer):
    model = tiny_model()
    with torch.no_grad():
        model.get_input_embeddings().weight[tokenizer.encode("~")[-1]] = torch.nan
    records = list(measure(["a cat", "a ~ cat", "a hat"], model, max_new_tokens=1))
    assert [record["status"] for record in records] == ["exact", "error", "exact"]
    assert "NaN" in records[1]["error"]
    assert_scores_are_plain(records[::2], model, tokenizer)


def test_a_model_that_only_gives_nan_is_refused(measure):
    model = tiny_model()
    model.model.norm.weight.data[0] = torch.nan
    with pytest.raises(KdpsError, match="NaN logits"):
        measure(PROMPTS, model)
