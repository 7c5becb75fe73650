"""Rows with tools reach the model as `apply_chat_template` renders them, in every question."""

import json
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kdps
from scripted import scripted
from tiny import EOS, TEMPLATE, plain_logprobs, tiny_model, tiny_tokenizer

CALLS = (
    "{% for c in m.tool_calls or [] %}<function={{ c.function.name }}>{{ c.function.arguments | tojson }}"
    "{% endfor %}"
)
WITH_TOOLS = "{% if tools %}{{ tools | tojson }}{% endif %}" + TEMPLATE.replace("<end>", f"{CALLS}<end>")
TOKENIZER = tiny_tokenizer(WITH_TOOLS)
MODEL = tiny_model(max_position_embeddings=1024)


def tool(name, **properties):
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in properties.items()}}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


TOOLS = [tool("tide", port="string"), tool("moon", day="number")]
ASK, SYSTEM = {"role": "user", "content": "High tide?"}, {"role": "system", "content": "Be brief."}


def chat(arguments, **content):
    call = {"id": "c1", "type": "function", "function": {"name": "tide", "arguments": arguments}}
    return [ASK, {"role": "assistant", **content, "tool_calls": [call]}, {"role": "tool", "content": "14:05"}]


def plain_gap(messages, tokenizer=TOKENIZER, **more):
    text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, **more)
    first, second = plain_logprobs(MODEL, tokenizer.encode(text, add_special_tokens=False))[-1].topk(2).values
    return pytest.approx(float(first - second), abs=1e-3)


def gaps(rows, tokenizer=TOKENIZER, **options):
    run = kdps.measure(rows, MODEL, tokenizer=tokenizer, max_new_tokens=1, progress=False, **options)
    return [record["gap"] for record in run]


def test_requests_as_people_send_them():
    history = chat({"port": "Hull"}, content="")
    parts = [{"type": "text", "text": "High"}, {"type": "text", "text": "tide?"}]
    old_call = {"role": "assistant", "function_call": {"name": "tide", "arguments": '{"port": "Hull"}'}}
    cases = [
        ({"messages": [ASK]}, plain_gap([ASK])),
        ({"messages": [ASK], "tools": TOOLS}, plain_gap([ASK], tools=TOOLS)),
        ({"messages": [ASK], "tools": json.dumps(TOOLS[::-1])}, plain_gap([ASK], tools=TOOLS[::-1])),
        ({"messages": [ASK], "tools": "hammer, saw"}, plain_gap([ASK])),
        ({"messages": chat('{"port":"Hull"}', content=None)}, plain_gap(history)),
        ({"messages": chat({"port": "Hull"})}, plain_gap(history)),
        (
            {"messages": history[:2], "tools": TOOLS, "parallel_tool_calls": False},
            plain_gap([ASK], tools=TOOLS),
        ),
        (
            {
                "messages": [ASK, old_call, {"role": "function", "content": "14:05"}],
                "functions": [TOOLS[0]["function"]],
            },
            plain_gap(history, tools=TOOLS[:1]),
        ),
        ({"messages": [{**ASK, "content": parts}]}, plain_gap([{**ASK, "content": "High\ntide?"}])),
        ({"messages": [ASK], "system": "Be brief."}, plain_gap([SYSTEM, ASK])),
        ({"messages": [ASK], "chat_template_kwargs": {"think": False}}, plain_gap([ASK], think=False)),
        ({"custom_id": "1", "body": {"messages": [ASK], "tools": TOOLS}}, plain_gap([ASK], tools=TOOLS)),
    ]
    assert gaps([row for row, _ in cases]) == [gap for _, gap in cases]


def test_tools_come_from_the_option_from_parquet_and_with_a_template(tmp_path, capsys):
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS), "utf-8-sig")
    expected = [plain_gap([ASK], tools=TOOLS)]
    assert gaps(["High tide?"], tools=f"@{tmp_path}/tools.json") == expected
    assert gaps([{"messages": [ASK], "tools": TOOLS[:1]}], tools=TOOLS) == expected
    row = {"what": "tide", "Tools": TOOLS, "SYSTEM ": "Be brief."}
    assert gaps([row], template="High {what}?") == [plain_gap([SYSTEM, ASK], tools=TOOLS)]
    assert "'system' is its system message" in capsys.readouterr().err
    rows = [{"messages": [ASK], "tools": TOOLS}, {"messages": chat("{}", content=""), "tools": None}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "rows.parquet")
    assert gaps(tmp_path / "rows.parquet") == [*expected, plain_gap(chat({}, content=""))]


def test_a_template_for_tools_is_chosen_where_there_are_some():
    named = tiny_tokenizer({"default": TEMPLATE, "tool_use": "With " + WITH_TOOLS})
    rows = [{"messages": [ASK], "tools": TOOLS}, {"messages": [ASK]}]
    assert gaps(rows, named) == [plain_gap([ASK], named, tools=TOOLS), plain_gap([ASK], named)]


