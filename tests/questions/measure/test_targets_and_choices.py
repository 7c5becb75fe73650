"""Choices, targets and rules, against plain forward passes and listing every response."""

import json
import math
import re

import pytest

import kdps
from tiny import EOS, plain_logprobs, plain_score, tiny_model
from toy import every_response


def joined_score(tokenizer, before, text):
    head = tokenizer.encode(before)
    return plain_score(tiny_model(), head, tokenizer.encode(before + text)[len(head) :])


@pytest.fixture(scope="module")
def responses(tokenizer):
    """The score and text of every response of two tokens, the best first."""
    model, start = tiny_model(), tokenizer.encode("the cat")
    found = every_response(
        lambda t: plain_logprobs(model, [*start, *t])[-1].tolist(), 2, lambda t: t[-1] == EOS
    )
    texts = tokenizer.batch_decode([[t for t in tokens if t != EOS] for _, tokens in found])
    return [(score, text) for (score, _), text in zip(found, texts, strict=True)]


def test_choice_logprobs_keep_the_given_order_and_twins_are_one_answer(measure, tokenizer):
    choices = ["cat", "other", "cat", "mat"]
    (record,) = measure([{"prompt": "on the ", "c": choices, "t": 2}], choices="c", target="t")
    scores = [joined_score(tokenizer, "on the", f" {choice}") for choice in choices]
    assert record["choice_logprobs"] == pytest.approx(scores, abs=1e-3)
    assert record["choice_mass"] == pytest.approx(sum(map(math.exp, scores[1:])), rel=1e-3)
    assert record["margin"] == pytest.approx(scores[0] - max(scores[1], scores[3]), abs=1e-3)
    assert record["best"] != record["runner_up"]


@pytest.mark.parametrize("stop", [(), ("h",)])
def test_a_target_is_right_in_any_tokens_that_spell_it(stop, responses, measure):
    targets = ["t", "an", "o", " at "]
    run = measure([{"prompt": "the cat", "t": t} for t in targets], target="t", stop=stop, max_new_tokens=2)
    totals = {}
    for score, text in responses:
        totals.setdefault(text.partition("h")[0].strip() if stop else text.strip(), []).append(score)
    for target, record in zip(targets, run, strict=True):
        right = record["best_logprob"] + record["margin"]
        assert (record["correct"], record["margin_proven"]) == (False, True)
        # A first token that holds the stop string ends the response, which then has all its longer ones' mass.
        assert right >= totals[target.strip()][0] - 1e-3
        assert stop or right == pytest.approx(totals[target.strip()][0], abs=1e-3)


def test_a_stop_string_inside_a_token_ends_the_answer_there(measure, tokenizer):
    model = tiny_model("gpt2", tie_word_embeddings=False)
    (token,) = tokenizer.encode(" the", add_special_tokens=False)
    model.transformer.ln_f.bias.data = 9 * model.lm_head.weight.data[token]
    (record,) = measure([{"prompt": "x", "t": "t"}], model, target="t", stop="h")
    assert (record["best_tokens"], record["correct"]) == ([token], True)


@pytest.mark.parametrize(
    ("rule", "read"),
    [
        ("contains:[lo]", lambda text: "yes" if re.search("[lo]", text) else "no"),
        (
            lambda text, row: len(text) > row["most"] or None,
            lambda text: "True" if len(text) > 6 else "(no match)",
        ),
    ],
)
def test_the_two_best_answers_under_a_rule_are_those_of_brute_force(rule, read, responses, measure):
    best_of = {}
    for score, text in responses:
        best_of.setdefault(read(text), score)
    (record,) = measure([{"prompt": "the cat", "most": 6}], answer=rule, max_new_tokens=2)
    assert {
        record["best_key"]: record["best_logprob"],
        record["runner_up_key"]: record["runner_up_logprob"],
    } == pytest.approx(best_of, abs=1e-3)


