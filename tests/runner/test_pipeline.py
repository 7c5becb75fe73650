import gc

import pytest

import kdps
from stored import stored_indices
from tiny import EOS, TEMPLATE, plain_logprobs, tiny_model, tiny_tokenizer
from toy import every_response

PROMPTS = ["the cat", "a hat", "one more thing", "yes or no", "x", "ran in"]


def test_failed_prompts_become_error_records_and_the_rest_go_on(measure):
    talk = [{"role": role, "content": "hi"} for role in ("user", "assistant", "user")]
    run = measure(["the cat", "", "z" * 200, " \n", talk, "a hat"])
    assert [record["status"] for record in run] == ["exact", *["error"] * 4, "exact"]
    for record, cause in zip(
        list(run)[1:5], ["empty", "context of 128", "empty", "chat template"], strict=True
    ):
        assert cause in record["error"]
        assert record["gap"] is record["potential"] is record["best"] is None


def test_a_prompt_may_fill_the_context_exactly(measure):
    run = measure(["z" * 125, "z" * 126], tiny_model("gpt2"), max_new_tokens=3)
    assert [record["status"] for record in run] == ["exact", "error"]


def test_equal_prompts_are_all_reported_with_their_own_columns(measure):
    first, _, third = measure([{"prompt": "x", "id": 1}, {"prompt": "y", "id": 2}, {"prompt": "x", "id": 3}])
    assert first | {"index": 2, "id": 3} == third


def test_text_and_its_one_turn_conversation_give_the_same_result(measure):
    plain, chat = measure(["hi", [{"role": "user", "content": "hi"}]], tokenizer=tiny_tokenizer(TEMPLATE))
    assert (chat["best_tokens"], chat["prompt"]) == (plain["best_tokens"], "hi")
    assert chat["messages"] == [{"role": "user", "content": "hi"}]


@pytest.mark.parametrize("least", [0, 1, 2])
def test_stop_strings_and_min_new_tokens_match_brute_force(least, measure, tokenizer):
    model, prompt = tiny_model(), tokenizer.encode("the cat")
    likeliest = plain_logprobs(model, prompt)[-1].argsort(descending=True).tolist()
    stop = next(text for token in likeliest if (text := tokenizer.decode([token])).isascii())
    truth = every_response(
        lambda tokens: plain_logprobs(model, [*prompt, *tokens])[-1].tolist(),
        2,
        lambda tokens: tokens[-1] == EOS or stop in tokenizer.decode(tokens),
        least,
    )
    (record,) = measure(["the cat"], max_new_tokens=2, min_new_tokens=least, stop=stop)
    assert [tuple(record["best_tokens"]), tuple(record["runner_up_tokens"])] == [t for _, t in truth[:2]]
    assert (1 in (len(record["best_tokens"]), len(record["runner_up_tokens"]))) == (least == 0)


def test_a_missing_gap_is_null_with_a_reason(measure):
    (same,) = measure(["x"], method="sample", top_k=1, k=50)
    assert (same["gap"], same["potential"], same["best_count"]) == (None, None, 50)
    assert "same response" in same["note"]
    (starved,) = measure(["x"], budget=1)
    assert (starved["status"], starved["gap_low"], starved["gap_high"]) == ("bounded", 0, None)
    assert "budget" in starved["note"]


def test_a_run_without_out_leaves_nothing_behind(measure):
    run = measure(["x"])
    path = run.path
    del run
    gc.collect()
    assert not path.exists()


def test_a_finished_run_is_not_measured_again(measure, tmp_path):
    first = list(measure([*PROMPTS, ""], out=tmp_path))
    assert list(measure([*PROMPTS, ""], out=tmp_path, batch_size=3, memory=0.001)) == first
    assert sorted(stored_indices(tmp_path)) == list(range(7))


def test_a_larger_budget_redoes_only_the_unproven_prompts(measure, tmp_path):
    fresh = list(measure(PROMPTS))
    budget = sorted(record["nodes"] for record in fresh)[2]
    unproven = [r["index"] for r in measure(PROMPTS, out=tmp_path, budget=budget) if r["status"] == "bounded"]
    assert 0 < len(unproven) < len(PROMPTS)
    run = measure(PROMPTS, out=tmp_path)
    assert sorted(stored_indices(tmp_path)[len(PROMPTS) :]) == unproven
    assert [(r["status"], r["best_tokens"]) for r in run] == [("exact", r["best_tokens"]) for r in fresh]


def test_whatever_would_change_results_is_refused_and_nothing_is_touched(measure, tmp_path):
    chat = tiny_tokenizer(TEMPLATE)
    measure(PROMPTS, out=tmp_path, tokenizer=chat)
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    edited = tiny_model()
    edited.model.layers[1].mlp.up_proj.weight.data[3, 3] += 1e-4
    for change, reason in [
        ({"model": edited}, "weights"),
        ({"model": tiny_model(rms_norm_eps=0.1)}, "rms_norm_eps"),
        ({"tokenizer": tiny_tokenizer(TEMPLATE + " ")}, "chat template"),
        ({"prompts": PROMPTS[::-1]}, "other prompts"),
        ({"max_new_tokens": 2}, "--max-new-tokens 3, not 2"),
        ({"method": "sample"}, "--method"),
        ({"budget": 10}, "--budget 20000, not 10"),
        ({"chat": False}, "--chat"),
        ({"stop": "."}, "--stop"),
    ]:
        with pytest.raises(kdps.KdpsError, match=reason):
            measure(**{"prompts": PROMPTS, "out": tmp_path, "tokenizer": chat, **change})
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == files
