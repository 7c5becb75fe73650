"""The rules `tool` and `tool-call`, on calls as each family of models writes them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers.utils.chat_parsing import parse_response

from kdps.errors import PromptError
from kdps.grading.rules import rule_for
from kdps.grading.thoughts import as_delivered
from kdps.grading.tool_calls import calls_in
from kdps.grading.tool_rules import tool_targets

TOOLS = [{"name": "tide.get", "parameters": {"properties": {"port": {"type": "string"}}}}]
ARGUMENTS = {"port": "1770", "days": 2}
AS_JSON = json.dumps(ARGUMENTS)
CALL = json.dumps({"name": "tide.get", "arguments": ARGUMENTS})
THOUGHT = (
    "<|channel|>analysis<|message|>I could call to=functions.moon<|constrain|> here.<|end|><|start|>assistant"
)
WRITTEN = {
    "qwen": f"<think>\n<tool_call>moon(\n</think>\n\nLet me look.\n<tool_call>\n{CALL}\n</tool_call>",
    "name last": f'<tool_call>{{"arguments": {AS_JSON}, "name": "tide.get"}}</tool_call>',
    "arguments as text": f"<tool_call>{json.dumps({'name': 'tide.get', 'arguments': AS_JSON})}</tool_call>",
    "smollm2": f"<tool_call>[{CALL}]</tool_call>",
    "qwen coder": "<tool_call>\n<function=tide.get>\n<parameter=days>\n2\n</parameter>\n<parameter=port>\n1770\n"
    "</parameter>\n</function>\n</tool_call>",
    "llama 3": f'{{"name": "tide.get", "parameters": {AS_JSON}}}',
    "llama 3 with its tag": f'<|python_tag|>{{"type": "function", "name": "tide.get", "parameters": {AS_JSON}}}',
    "llama 3 as a function": f"<function=tide.get>{AS_JSON}</function>",
    "llama 3.2": '[tide.get(days=2.0, port="1770")]',
    "mistral": f"[TOOL_CALLS] [{CALL}]",
    "later mistral": f"[TOOL_CALLS]tide.get[CALL_ID]a1b2c3d4e[ARGS]{AS_JSON}",
    "gpt-oss": f"{THOUGHT}<|channel|>commentary to=functions.tide.get <|constrain|>json<|message|>{AS_JSON}",
    "gpt-oss by its template": f"{THOUGHT} to=functions.tide.get<|channel|>commentary json<|message|>{AS_JSON}",
    "gpt-oss at once": f"<|channel|>commentary to=functions.tide.get json<|message|>{AS_JSON}",
}


def rule(name, cell="none"):
    targets = tool_targets(name, cell)
    read = as_delivered(rule_for(name, {}, [], targets, "", TOOLS), None, "")
    return read, read.right_answers(targets)


def is_right(name, cell, *calls):
    read, right = rule(name, cell)
    text = "".join(f"<tool_call>{json.dumps({'name': n, 'arguments': a})}</tool_call>" for n, a in calls)
    return read.answer(text or "It is high at noon.") in right


@pytest.mark.parametrize("family", WRITTEN)
def test_each_family_gives_the_same_answers(family):
    assert rule("tool")[0].answer(WRITTEN[family]) == "tide.get"
    assert rule("tool-call")[0].answer(WRITTEN[family]) == 'tide.get(days=2, port="1770")'


@pytest.mark.parametrize("family", sorted(WRITTEN.keys() - {"name last"}))
def test_the_name_is_settled_before_the_arguments(family):
    text = WRITTEN[family]
    assert rule("tool")[0].is_settled(text[: text.index("1770")])


PIECES = st.sampled_from(
    [
        *WRITTEN.values(),
        "<tool_call>",
        "[TOOL_CALLS]",
        '{"name": "',
        "moon",
        '"',
        "[",
        "(",
        "{",
        "}",
        " ",
        ">",
        "\\",
    ]
)


@given(st.lists(PIECES, min_size=1, max_size=4).map("".join))
def test_a_settled_name_stays_and_no_text_raises(text):
    name, calls = rule("tool")[0], rule("tool-call")[0]
    for start in (text[:end] for end in range(len(text))):
        calls.answer(start)
        if name.is_settled(start):
            assert name.answer(start) == name.answer(text)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('ab{}[]"\\ \n'),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab"), inner, max_size=2),
    max_leaves=5,
)


@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "b.c"]), st.dictionaries(st.text("xy"), VALUES)),
        min_size=1,
        max_size=3,
    )
)
def test_qwens_calls_are_read_as_transformers_reads_them(calls):
    text = "\n".join(
        f"<tool_call>\n{json.dumps({'name': n, 'arguments': a})}\n</tool_call>" for n, a in calls
    )
    field = {"open": "<tool_call>", "close": "</tool_call>", "repeats": True, "content": "json"}
    theirs = parse_response(text, {"start_anchor": "assistant", "fields": {"calls": field}}, prefix="")[
        "calls"
    ]
    assert [call._asdict() for call in calls_in(text)] == theirs


@pytest.mark.parametrize(
    "text",
    [
        "High tide is at noon.",
        '{"name": "Ada", "age": 36}',
        "functions.php is a file",
        "[see (a)]",
        "<tool_call>[]</tool_call>",
        "",
    ],
)
def test_other_replies_call_nothing(text):
    assert rule("tool")[0].answer(text) == rule("tool-call")[0].answer(text) == "none"


def test_a_broken_call_is_neither_a_call_nor_none():
    assert rule("tool")[0].answer("<tool_call>{'name': 'tide'}") is None
    assert rule("tool-call")[0].answer(f"<tool_call>{CALL[:-2]}") is None
    assert rule("tool-call")[0].answer(f"<tool_call>{CALL}</tool_call><tool_call>{{") is None


def test_targets_are_names_calls_or_messages():
    hull, bath = ("tide", {"port": "Hull"}), ("tide", {"port": "Bath"})
    call = {"name": "tide", "arguments": {"port": "Hull"}}
    message = {"role": "assistant", "tool_calls": [{"function": {**call, "arguments": '{"port":"Hull"}'}}]}
    for cell in (
        call,
        json.dumps(call),
        str(call),
        [call],
        message,
        'tide(port="Hull")',
        {"name": "tide", "args": {"port": "Hull"}},
    ):
        assert is_right("tool-call", cell, hull)
        assert is_right("tool", cell, bath)
        assert not is_right("tool-call", cell, bath)
        assert not is_right("tool-call", cell, hull, hull)
        assert not is_right("tool-call", cell, ("tide", {"port": "hull"}))
    for name in "tool", "tool-call":
        assert is_right(name, "moon; tide", bath)
        assert not is_right(name, "tide")
        assert all(is_right(name, cell) for cell in ("None", [], {"role": "assistant", "content": "Noon."}))
    assert is_right("tool-call", [call, {"name": "tide", "arguments": {"port": "Bath"}}], bath, hull)
    assert not is_right("tool-call", {"name": "f", "arguments": {"n": 1}}, ("f", {"n": True}))
    for cell in '{"name": "tide"', {"port": "Hull"}, {"name": "tide", "argumnets": {}}:
        with pytest.raises(PromptError, match="The target"):
            tool_targets("tool-call", cell)


def test_bfcls_targets_list_the_allowed_values():
    cell = [
        {"f": {"port": ["Hull", "Bath"], "unit": ["", "m"], "at": [{"day": [1, 2]}]}},
        {"f": {"port": ["Hull"]}},
    ]
    plain = "f", {"port": "hull"}
    assert is_right("tool-call", cell, plain, ("f", {"port": "Bath", "at": {"day": 2}}))
    assert is_right("tool-call", cell, ("f", {"port": "Hull", "unit": "M", "at": {"day": 1}}), plain)
    for wrong in {"unit": "ft"}, {"at": {"day": 3}}, {"more": 1}:
        assert not is_right("tool-call", cell, plain, ("f", {"port": "Bath", "at": {"day": 2}} | wrong))
    assert not is_right("tool-call", cell, plain, ("f", {"at": {"day": 2}}))
    either = [{"f": {"n": [1, 2]}}, {"f": {"n": [1]}}]
    assert is_right("tool-call", either, ("f", {"n": 1}), ("f", {"n": 2}))