def test_a_settled_answer_saves_nodes_and_changes_no_result(measure):
    prompts = [f"the cat {n}" for n in range(4)]
    settling, plain = (
        measure(prompts, answer=rule, max_new_tokens=4) for rule in ("contains:[a-z]", "contains:(?=[a-z])")
    )
    assert [r["gap"] for r in settling] == pytest.approx([r["gap"] for r in plain], abs=1e-4)
    assert sum(r["nodes"] for r in settling) < sum(r["nodes"] for r in plain)


def test_first_mention_reads_open_responses_for_the_choices(responses, measure):
    named = ((score, re.findall(r"\b(?:other|another)\b", text)) for score, text in responses)
    score, (word, *_) = next((score, words) for score, words in named if words)
    rows = [{"prompt": "the cat", "t": word}]
    (record,) = measure(rows, answer="first-mention", choices="other,another", target="t", max_new_tokens=2)
    assert (record["best_key"], record["runner_up_key"]) == ("(no match)", word)
    assert record["margin"] == pytest.approx(score - responses[0][0], abs=1e-3)


def test_a_run_keeps_to_its_function_and_is_read_without_it(measure, cli, tmp_path):
    file, witness, out = tmp_path / "rule.py", tmp_path / "ran", tmp_path / "run"
    source = f"open({str(witness)!r}, 'w').close()\nN = 1\ndef read(text, row):\n    return text[:N]\n"
    file.write_text(source)
    for _ in range(2):
        (record,) = measure(["a"], answer=f"{file}:read", out=out)
    assert record["best_key"] == record["best"][:1]
    witness.unlink()
    assert (cli("show", out)[0], cli("export", out)[0], witness.exists()) == (0, 0, False)
    file.write_text(source.replace("N = 1", "N = 2"))
    with pytest.raises(kdps.KdpsError, match=r'made with --answer "function read \w+", not'):
        measure(["a"], answer=f"{file}:read", out=out)
    with pytest.raises(kdps.KdpsError, match="function raised KeyError"):
        measure(["a"], answer=lambda text, row: row["absent"], out=tmp_path / "mended")
    assert (
        measure(["a"], answer=lambda text, row: "x", max_new_tokens=1, out=tmp_path / "mended")[0]["best_key"]
        == "x"
    )


def test_a_misspelt_rule_is_pointed_out(measure, capsys):
    kdps.show(measure(["a"], answer="normalised", max_new_tokens=1))
    output, errors = capsys.readouterr()
    assert (
        "Did you mean normalized?" in errors,
        "has no answer under --answer" in " ".join(output.split()),
    ) == (True, True)


def test_a_target_that_the_search_never_reaches_is_still_the_rival(measure):
    (record,) = measure([{"prompt": "a", "t": "mat"}], answer="contains-target", target="t", budget=3)
    assert (record["runner_up_key"], record["gap"]) == ("yes", -record["margin"])


def test_equal_prompts_get_their_own_rows_in_a_function(measure):
    rows = [{"prompt": "a", "name": name} for name in "xy"]
    run = measure(rows, answer=lambda text, row: row["name"], max_new_tokens=1)
    assert [record["best_key"] for record in run] == ["x", "y"]


@pytest.mark.parametrize(
    ("row", "options"),
    [
        (
            {
                "question": {
                    "stem": "on the",
                    "choices": [{"text": "cat", "label": "P"}, {"text": "mat", "label": "Q"}],
                },
                "t": "Q",
            },
            {"choices": "question.choices"},
        ),
        (
            {"q": "on the", "c": {"text": ["cat", "mat"], "label": ["A", "B"]}, "t": "B"},
            {"choices": "c", "column": "q"},
        ),
        ({"prompt": "on the", "One": "cat", "two": "mat", "t": 1}, {"choices": "one,two"}),
        ({"prompt": "on the", "A": "cat", "B": "mat", "t": 2}, {"choices": "{A},{B}"}),
        (
            {"w": ["on", "the"], "c": "['cat', 'mat']", "t": "1"},
            {"choices": "c", "template": "{w[0]} {w[1]}"},
        ),
        ({"prompt": "on the", "cat": 0.2, "mat": 0.8, "t": "mat"}, {"choices": "cat,mat"}),
    ],
)
def test_each_shape_of_choices_gives_the_same_margin(row, options, measure, tokenizer):
    (record,) = measure([row], target="t", **options)
    cat, mat = (joined_score(tokenizer, "on the", text) for text in (" cat", " mat"))
    assert record["margin"] == pytest.approx(mat - cat, abs=1e-3)


