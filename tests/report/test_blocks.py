"""The renderers of blocks, on text that tries to be more than text."""

import html
import re

import pytest

import kdps
from kdps.report.blocks import Bar, Bars, Field, Section, Sentence, Span, Table, plain
from kdps.report.lines import lines_of
from kdps.report.markdown import as_markdown
from kdps.report.notebook import as_html
from kdps.report.terminal import print_blocks

LIVE = "@team <i>$x$</i> `a` | [bold] \x1b[2J\n# one"
CODE = [Span(LIVE, "code")]
BLOCKS = {
    "heading": Section([], CODE),
    "sentence": Sentence(["It said ", *CODE]),
    "field": Field("prompt", LIVE),
    "reply": Field("best", reply=["", Span(LIVE, "parting")]),
    "bar": Bars("answers", [Bar(LIVE, "50%", reply=LIVE)]),
    "table": Table(["", CODE], [["Broken", "3"]], CODE),
}
each_block = pytest.mark.parametrize("block", BLOCKS.values(), ids=BLOCKS)


@each_block
def test_the_terminal_prints_text_as_it_is_but_for_control_characters(block, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    print_blocks([block])
    printed = capsys.readouterr().out
    assert r"@team <i>$x$</i> `a` | [bold] \x1b[2J\n# one" in printed
    assert "\x1b" not in printed


@each_block
def test_markdown_has_others_text_only_in_code_spans(block):
    markdown = as_markdown([block])
    assert "@team" in markdown
    assert "@team" not in re.sub(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", markdown)


@each_block
def test_a_notebook_gets_no_markup_and_no_mathematics(block):
    shown = as_html([block])
    assert "&lt;i&gt;<span>$</span>x<span>$</span>&lt;/i&gt;" in shown
    assert "<i>" not in shown


def test_a_bar_in_a_name_does_not_end_its_cell_in_markdown():
    head = as_markdown([Table(["", CODE], [])]).splitlines()[0]
    assert len(re.findall(r"(?<!\\)\|", head)) == 3


def test_markdown_does_not_link_a_prompt_to_an_issue():
    assert as_markdown([Sentence([Span("#3", "link"), " broke."])]) == "Prompt 3 broke.\n"


def test_a_long_line_keeps_its_mark():
    tokens = [Span("word ", "level-3"), "plain " * 100] * 1000
    (line,) = lines_of([Field("response", reply=[*tokens, Span("here", "deciding"), *tokens])])
    assert "⟦here⟧" in plain(line.spans)
    assert len(line.spans) < 210


def test_a_notebook_shows_what_the_terminal_does(measure, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")
    run = measure(["the cat", "a hat", ""])
    kdps.show(run)
    shown = html.unescape(re.sub("<.*?>", "", run._repr_html_()))
    assert "".join(shown.split()) == "".join(capsys.readouterr().out.split())