def test_bfcls_files_bring_their_tools_and_answers(tmp_path):
    function = {"name": "moon", "parameters": {"type": "dict", "properties": {"day": {"type": "float"}}}}
    (tmp_path / "possible_answer").mkdir()
    (tmp_path / "b.json").write_text(json.dumps({"id": "s_0", "question": [[ASK]], "function": [function]}))
    right = [{"moon": {"day": [1]}}]
    (tmp_path / "possible_answer/b.json").write_text(json.dumps({"id": "s_0", "ground_truth": right}))
    assert gaps(tmp_path / "b.json") == [plain_gap([ASK], tools=TOOLS[1:])]
    options = {"tokenizer": TOKENIZER, "target": "ground_truth", "max_new_tokens": 1, "progress": False}
    run = kdps.answers(tmp_path / "b.json", MODEL, **options)
    assert (run.summary["answer"], run[0]["ground_truth"]) == ("tool-call", right)
    rows = [{"id": "irrelevance_0", "question": [[ASK]], "function": [function]}]
    assert kdps.answers(rows, MODEL, **options)[0]["p_right"] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("row", "options", "cause"),
    [
        ({"messages": [{**ASK, "content": [{"type": "image_url", "text": None}]}]}, {}, "'image_url'"),
        ({"messages": chat('{"port":')}, {}, "call to 'tide' are not valid JSON"),
        ({"messages": [ASK], "tools": json.dumps(TOOLS)[:-1]}, {}, "'tools' is not valid JSON"),
        ({"messages": [ASK], "tools": [{"type": "web_search"}]}, {}, "web_search"),
        ({"messages": [ASK], "tools": TOOLS, "tool_choice": "required"}, {}, "tool_choice"),
        ({"messages": [ASK], "response_format": {"type": "json_object"}}, {}, "response_format"),
        ({"messages": [SYSTEM, ASK], "system": "Be long."}, {}, "Keep one"),
        ({"question": [[ASK], [ASK]]}, {}, "several turns"),
        ({"messages": [ASK], "tools": TOOLS}, {"tokenizer": tiny_tokenizer(TEMPLATE)}, "ignores tools"),
        ({"messages": [ASK], "tools": TOOLS}, {"chat": False}, "Tools need a chat template"),
        ({"messages": [ASK], "tools": "[{“name”: “tide”}]"}, {}, "'tools' is not valid JSON"),
        ({"messages": [ASK]}, {"tools": ""}, "--tools is not valid JSON"),
        ({"messages": [ASK]}, {"tools": "tools.json"}, "write @tools.json"),
    ],
)
def test_what_cannot_be_passed_on_is_named(row, options, cause):
    with pytest.raises(kdps.KdpsError, match=cause):
        gaps([row], **options)


# This model calls the tool that is listed first.
BY_NAME = tiny_tokenizer("{% for t in tools or [] %}{{ t.function.name }} {% endfor %}" + TEMPLATE)
ROWS = [{"prompt": "Now?", "tools": TOOLS, "right": "tide"}]
OPTIONS = {"tokenizer": BY_NAME, "target": "right", "progress": False}


@pytest.fixture(scope="module")
def caller():
    listing = "{{ messages[0].content.replace('Now?', '') }}" + TEMPLATE.replace("m.content", "'Now?'")
    replies = {"tide moon Now?": "<function=tide>{}", "moon tide Now?": "<function=moon>{}"}
    return scripted(replies, tiny_tokenizer(listing))


def test_the_name_is_proven(caller):
    run = kdps.answers(ROWS, caller, **OPTIONS)
    asked = BY_NAME.apply_chat_template([{**ASK, "content": "Now?"}], TOOLS, add_generation_prompt=True)[
        "input_ids"
    ]
    named = BY_NAME.encode("<function=tide>", add_special_tokens=False)
    scores = plain_logprobs(caller, [*asked, *named, EOS])[len(asked) - 1 :]
    chance = math.exp(sum(scores[at, token] for at, token in enumerate(named)))
    best = run[0]["answers"][0]
    assert (run.summary["answer"], best["answer"], run[0]["leader"]) == ("tool", "tide", "proven")
    assert best["proven_low"] == pytest.approx(chance, abs=0.005)


def test_the_order_of_the_tools_is_a_harmless_edit(caller):
    (record,) = kdps.flip(ROWS, caller, edits="order", **OPTIONS)
    assert record["flip_edits"] == [{"kind": "order", "before": "tide, moon", "after": "moon, tide"}]
    assert (record["best_key"], record["flip_key"], record["flip_correct"]) == ("tide", "moon", False)


def test_other_tools_are_a_rival(caller):
    rivals = {"turned": {"tools": TOOLS[::-1]}, "same": {"tools": json.dumps(TOOLS)}}
    found = kdps.diff(ROWS, caller, rivals, max_drop=0.1, max_new_tokens=24, **OPTIONS)
    assert [(each["broken"], each["passed"]) for each in found["comparisons"]] == [(1, False), (0, True)]
