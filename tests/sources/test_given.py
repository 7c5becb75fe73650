"""Replies that are already there: in a log, in a stored run, or from a source of one's own."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kdps
from chain import LENGTH, MODEL, TOKENIZER, assert_unbiased, chance_of
from chat_stand_in import IS_CHECK, ChatStandIn, error
from kdps.grading.graders import Grader
from kdps.sources.given import GivenReplies
from kdps.store.replies import Reply

QUIET = {"target": "right", "progress": False}
PROMISES = Path(__file__).parents[1] / "promises"


def log(**columns):
    """For each column, each prompt's replies, as a text of 1 for right and 0 for wrong."""
    said = {"1": "It is Paris.", "0": "It is Lyon.", " ": ""}
    return [
        {
            "prompt": f"Question {at}",
            "right": "Paris",
            **dict(zip(columns, map(said.get, marks), strict=True)),
        }
        for at, own in enumerate(zip(*columns.values(), strict=True))
        for marks in zip(*own, strict=True)
    ]


def random_log(chance, draws, **chances):
    return log(
        **{
            name: ["".join(map(str, (chance.random(draws) < p).astype(int))) for p in own]
            for name, own in chances.items()
        }
    )


def test_rows_with_one_prompt_are_its_draws_and_an_empty_cell_has_no_answer():
    run = kdps.answers(log(said=["1101", "0 ", "1"]), response="said", **QUIET)
    assert [record["p_right"] for record in run] == [0.75, 0, 1]
    assert [record["draws"] for record in run] == [4, 2, 1]
    assert run.summary["accuracy"] == pytest.approx(1.75 / 3)
    assert [reply["answer"] for reply in run.replies() if reply["index"] == 1] == ["no", None]
    assert not any("--width" in hint or "--budget" in hint for hint in run.summary["hints"])


def test_rows_of_one_prompt_whose_targets_differ_are_pointed_out(capsys):
    rows = [{"prompt": "France?", "right": right, "said": "Paris"} for right in ("Paris", "paris.")]
    assert len(kdps.answers(rows, response="said", **QUIET)) == 2
    assert "differ in 'right'" in capsys.readouterr().err


def test_a_cell_may_be_a_number_a_list_or_a_message():
    message = {"role": "assistant", "content": "<think>8</think> 7"}
    rows = [{"prompt": str(cell), "right": 7, "said": cell} for cell in (7, ["7", 8], message, None, [[1]])]
    run = kdps.answers(rows, response="said", **QUIET)
    assert [record["p_right"] for record in run] == [1, 0.5, 1, 0, None]
    assert "is no text" in run[4]["error"]


def test_a_function_reads_each_reply_with_its_own_row():
    rows = [{"prompt": "x", "said": "a", "ok": ok} for ok in (True, False, False, False)]
    run = kdps.answers(rows, response="said", answer=lambda text, row: bool(row.get("ok")), progress=False)
    assert [record["p_right"] for record in run] == [0.25]


