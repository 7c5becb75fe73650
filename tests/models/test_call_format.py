"""A local model's tool calls are read, or the model is refused. The formats here are made up."""

import pytest
from transformers.utils.chat_parsing import parse_response

import kdps
from kdps.errors import KdpsError
from kdps.grading.rules import rule_for
from kdps.models.unloaded import UnloadedEngine
from kdps.options.settings import Settings
from kdps.store.records import Prompt
from scripted import scripted
from tiny import tiny_model, tiny_tokenizer

PROPERTIES = {"port": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "days": {"type": "integer"}}
TOOLS = [{"type": "function", "function": {"name": "tide", "parameters": {"properties": PROPERTIES}}}]

AS_JSON = "<tool_call>{{ c.function | tojson }}</tool_call>"
AS_PAIRS = (
    "<|tool_go|>{{ c.function.name }}:"
    "{% for key, value in c.function.arguments.items() %}{{ key }}={{ value }};{% endfor %}<|done|>"
)
PARSER = {
    "start_anchor": "assistant:",
    "fields": {
        "tool_calls": {
            "open_pattern": r"<\|tool_go\|>(?P<name>\w+):",
            "close": "<|done|>",
            "repeats": True,
            "content": "xml-inline",
            "content_args": {"tag_pattern": r"(?P<key>\w+)=(?P<value>[^;]*);"},
            "transform": {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}},
        },
        "content": {"close": "<end>"},
    },
}
REPLY = "<|tool_go|>tide:port=1770;days=2;<|done|>"


def tokenizer_for(call="", *, told="", opening="", parser=None, tokens=()):
    """Its template writes each `call`. With tools, the model is `told` something, and its reply has an `opening`."""
    tokenizer = tiny_tokenizer(
        "{% if tools %}Tools. " + told + "{% endif %}"
        "{% for m in messages %}{{ m.role }}: {{ m.content or '' }}"
        "{% for c in m.tool_calls or [] %}" + call + "{% endfor %}<end>{% endfor %}"
        "{% if add_generation_prompt %}assistant: " + opening + "{% endif %}"
    )
    tokenizer.add_tokens(list(tokens), special_tokens=True)
    tokenizer.response_template = parser
    return tokenizer


@pytest.fixture
def reading(tmp_path):
    """The rule under which a checkpoint with that tokenizer is read. `notices` has what the user was told."""

    def read(tokenizer, name="tool-call", **settings):
        tokenizer.save_pretrained(tmp_path)
        tiny_model().config.save_pretrained(tmp_path)
        engine = UnloadedEngine(str(tmp_path), Settings(**settings), read.notices.append)
        return engine.reading_calls(rule_for(name, {}, [], [], "", TOOLS), Prompt("Now?").with_tools(TOOLS))

    read.notices = []
    return read


@pytest.mark.parametrize(
    "tokenizer",
    [
        tokenizer_for(AS_JSON),
        tokenizer_for(AS_JSON, tokens=["<tool_call>", "</tool_call>"]),
        tokenizer_for(AS_JSON, opening="<think>"),
        tokenizer_for(AS_JSON, parser=PARSER),
        tokenizer_for("<function={{ c.function.name }}>{{ '' + c.function.arguments }}"),
        tokenizer_for(told="Put JSON in <tool_call> tags."),
    ],
    ids=["plain", "special tokens", "open thought", "with a parser", "arguments as text", "only described"],
)
def test_a_known_format_is_read_by_kdps_and_settles_early(reading, tokenizer):
    assert reading(tokenizer, "tool").is_settled('<tool_call>{"name": "tide"')
    assert reading(tokenizer).answer('<tool_call>{"name": "tide"}') == "tide()"
    assert reading.notices == []


def test_an_unknown_format_is_refused_with_the_models_name_and_a_call(reading, tmp_path):
    with pytest.raises(KdpsError) as refusal:
        reading(tokenizer_for(AS_PAIRS))
    assert str(tmp_path) in str(refusal.value)
    assert "<|tool_go|>book_table:phone=55501;guests=4;<|done|>" in str(refusal.value)
    assert "--server" in str(refusal.value)


