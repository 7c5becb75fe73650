"""The rules `tool` and `tool-call`, on calls as each family of models writes them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers.utils.chat_parsing import parse_response

from kdps.errors import PromptError
from kdps.grading.argument_types import with_types
from kdps.grading.rules import rule_for
from kdps.grading.thoughts import as_delivered
from kdps.grading.tool_calls import calls_in
from kdps.grading.tool_rules import tool_targets

PROPERTIES = {"port": {"type": "string"}, "days": {"type": "integer"}}
TOOLS = [{"name": "tide.get", "parameters": {"properties": PROPERTIES}}]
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
    "seed": "<seed:tool_call>\n<function=tide.get>\n<parameter=days>2</parameter><parameter=port>1770</parameter>"
    "</function>\n</seed:tool_call>",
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
UNKNOWN = [
    "<|tool_call_start|>[moon(day=1)]<|tool_call_end|>",
    "<start_function_call>call:moon{day:1}<end_function_call>",
    "<|tool_call>call:moon{day:1}<tool_call|>",
    '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>moon<｜tool▁sep｜>{"day": 1}',
    '<｜DSML｜ calls>\n<｜DSML｜ invoke name="moon">',
    '<|START_ACTION|>[{"tool_name": "moon", "parameters": {}}]<|END_ACTION|>',
    "Let me look<function_calls>moon(day=1)</function_calls>",
    '<|tool_call|>[{"name": "moon", "arguments": {}}]',
    '<TOOLCALL>[{"name": "moon"}]</TOOLCALL>',
    "One moment. <acme:tool-call> moon </acme:tool-call>",
    "[TOOL_REQUEST] moon [END_TOOL_REQUEST]",
    "```tool_code\nmoon(day=1)\n```",
]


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
        "<function_calls>",
        "<|tool_call",
        "]",
        "`",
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
        "<|tool_call|>[]",
        "A function call, or tool call, is an action.",
        "Some models write `<function_calls>` first.",
        "std::vector<function_call> calls; List<ToolCall> more;",
        "<action>Save</action> <tool>saw</tool> <ToolCall> <function f at 0x7f>",
        "reply[FUNCTION_CALL] = x <|> action |> f",
        "```python\nprint(1)\n```",
        "Noon.<|im_end|><|tool_response>",
        "",
    ],
)
def test_other_replies_call_nothing(text):
    assert rule("tool")[0].answer(text) == rule("tool-call")[0].answer(text) == "none"


def test_a_broken_call_is_neither_a_call_nor_none():
    assert rule("tool")[0].answer("<tool_call>{'name': 'tide'}") is None
    assert rule("tool-call")[0].answer(f"<tool_call>{CALL[:-2]}") is None
    assert rule("tool-call")[0].answer(f"<tool_call>{CALL}</tool_call><tool_call>{{") is None


@pytest.mark.parametrize("name", ["tool", "tool-call"])
@pytest.mark.parametrize("text", UNKNOWN)
def test_a_call_in_an_unknown_format_has_no_answer(name, text):
    assert rule(name)[0].answer(text) is None


def test_a_known_call_does_not_make_up_for_an_unknown_one():
    known, unknown = WRITTEN["smollm2"], UNKNOWN[0]
    assert calls_in(known + unknown) is None
    assert rule("tool")[0].answer(known + unknown) == "tide.get"
    assert rule("tool")[0].answer(unknown + known) is None


def test_a_mark_in_an_argument_is_only_text():
    assert is_right("tool-call", "note", ("note", {"text": UNKNOWN[0]}))


def either(*types):
    return {"anyOf": [{"type": each} for each in types]}


# The values are those that vLLM 0.36 gives.
@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (either("string", "null"), "1770", "1770"),
        (either("string", "null"), "null", None),
        (either("string", "null"), "None", "None"),
        (either("string", "integer"), "7", 7),
        (either("integer", "null"), "007", 7),
        ({"oneOf": [{"allOf": [{"type": "string"}]}]}, "true", "true"),
        ({"type": ["string", "null"]}, "NULL", None),
        ({"type": "string"}, "null", "null"),
        ({"type": "str"}, "7", "7"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"enum": [1, 2]}, "1", 1),
        ({"type": "integer"}, "7.0", 7.0),
        ({"type": "integer"}, "seven", "seven"),
        ({"type": "number"}, "7.0", 7),
        ({"type": "number"}, "1e999", "1e999"),
        ({"type": "boolean"}, "True", True),
        ({"type": "boolean"}, "0", False),
        ({"type": "array", "items": {"type": "integer"}}, '["1"]', ["1"]),
        ({"description": "Anything."}, "7", "7"),
    ],
)
def test_xml_arguments_get_their_types_from_the_schema(schema, text, value):
    (call,) = calls_in(f"<function=f><parameter=x>{text}</parameter></function>")
    tools = [{"name": "f", "parameters": {"properties": {"x": schema}}}]
    assert repr(with_types(call, tools).arguments["x"]) == repr(value)


def test_without_the_tool_xml_arguments_are_read_as_json():
    (call,) = calls_in("<function=f><parameter=x>7</parameter></function>")
    assert with_types(call, []).arguments == {"x": 7}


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


def array_of(kind):
    return {"type": "array", "items": {"type": kind}}


def passes_bfcl(arguments, options, parameters):
    targets = tool_targets("tool-call", [{"f": options}])
    read = rule_for("tool-call", {}, [], targets, "", [{"name": "f", "parameters": parameters}])
    text = f"<tool_call>{json.dumps({'name': 'f', 'arguments': arguments})}</tool_call>"
    return read.answer(text) in read.right_answers(targets)


# The verdicts are those of the checker in bfcl-eval 2026.3.23.
@pytest.mark.parametrize(
    ("schema", "allowed", "value", "verdict"),
    [
        ({"type": "integer"}, [5], 5, True),
        ({"type": "integer"}, [5], 5.0, False),
        ({"type": "integer"}, [5], "5", False),
        ({"type": "integer"}, [1], True, False),
        ({"type": "number"}, [5.0], 5, True),
        ({"type": "number"}, [5], 5.0, True),
        ({"type": "boolean"}, [True], 1, False),
        (array_of("integer"), [[1, 2]], [1.0, 2], False),
        (array_of("number"), [[1.0, 2.0]], [1, 2], False),
        (array_of("number"), [[1, 2]], [1, 2], True),
        (array_of("string"), [["New Ross"]], ["new-ross"], True),
        (array_of("string"), [["a"], ""], [], True),
        (array_of("array"), [[["New Ross"]]], [["new ross"]], False),
        (array_of("object"), [[{"day": [1], "at": ["", "Hull"]}]], [{"day": 1}], True),
        ({"type": "object"}, [{"day": [1]}], {"day": 1.0}, True),
        ({"type": "string"}, ["Malmo"], "Malmö", False),
        (array_of("integer"), ["my_days"], "my_days", True),
        (array_of("integer"), ["my_days"], "My days", False),
    ],
)
def test_values_are_compared_as_bfcl_does(schema, allowed, value, verdict):
    assert passes_bfcl({"x": value}, {"x": allowed}, {"properties": {"x": schema}}) is verdict


def test_bfcl_holds_a_call_to_the_tools_own_arguments():
    parameters = {"properties": {"x": {"type": "integer"}}, "required": ["x"]}
    assert not passes_bfcl({}, {"x": [1, ""]}, parameters)
    assert not passes_bfcl({"x": 1, "y": 2}, {"x": [1], "y": [2, ""]}, parameters)