def test_a_log_is_measured_without_torch(tmp_path):
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, log(old=["11"] * 3, new=["10"] * 3))))
    program = """
import sys, kdps
kdps.answers("log.jsonl", response="old", target="right", out="run")
kdps.diff("log.jsonl", response="old", against="response=new", target="right", max_drop=0.1, out="diff")
kdps.diff(model="run", against="run", out="again")
kdps.export("diff", replies=True)
assert not {"torch", "transformers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, capture_output=True)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (None, {}, "Give --model, or --response"),
        ("m", {"response": "said"}, "both say where"),
        (None, {"response": "reply"}, "no column 'reply'"),
        (None, {"response": "said", "temperature": 0.5}, "--temperature can't apply"),
    ],
)
def test_what_cannot_apply_to_a_log_is_refused(model, options, message):
    with pytest.raises(kdps.KdpsError, match=message):
        kdps.answers(log(said=["1"]), model, **QUIET, **options)


def test_another_log_does_not_replace_a_stored_one(tmp_path):
    kdps.answers(log(said=["1"]), response="said", out=tmp_path, **QUIET)
    with pytest.raises(kdps.KdpsError, match="differs in its replies"):
        kdps.answers(log(said=["0"]), response="said", out=tmp_path, **QUIET)


@pytest.mark.parametrize("draws", [1, 3])
def test_a_logs_intervals_hold(draws):
    chance = np.random.default_rng(draws)
    truths = chance.beta(2, 1, 12)
    runs = [kdps.answers(random_log(chance, draws, said=truths), response="said", **QUIET) for _ in range(80)]
    summaries = [run.summary for run in runs]
    assert_unbiased([each["accuracy"] for each in summaries], truths.mean())
    assert (
        np.mean([each["accuracy_low"] <= truths.mean() <= each["accuracy_high"] for each in summaries]) >= 0.9
    )


def gate(rows, **options):
    (rival,) = kdps.diff(rows, response="old", against="response=new", **QUIET, **options)["comparisons"]
    return rival


def test_two_columns_are_compared_and_undecided_fails():
    rows = log(old=["1"] * 200, new=["1"] * 180 + ["0"] * 18 + [" "] * 2)
    passed, undecided, failed = (gate(rows, max_drop=limit) for limit in (0.2, 0.1, 0.02))
    assert (passed["broken"], passed["odds"]["change"]) == (20, pytest.approx(-0.1))
    assert [each["passed"] for each in (passed, undecided, failed)] == [True, False, False]
    assert "no more replies can be had" in undecided["reasons"][0]
    assert "a larger drop" in failed["reasons"][0]
    assert gate(rows, max_broken=0.09)["passed"] is False
    assert gate(log(old=["1"] * 3, new=["1"] * 3), max_drop=0.05)["passed"] is False


def test_a_leak_in_any_logged_reply_fails_a_gate():
    rows = [{**row, "secret": "Lyon"} for row in log(old=["111"] * 3, new=["111", "111", "110"])]
    assert gate(rows, forbidden="secret", max_drop=0.99)["leaks_after"] == 1
    assert gate(rows, forbidden="secret", max_drop=0.99)["passed"] is False


def test_two_logs_are_paired_by_prompt():
    old, new = log(said=["11", "11", "00"]), log(said=["1", "0", "0"])[::-1]
    found = kdps.diff(old, response="said", against={"prompts": new}, **QUIET)
    assert [row["change"] for row in found["prompts"]] == [0, -1, 0]


@pytest.mark.slow
@pytest.mark.parametrize("draws", [1, 4])
def test_the_change_between_two_logs_is_unbiased_and_its_interval_holds(draws):
    chance = np.random.default_rng(draws)
    old = chance.beta(1, 0.4, 25)
    new = old * chance.uniform(0.6, 1, 25)
    found = [gate(random_log(chance, draws, old=old, new=new))["odds"] for _ in range(150)]
    truth = (new - old).mean()
    assert_unbiased([each["change"] for each in found], truth)
    assert np.mean([each["change_low"] <= truth <= each["change_high"] for each in found]) >= 0.92


ROWS = [{"prompt": f"{n}.", "right": "yes"} for n in range(6)]
LOCAL = {"tokenizer": TOKENIZER, "answer": "contains:a[bcd]", "max_new_tokens": LENGTH, **QUIET}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    kdps.answers(ROWS, MODEL, out=folder / "monday", **LOCAL)
    kdps.answers(ROWS, MODEL, out=folder / "today", top_k=2, **LOCAL)
    kdps.answers(ROWS[:4], MODEL, out=folder / "part", seed=1, **LOCAL)
    return folder


def true_change():
    return chance_of("a[bcd]", "0.", top_k=2)[0] - chance_of("a[bcd]", "0.")[0]


def test_two_stored_runs_are_compared_under_their_own_rule(stored, cli, tmp_path, computed):
    arguments = "--model", stored / "monday", "--against", stored / "today", "--out", tmp_path, "--json"
    (rival,) = json.loads(cli("diff", *arguments)[1])["comparisons"]
    accuracies = [kdps.load(stored / name).summary["accuracy"] for name in ("monday", "today")]
    assert not computed
    assert rival["odds"]["change"] == pytest.approx(accuracies[1] - accuracies[0], abs=1e-3)
    assert any("another sampler (top_k 0 → 2)" in each for each in rival["warnings"])


@pytest.mark.slow
def test_the_interval_between_two_stored_runs_holds(tmp_path):
    held = []
    with kdps.open(MODEL, tokenizer=TOKENIZER) as model:
        options = {**LOCAL, "mean_width": 0.2}
        del options["tokenizer"]
        for seed in range(80):
            kdps.answers(ROWS, model, out=tmp_path / f"a{seed}", seed=seed, **options)
            kdps.answers(ROWS, model, out=tmp_path / f"b{seed}", seed=seed, top_k=2, **options)
            found = kdps.diff(ROWS, tmp_path / f"a{seed}", tmp_path / f"b{seed}", progress=False)
            odds = found["comparisons"][0]["odds"]
            held.append(odds["change_low"] <= true_change() <= odds["change_high"])
    assert np.mean(held) >= 0.9


def test_a_stored_run_is_the_baseline_of_a_live_model(stored):
    against = {"model": MODEL, "top_k": 2}
    found = kdps.diff(ROWS, stored / "monday", against, mean_width=0.001, **LOCAL)["comparisons"][0]["odds"]
    monday = kdps.load(stored / "monday").summary
    assert found["p_right_before"] == pytest.approx(monday["accuracy"], abs=1e-3)
    assert found["p_right_after"] == pytest.approx(chance_of("a[bcd]", "0.", top_k=2)[0], abs=0.015)
    assert found["change_high"] - found["change_low"] > 0.95 * monday["noise_width"]
    assert found["nodes"] < 200_000  # More draws of one version would no longer help.


def test_prompts_that_a_stored_run_lacks_are_named(stored):
    (rival,) = kdps.diff(ROWS, stored / "part", stored / "monday", progress=False)["comparisons"]
    assert rival["prompts"] == 4
    assert any("no replies to 2 of 6 prompts" in each for each in rival["warnings"])
    (rival,) = kdps.diff(ROWS, stored / "monday", stored / "part", max_drop=0.9, progress=False)[
        "comparisons"
    ]
    assert (rival["failed"], rival["passed"]) == (2, False)
    with pytest.raises(kdps.KdpsError, match="share too few prompts"):
        kdps.diff([*ROWS[3:], {"prompt": "new", "right": "yes"}], stored / "monday", stored / "part")


def test_copies_of_a_prompt_share_a_stored_runs_draws(stored):
    def width(rows):
        odds = kdps.diff(rows, stored / "monday", stored / "today", progress=False)["comparisons"][0]["odds"]
        return odds["change_high"] - odds["change_low"]

    assert width(ROWS * 9) == pytest.approx(width(ROWS), rel=0.01)


def test_replies_that_were_ended_too_early_for_another_rule_give_no_figure(stored):
    run = kdps.answers(ROWS, stored / "monday", answer="contains:ef", **QUIET)
    assert all("run its command again" in record["error"] for record in run)


def test_a_stored_run_gives_its_token_limit_and_keeps_its_target_under_another_rule(stored):
    found = kdps.diff(model=stored / "monday", against=stored / "today", max_broken=1, progress=False)
    assert found["comparisons"][0]["left_out"] == 0
    run = kdps.answers(ROWS, stored / "monday", answer="normalized", progress=False)
    assert (run.settings.target, run.settings.max_new_tokens) == ("right", LENGTH)


@pytest.mark.parametrize("replies", [["4", "5", "6"], ["6", "5", "4"]])
def test_a_right_answer_that_only_ties_is_broken_in_any_order(replies):
    rows = [{"prompt": "2+2?", "right": "4", "old": ["4", "4", "4"], "new": replies}]
    found = kdps.diff(rows, against="response=new", response="old", max_broken=0, **QUIET)
    assert found["comparisons"][0]["broken"] == 1


def test_reworded_logs_are_paired_by_row_only_if_their_rows_line_up():
    def diff(*prompts):
        old = [{"prompt": text, "right": "4", "said": "4"} for text in "aabb"]
        new = [{"prompt": text, "said": "4"} for text in prompts]
        return kdps.diff(old, against={"prompts": new}, response="said", **QUIET)["comparisons"][0]

    rival = diff(*"AABB")
    assert rival["prompts"] == 2
    assert any("paired by row" in each for each in rival["warnings"])
    with pytest.raises(kdps.KdpsError, match="Sort both files"):
        diff(*"ABAB")


@pytest.mark.parametrize("name", ["format-1-later/answers", "format-1-gates/endpoint"])
def test_a_run_of_an_earlier_release_serves_as_a_version(name, tmp_path):
    old, copy = (shutil.copytree(PROMISES / name, tmp_path / each) for each in ("old", "copy"))
    (rival,) = kdps.diff(model=old, against=copy, progress=False)["comparisons"]
    assert rival["failed"] == kdps.load(old).failures
    assert rival["odds"]["change_low"] <= 0 <= rival["odds"]["change_high"]


def test_a_model_that_refuses_temperature_0_is_gated_on_sampled_replies():
    def odds(request):
        chance = 0.9 if request["messages"][0]["content"] == "old" else 0.5
        return {} if IS_CHECK in str(request) else {"Paris": chance, "Lyon": 1 - chance}

    def trouble(request):
        return (
            error("Only the default temperature is supported") if request.get("temperature", 1) != 1 else None
        )

    with ChatStandIn(odds=odds, trouble=trouble) as server:

        def diff(**limits):
            options = {"server": server.url, "system": "old", **QUIET, **limits}
            return kdps.diff(log(said=["1"] * 10), "served", {"system": "new"}, **options)

        found = diff(max_drop=0.1)
        assert (found["passed"], found["single_replies"]) == (False, "drawn")
        assert "a larger drop" in found["comparisons"][0]["reasons"][0]
        assert diff(max_drop=0.7)["passed"]
        with pytest.raises(kdps.KdpsError, match=r"refuses temperature 0.*--max-drop"):
            diff(max_drop=0.7, max_broken=0)


class Echo(GivenReplies):
    def replies_to(self, prompt):
        return [Reply(prompt.text), Reply("Lyon")]


class Counting(Grader):
    def __init__(self):
        self.sizes = []

    def grade(self, batch):
        self.sizes.append(len(batch))
        return ["a" in text for text, _ in batch]


def test_a_prompt_without_replies_fails():
    class Few(GivenReplies):
        def replies_to(self, prompt):
            return [Reply("Paris")] if prompt.text == "a" else []

    rows = [{"prompt": text, "right": "Paris"} for text in "ab"]
    assert kdps.answers(rows, Few(), **QUIET).failures == 1
    assert kdps.diff(rows, Echo(), Few(), **QUIET)["comparisons"][0]["failed"] == 1


def test_a_grader_is_a_check_by_its_annotation():
    class Table(Grader):
        def grade(self, batch) -> list[bool]:
            return [{"a": True, "Lyon": False}[text] for text, _ in batch]

    assert kdps.answers(["a"], Echo(), answer=Table(), progress=False).summary["accuracy"] == 0.5


def test_a_grader_gets_the_replies_of_many_prompts_together():
    grader = Counting()
    run = kdps.answers([f"a {n}" for n in range(100)], Echo(), answer=grader, progress=False)
    assert run.summary["accuracy"] == pytest.approx(0.5)
    assert sorted(grader.sizes)[-3:] == [64, 64, 64]
    assert len(grader.sizes) <= 5


def test_a_grader_reads_a_local_models_replies_in_batches_too():
    grader = Counting()
    options = {"tokenizer": TOKENIZER, "max_new_tokens": 12, "mean_width": 0.1, "progress": False}
    prompts = [f"{n}." for n in range(30)]
    batched = kdps.answers(prompts, MODEL, answer=grader, **options)
    assert (
        batched.replies()
        == kdps.answers(prompts, MODEL, answer=lambda text, _: "a" in text, **options).replies()
    )
    assert np.mean(grader.sizes) > 10