def test_the_reading_is_named_can_be_overridden_and_is_kept_on_resuming(measure, capsys, tmp_path):
    rows, options = [{"prompt": "on the", "t": 1}], {"choices": "cat,mat", "target": "t"}
    (usual,) = measure(rows, **options)
    assert re.search("--target-as index1.*read as numbers from 0", capsys.readouterr().err, re.DOTALL)
    for given in {"target_as": "index1"}, {}:
        (other,) = measure(rows, out=tmp_path, **options, **given)
        assert other["margin"] == pytest.approx(-usual["margin"])


def sample(requests, target, filter="none"):
    arguments = {f"gen_args_{at}": {"arg_0": a, "arg_1": b} for at, (a, b) in enumerate(requests)}
    return {"doc_id": 0, "doc": {}, "target": target, "arguments": arguments, "filter": filter}


@pytest.mark.parametrize(
    ("requests", "target"),
    [
        ([("on the", " cat"), ("on the", " cat sat"), ("on the", ".")], "1"),
        ([("the cat", " sat"), ("one thing", " sat")], " sat"),
    ],
)
def test_a_harness_log_is_scored_as_the_harness_scored_it(requests, target, measure, tokenizer):
    (record,) = measure([sample(requests, target), sample(requests, target, "other")])
    scores = [joined_score(tokenizer, *request) for request in requests]
    assert record["choice_logprobs"] == pytest.approx(scores, abs=1e-3)
    assert record.get("correct") == (None if target == " sat" else max(scores) == scores[1])


def test_a_harness_log_with_sorted_keys_keeps_its_choices_in_order(measure, tokenizer):
    requests = [("on the", " cat" * count) for count in range(1, 13)]
    (record,) = measure([json.loads(json.dumps(sample(requests, "2"), sort_keys=True))])
    scores = [joined_score(tokenizer, *request) for request in requests]
    assert record["choice_logprobs"] == pytest.approx(scores, abs=1e-3)
    assert record["margin"] == pytest.approx(scores[2] - max(scores[:2] + scores[3:]), abs=1e-3)


def test_a_harness_log_of_generations_brings_its_stop_strings(measure):
    (record,) = measure([sample([("the cat", {"until": ["o", "l"]})], "x")])
    (plain,) = measure([{"prompt": "the cat", "t": "x"}], stop=["o", "l"], target="t")
    assert (record["best"], record["margin"], record["best_ending"]) == (
        plain["best"],
        plain["margin"],
        "stop",
    )


def test_a_dry_run_shows_the_tokens_and_needs_no_weights(cli, tokenizer, tmp_path):
    tokenizer.save_pretrained(tmp_path / "m")
    (tmp_path / "p.csv").write_text("prompt,t\non the ,cat\n")
    for command, line in [
        (("measure", tmp_path / "p.csv", "--choices", "cat,mat", "--target", "t"), "right choice  │ cat│"),
        (("measure", tmp_path / "p.csv", "--target", "t"), '"<s>on the "'),
        (("trace", tmp_path / "p.csv", "--response", "t"), "response  │ cat│"),
        (("converge", tmp_path / "p.csv"), "│ the│ │"),
        (("boundary", "the {x}", "--slot", "x=cat,mat"), '"<s>the mat"'),
        (("boundary", "the {x}", "--slot", "x=Дом,猫"), '"<s>the Дом"'),
    ]:
        code, output, errors = cli(*command, "--model", tmp_path / "m", "--dry-run")
        assert (code, line in output) == (0, True), output + errors
    assert {path.name for path in tmp_path.iterdir()} == {"m", "p.csv"}
