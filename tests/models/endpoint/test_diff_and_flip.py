"""`kdps diff` and `kdps flip` at a chat endpoint."""

import itertools
import re
from functools import partial

import pytest

import kdps
from chat_stand_in import IS_CHECK, error
from scripted import CHAT_TOKENIZER, scripted

ROWS = [{"prompt": f"Question {at}", "city": "Paris"} for at in range(20)]


def by_system(**chances):
    """The odds of an endpoint that is right as often as its system message says."""

    def odds(request):
        first, last = (request["messages"][at]["content"] for at in (0, -1))
        return {} if IS_CHECK in last else {"Paris": chances[first], "Lyon": 1 - chances[first]}

    return odds


@pytest.fixture
def gate(server):
    def run(*systems, **options):
        usual = {"server": server.url, "system": "old", "target": "city", "max_drop": 0.1, "progress": False}
        return kdps.diff(ROWS, "served", {name: {"system": name} for name in systems}, **usual | options)

    return run


def test_a_gate_on_a_changed_prompt(server, gate, tmp_path, capsys):
    server.odds = by_system(old=0.8, good=0.85, bad=0.4)
    good, bad, same = gate("good", "bad", "old", out=tmp_path)["comparisons"]
    assert (good["passed"], bad["passed"], bad["broken"], bad["kl"]) == (True, False, 20, None)
    assert good["odds"]["change_low"] < 0.05 < good["odds"]["change_high"]
    assert bad["odds"]["change_low"] < -0.4 < bad["odds"]["change_high"]
    assert (same["odds"]["change"], same["odds"]["nodes"]) == (0, 0)
    most, made = map(
        int, re.findall(r"(?:At most|Made) (\d+) requests", capsys.readouterr().err.replace(",", ""))
    )
    assert made == len(server.requests) == bad["endpoint"]["requests"] < server.replies <= most
    assert "chat endpoint" in (tmp_path / "report.html").read_text()


def test_a_system_message_that_no_row_would_get_is_refused(server):
    with pytest.raises(kdps.KdpsError, match="would change nothing"):
        kdps.diff([{"prompt": "x", "system": "Own"}], "served", {"system": "New"}, server=server.url)
    assert not server.requests


def test_only_an_unfinished_comparison_reuses_replies(server, gate, tmp_path):
    gate = partial(gate, max_drop=0.04)
    server.odds = by_system(old=0.8, new=0.8)
    server.trouble = lambda request: error("No credit", 402) if len(server.asked) > 90 else None
    with pytest.raises(kdps.KdpsError, match="No credit"):
        gate("new", out=tmp_path, budget=4, batch_size=1)
    paid, server.trouble = server.asked[:90], lambda request: None
    server.requests = []
    (undecided,) = gate("new", out=tmp_path, budget=4)["comparisons"]
    assert "would decide it" in undecided["reasons"][0]
    assert sum(each.get("n", 1) for each in paid + server.asked) == 20 * (3 + 2 * 4)
    paid, server.requests = paid + server.asked, []
    assert gate("new", out=tmp_path, budget=200)["passed"]
    assert not any(each in paid for each in server.asked)

    server.odds = by_system(old=0.8, new=0.2)  # The model behind the name has changed.
    assert gate("new", out=tmp_path, budget=200)["passed"] is False


@pytest.mark.parametrize("is_first", [False, True])
def test_a_provider_is_checked_against_the_weights(is_first, server, tmp_path):
    scripted({"One?": "Paris", "Two?": "Rome"}).save_pretrained(tmp_path / "model")
    CHAT_TOKENIZER.save_pretrained(tmp_path / "model")
    server.odds = lambda request: {} if IS_CHECK in str(request) else {" Paris": 1}
    rows = [{"prompt": "One?", "city": "Paris"}, {"prompt": "Two?", "city": "Rome"}]
    versions = [str(tmp_path / "model"), f"served,server={server.url}"][:: -1 if is_first else 1]
    found = kdps.diff(rows, *versions, target="city", max_drop=0.2, max_new_tokens=12, progress=False)
    assert [row["verdict"] for row in found["prompts"]] == ["same", "fixed" if is_first else "broken"]
    odds = found["comparisons"][0]["odds"]
    assert odds["change_low"] - 0.03 < (0.5 if is_first else -0.5) < odds["change_high"] + 0.03
    assert found["passed"] == is_first


def test_an_unsteady_endpoint_shows_in_the_noise_floor_and_gives_no_flip(server, ask):
    turns = itertools.cycle(["Paris", "Lyon"])
    server.odds = lambda request: {next(turns): 1}
    options = {"target": "city", "batch_size": 1}
    found = ask(ROWS[:2], lambda *given, **more: kdps.diff(*given, {"system": "x"}, **more), **options)
    assert found["noise"]["changed"] == 2
    run = ask(ROWS[:2], kdps.flip, **options)
    assert [record["flip_prompt"] for record in run] == [None, None]
    assert "two answers" in run.summary["hints"][0]


def test_flips_by_text_and_by_the_order_of_tools(server, ask, cli, tmp_path):
    def odds(request):
        return {} if IS_CHECK in str(request) else {"Lyon" if "FRANCE" in str(request) else "Paris": 1}

    server.odds = odds
    rows = [{"prompt": "The capital of France?", "city": "Paris"}]
    (record,) = ask(rows, kdps.flip, target="city", out=tmp_path)
    assert (record["flip_prompt"], record["flip_correct"], record["gap"]) == (
        "The capital of FRANCE?",
        False,
        None,
    )
    assert record["nodes"] == len(server.asked)
    assert "⟦FRANCE⟧" in cli("show", tmp_path)[1]
    server.requests = []
    ask(rows, kdps.flip, target="city", budget=6)
    assert 0 < len(server.asked) <= 6

    server.shape = lambda text, request: {
        "finish_reason": "stop",
        "message": {"tool_calls": request.get("tools", [])[:1]},
    }
    (record,) = ask(["Now?"], kdps.flip, tools=[{"name": "tide"}, {"name": "moon"}])
    assert (record["best_key"], record["flip_key"], record["flip_edits"][0]["after"]) == (
        "tide",
        "moon",
        "moon, tide",
    )
