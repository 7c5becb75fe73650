"""`kdps answers` at a chat endpoint: its numbers, and what it pays for them."""

import math
import re
import subprocess
import sys
from statistics import fmean, stdev

import numpy as np
import pytest

import kdps
from chat_stand_in import FIELDS, IS_CHECK, error


def quiz(chances):
    return [
        {"prompt": f"#{at}: Paris {p:.2f}, Lyon {1 - p:.2f}", "city": "Paris", "other": "Lyon"}
        for at, p in enumerate(chances)
    ]


def told(errors):
    """The most requests that kdps announced, and how many it said that it made."""
    most, made = (re.search(f"{word} ([\\d,]+) request", errors)[1] for word in ("At most", "Made"))
    return int(most.replace(",", "")), int(made.replace(",", ""))


def test_the_accuracy_of_300_prompts_takes_few_replies_and_proves_nothing(server, ask, capsys):
    run = ask(quiz([0.5] * 300), target="city", mean_width=0.05)
    summary, (most, made) = run.summary, told(capsys.readouterr().err)
    assert summary["accuracy_low"] < 0.5 < summary["accuracy_high"] <= summary["accuracy_low"] + 0.05
    assert server.replies <= 7 * 300
    assert summary["endpoint"]["requests"] == made == len(server.requests) < server.replies < most
    assert summary["endpoint"]["completion_tokens"] == 2 * server.replies
    assert "nothing is certain" in summary["findings"][-1]
    assert not any(record["leader"] == "proven" or record["status"] == "exact" for record in run)
    assert all(each["proven_low"] == 0 for record in run for each in record["answers"])
    seeds = [each["seed"] + at for each in server.asked for at in range(each.get("n", 1))]
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize(("prompts", "each"), [(40, 2), (300, 1)])
def test_by_default_prompts_that_differ_more_than_their_replies_get_the_fewest(prompts, each, server, ask):
    summary = ask(quiz([0.01, 0.99] * (prompts // 2)), target="city").summary
    assert summary["draws"] == each * prompts
    assert sum(request.get("n", 1) for request in server.asked) == each * prompts
    assert summary["accuracy_low"] < 0.5 < summary["accuracy_high"]


@pytest.mark.slow
def test_the_accuracy_is_unbiased_and_its_interval_covers(ask):
    chances = np.random.default_rng(0).beta(0.6, 0.4, 20).clip(0.01, 0.99).round(2)
    options = {"target": "city", "mean_width": 0.15, "confidence": 0.8}
    found = [ask(quiz(chances), seed=seed, **options).summary for seed in range(120)]
    estimates = [each["accuracy"] for each in found]
    assert fmean(estimates) == pytest.approx(chances.mean(), abs=3 * stdev(estimates) / math.sqrt(len(found)))
    assert fmean(each["accuracy_low"] <= chances.mean() <= each["accuracy_high"] for each in found) > 0.72


@pytest.mark.parametrize("options", [{"width": 0.2}, {"mean_width": 0.1}])
def test_the_announced_requests_are_enough_for_a_width(options, server, ask, capsys):
    server.ignored = {"n"}
    run = ask(
        [{"prompt": "a 0.5, b 0.3, c 0.2", "right": "a"}], target="right", answer="normalized", **options
    )
    most, made = told(capsys.readouterr().err)
    assert made == len(server.requests) <= most
    assert run[0]["budget"] is None
    found, name = (run[0], "p_right") if "width" in options else (run.summary, "accuracy")
    low, high = found[f"{name}_low"], found[f"{name}_high"]
    assert low < 0.5 < high <= low + max(options.values()) + 1e-3


def test_a_budget_caps_the_replies_and_a_larger_one_goes_on(server, ask, tmp_path):
    options = {"target": "city", "mean_width": 0.01, "out": tmp_path}
    assert "--budget 25" in ask(quiz([0.5] * 4), budget=5, **options).summary["hints"][0]
    assert sum(each.get("n", 1) for each in server.asked) == 20
    assert [record["draws"] for record in ask(quiz([0.5] * 4), budget=8, **options)] == [8] * 4
    assert sum(each.get("n", 1) for each in server.asked) == 32


def test_nothing_is_paid_for_twice(server, ask, tmp_path):
    rows, server.ignored = quiz([0.7] * 5), {"n"}
    whole = list(ask(rows, target="city"))
    needed, server.requests = len(server.asked), []
    server.trouble = lambda request: error("No credit", 402) if len(server.requests) > 40 else None
    with pytest.raises(kdps.KdpsError, match="No credit"):
        ask(rows, target="city", out=tmp_path)
    answered, server.requests, server.trouble = (
        40 - (len(server.requests) - len(server.asked)),
        [],
        lambda request: None,
    )
    assert list(ask(rows, target="city", out=tmp_path)) == whole
    assert len(server.requests) <= needed - answered + 4  # A few may have been under way.

    server.trouble = pytest.fail
    other = ask(rows, target="other", answer="normalized", out=tmp_path)
    assert [record["p_right"] for record in other] == pytest.approx(
        [1 - record["p_right"] for record in whole]
    )
    server.trouble = lambda request: None if IS_CHECK in str(request) else pytest.fail("A prompt was sent")
    for refused in {"seed": 1}, {"system": "Be brief."}:
        with pytest.raises(kdps.KdpsError, match="holds a run made with"):
            ask(rows, target="city", out=tmp_path, **refused)
    with pytest.raises(kdps.KdpsError, match="other prompts"):
        ask(rows[1:], target="city", out=tmp_path)
    assert len(kdps.load(tmp_path)) == 5


@pytest.mark.parametrize(
    "faults",
    [{}, {"ignored": {"n"}}, {"most_n": 1}, {"most_n": 4}, {"copies_n": True}, {"fields": FIELDS - {"n"}}],
)
def test_draws_are_the_same_whatever_becomes_of_n(faults, server, ask):
    expected = ask(quiz([0.5, 0.3]))
    vars(server).update(faults)
    run = ask(quiz([0.5, 0.3]))
    assert list(run) == list(expected)
    assert (run.summary["endpoint"]["at_once"] > 1) == (faults in ({}, {"most_n": 4}))


def test_one_token_choices_are_exact_from_one_request(server, ask):
    rare = ", ".join(f"w{at} 0.01" for at in range(18))
    rows = [
        {"prompt": "Yes 0.6, No 0.3, Well 0.1"},
        {"prompt": f"Yes 0.7, The 0.11, {rare}, No 0.004, So 0.006"},
    ]
    listed, unlisted = ask(rows, choices="Yes,No")
    assert len(server.asked) == 2
    assert [(each["proven_low"], each["proven_high"]) for each in listed["answers"]] == [
        pytest.approx((0.6, 0.6)),
        pytest.approx((0.3, 0.3)),
    ]
    assert (listed["status"], listed["gap"]) == ("exact", pytest.approx(math.log(2)))
    yes, no = unlisted["answers"]
    assert (yes["low"], yes["high"], no["p"], no["high"]) == (
        pytest.approx(0.7),
        pytest.approx(0.7),
        None,
        pytest.approx(0.01),
    )
    assert (unlisted["status"], unlisted["leader"]) == ("bounded", "proven")


@pytest.mark.parametrize(
    "faults", [{"ignored": {"logprobs"}}, {"fields": FIELDS - {"logprobs"}}, {"split": True}]
)
def test_other_choices_are_counted(faults, server, ask):
    vars(server).update(faults)
    if "split" in faults:
        server.odds = lambda request: {"Y": 0.8, "N": 0.2} if "logprobs" in request else {}
        server.shape = lambda text, request: {"message": {"content": f"Yes, {text}"}, "finish_reason": "stop"}
    run = ask(["Yes 0.9, No 0.1"], choices="Yes,No")
    assert (run.summary["answer"], run[0]["draws"], run[0]["best_key"]) == ("final", 16, "Yes")


def test_two_runs_can_be_compared(server, ask):
    before = ask(["Yes 0.6, No 0.4"], choices="Yes,No")
    server.odds = lambda request: {"Yes": 0.3, "No": 0.7}
    (found,) = kdps.compare([before, ask(["Yes 0.6, No 0.4"], choices="Yes,No")])["comparisons"]
    assert found["changed"] == 1


def test_an_endpoint_needs_neither_torch_nor_transformers(server):
    code = f"import kdps, sys; kdps.answers(['a 1'], 'served', server={server.url!r}); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "httpx" in loaded
    assert {"torch", "transformers"}.isdisjoint(loaded)