@pytest.mark.parametrize(
    ("tokenizer", "cause"),
    [
        (tokenizer_for("Do {{ c.function.name }} with {{ c.function.arguments }}"), "Do book_table with"),
        (tokenizer_for("<end>" + AS_JSON), "<end><tool_call>"),
        (tokenizer_for(AS_PAIRS.replace("=", "~"), parser=PARSER), "transformers can't"),
        (tokenizer_for(AS_PAIRS, parser={**PARSER, "version": 99}), "transformers can't"),
        (tokenizer_for(told="Begin with <|tool_go|>."), r"marked with <\|tool_go\|>"),
        (tokenizer_for(tokens=["<|tool_list|>", "<|tool_go|>"]), r"marked with <\|tool_go\|>"),
    ],
    ids=[
        "no mark",
        "after the reply's end",
        "parser misreads",
        "parser fails",
        "only described",
        "only a token",
    ],
)
def test_calls_that_would_not_come_back_are_refused(reading, tokenizer, cause):
    with pytest.raises(KdpsError, match=cause):
        reading(tokenizer)


def test_the_rule_tool_needs_only_the_name(reading):
    tokenizer = tokenizer_for(AS_PAIRS.replace("<|tool_go|>", "<tool_call>").replace(":", "<with>"))
    assert reading(tokenizer, "tool").answer("<tool_call>tide<with>days=2;") == "tide"
    with pytest.raises(KdpsError, match="can't read the tool calls"):
        reading(tokenizer, "tool-call")


def test_a_rule_that_reads_no_calls_is_not_checked(reading):
    assert reading(tokenizer_for(AS_PAIRS), "normalized").answer("Noon.") == "noon"


def test_a_format_of_which_nothing_shows_gets_a_notice(reading):
    reading(tokenizer_for())
    (notice,) = reading.notices
    assert "may take one for no call" in notice


def test_the_system_message_may_give_the_format(reading):
    reading(tokenizer_for(tokens=["<|tool_go|>"]), system="Put JSON in <tool_call> tags.")
    assert reading.notices == []


@pytest.mark.parametrize("call", [AS_PAIRS, ""], ids=["written", "left out"])
def test_a_shipped_parser_reads_as_transformers_does(reading, call):
    (theirs,) = parse_response(REPLY, PARSER, prefix="", tools=TOOLS)["tool_calls"]
    assert theirs["function"] == {"name": "tide", "arguments": {"port": "1770", "days": 2}}
    assert reading(tokenizer_for(call, parser=PARSER)).answer(REPLY) == 'tide(days=2, port="1770")'


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("At noon.", "none"),
        (f"Let me look. {REPLY}<|tool_go|>moon:<|done|>", 'moon(); tide(days=2, port="1770")'),
        (REPLY.removesuffix("days=2;<|done|>"), None),
        ("<|tool_go|> tide?", None),
        (f"<|tool_go|> moon? {REPLY}", None),
    ],
)
def test_under_a_shipped_parser_a_malformed_call_is_never_none(reading, text, answer):
    assert reading(tokenizer_for(AS_PAIRS, parser=PARSER)).answer(text) == answer


def test_a_shipped_parser_settles_nothing_early(reading):
    assert reading(tokenizer_for(AS_PAIRS, parser=PARSER), "tool").is_settled is None


ROWS = [{"prompt": "Now?", "tools": TOOLS, "right": 'tide(port="1770", days=2)'}]
OPTIONS = {"target": "right", "progress": False}


@pytest.fixture(scope="module")
def caller():
    tokenizer = tokenizer_for()
    tokenizer.chat_template = "Tools. " + tokenizer.chat_template
    return scripted({"Now?": REPLY}, tokenizer)


def test_a_right_call_counts_under_default_settings(caller):
    run = kdps.answers(ROWS, caller, tokenizer=tokenizer_for(AS_PAIRS, parser=PARSER), **OPTIONS)
    assert run[0]["p_right"] > 0.9


def test_flip_reads_by_the_shipped_parser_too(caller):
    tokenizer = tokenizer_for(AS_PAIRS, parser=PARSER)
    (record,) = kdps.flip(ROWS, caller, tokenizer=tokenizer, max_new_tokens=48, max_tries=2, **OPTIONS)
    assert record["best_key"] == 'tide(days=2, port="1770")'


def test_a_run_stops_where_it_would_have_scored_nothing(caller):
    with pytest.raises(KdpsError, match="can't read the tool calls"):
        kdps.answers(ROWS, caller, tokenizer=tokenizer_for(AS_PAIRS), **OPTIONS)
