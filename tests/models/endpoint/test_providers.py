"""Whether the model that answers is the one that was asked, and whether it got what was sent."""

import random

import pytest

import kdps
from chat_stand_in import FIELDS, choice, error, is_check
from kdps.models.endpoint.identity import is_version_of

ROWS = [{"prompt": f"#{at}: Paris 0.9, Lyon 0.1", "city": "Paris"} for at in range(6)]


@pytest.fixture
def gate(server):
    def run(first="served", rival="other", rows=ROWS, **options):
        limit = {} if "max_drop" in options else {"max_broken": 0}
        return kdps.diff(
            rows, first, rival, server=server.url, target="city", progress=False, **limit | options
        )

    return run


@pytest.mark.parametrize(
    ("listed", "served"),
    [
        (["served"], lambda name: "served"),  # As llama-server does.
        (["served"], lambda name: name),  # As SGLang does.
        (["served", "other"], lambda name: "served"),  # As LM Studio does with one model loaded.
        (None, lambda name: "served"),
        (None, lambda name: name),
        (None, lambda name: ""),
    ],
)
def test_a_rival_that_the_server_may_not_have_gets_no_verdict(listed, served, server, gate):
    server.listed, server.served = listed, served
    with pytest.raises(kdps.KdpsError, match="answers to any name"):
        gate()


@pytest.mark.parametrize(
    ("listed", "aliases"),
    [
        (["served", "other"], {"served": "served-2026-01-02", "other": "other-0613"}),
        (["served:latest", "other:latest"], {"served": "served", "other": "other"}),
        (["served", "other", "large"], {"served": "served", "other": "large"}),
        (["large", "small"], {"served": "large", "other": "small"}),  # As Azure's deployments are.
        (None, {"served": "served", "other": "other"}),  # The key may not list models.
    ],
)
def test_dated_versions_and_aliases_are_the_model(listed, aliases, server, gate):
    server.listed, server.served = listed, aliases.get
    assert gate()["passed"]


@pytest.mark.parametrize(
    ("served", "asked", "is_it"),
    [
        ("gpt-4o-2024-08-06", "gpt-4o", True),
        ("/models/q4.gguf", "q4", True),
        ("gpt-4o-mini", "gpt-4o", False),
        ("tuned", "tuned-1000", False),
        ("theirs/llama", "mine/llama", False),
    ],
)
def test_which_names_are_one_model(served, asked, is_it):
    assert is_version_of(served, asked) == is_it


def test_a_rival_that_falls_back_to_the_first_model_gets_no_verdict(server, gate):
    server.listed, server.served = ["served", "other"], {"served": "served", "other": "served"}.get
    with pytest.raises(kdps.KdpsError, match="compared with itself"):
        gate()


def test_a_refused_comparison_works_once_the_server_has_the_model(server, gate, tmp_path):
    server.served = lambda name: "served"
    with pytest.raises(kdps.KdpsError, match="answers to any name"):
        gate(out=tmp_path)
    server.listed, server.served = ["served", "other"], lambda name: name
    assert gate(out=tmp_path)["passed"]


def test_a_model_that_changes_midway_fails_the_gate(server, gate):
    server.served = lambda name: "fallback" if len(server.asked) > 2 * len(ROWS) + 2 else name
    found = gate(rival={"system": "Be brief."}, batch_size=1)
    assert found["passed"] is False
    assert 'changed from "served" to "fallback"' in found["prompts"][-1]["error"]


@pytest.mark.parametrize("owner", ["library", "someone"])
def test_a_prompt_that_the_server_cuts_fails(owner, server, ask):
    server.owner = owner
    server.tokens = lambda request: min(len(str(request["messages"])) // 4, 300)
    whole, *cut = ask(["word " * 220, "word " * 250, "word " * 900], budget=2)
    assert whole["error"] is None
    assert all("OLLAMA_CONTEXT_LENGTH" in record["error"] for record in cut)


@pytest.mark.parametrize(
    "off_topic",
    [
        (200, {"choices": [choice(content="I only help with cities.")]}),
        error("Off topic"),
        error("Off topic", 403),
        error("Filtered", code="content_filter"),
    ],
)
def test_an_application_that_wont_answer_a_check_is_measured_on_its_own_prompts(off_topic, server, gate):
    server.trouble = lambda request: off_topic if is_check(request) else None
    # The first version is so sure of itself that its draws look like a cache's.
    server.odds = lambda request: {"Paris": 0.6, "Lyon": 0.4} if "Guess" in str(request) else {"Paris": 1}
    (rival,) = gate(rival={"system": "Guess."}, max_drop=0.1)["comparisons"]
    assert rival["odds"]["change_low"] < -0.4 < rival["odds"]["change_high"] < -0.1


def test_a_model_that_thinks_only_when_asked_gets_room(server, ask):
    server.fields = FIELDS | {"reasoning_effort"}
    server.shape = lambda text, request: (
        choice("length", content="")
        if request.get("reasoning_effort") and request["max_tokens"] < 2000
        else choice(content=text)
    )
    run = ask(ROWS, target="city", chat_options={"reasoning_effort": "high"})
    assert run.summary["cut_off"] == 0


def test_top_p_is_checked_without_a_temperature(server, ask):
    server.trouble = lambda request: {"temperature", "top_p"} <= request.keys() and error("Not both")
    assert ask(ROWS, top_p=0.9).failures == 0


def test_a_sampler_value_is_only_said_to_be_asked_for(ask):
    assert ask(ROWS, temperature=1.5).summary["sampler"].startswith("Requests ask for temperature 1.5")


def test_a_temperature_of_0_that_is_ignored_is_told(server, gate):
    rival = {"system": "Be brief."}
    assert "ignore temperature 0" not in str(gate(rival=rival)["comparisons"][0]["warnings"])
    server.ignored = {"temperature"}
    assert "ignore temperature 0" in str(gate(rival=rival)["comparisons"][0]["warnings"])


def test_fields_that_may_be_ignored_are_named_and_ollamas_tool_choice_is_refused(server, ask, capsys):
    server.fields = FIELDS | {"tool_choice"}
    rows = [{"prompt": "Now?", "tools": [{"name": "tide"}], "tool_choice": "required"}]
    ask(rows)
    assert "sends tool_choice, but can't tell" in capsys.readouterr().err
    server.owner = "library"
    with pytest.raises(kdps.KdpsError, match="Ollama ignores tool_choice"):
        ask(rows)


def test_choices_that_come_in_bold_are_counted(server, ask):
    server.odds = lambda request: {"**": 0.3, "Yes": 0.69, "No": 0.01} if "logprobs" in request else {}
    server.shape = lambda text, request: choice(content=f"**Yes** {text}")
    assert ask([{"prompt": "Is it?", "right": "Yes"}], choices="Yes,No", target="right")[0]["p_right"] > 0.99


def test_rows_with_one_prompt_share_their_noise(server, ask):
    rows = [{"id": at, "prompt": "Paris 0.5, Lyon 0.5", "city": "Paris"} for at in range(12)]
    seeds = random.Random(0).sample(range(10**6), 12)
    options = {"target": "city", "answer": lambda text, row: text, "batch_size": 1}
    found = [ask(rows, seed=seed, **options).summary for seed in seeds]
    assert sum(each["accuracy_low"] <= 0.5 <= each["accuracy_high"] for each in found) >= 10
    assert found[0]["draws"] == 16
