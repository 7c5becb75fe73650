import csv
import gzip
import io
import json
import sys
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdps import KdpsError
from kdps.grading.targets import open_answers
from kdps.options.groups import Selection
from kdps.prompts.sources import read_prompts

AWKWARD = [
    "NA",
    "null",
    "007",
    "1e3",
    " padded ",
    '"quoted"',
    "a,b;c\td",
    "line\u2028sep\x0c\x85",
    "猫",
    "=1+1",
]
texts = st.lists(
    st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1
)


@given(texts, st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_a_csv_cell_arrives_as_the_text_that_was_saved(read, prompts, delimiter, encoding):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("id", "Prompt"), *enumerate(prompts)])
    expected = [(prompt, {"id": str(n)}) for n, prompt in enumerate(prompts)]
    assert read("p.csv", file.getvalue().encode(encoding)) == expected


@given(texts, st.booleans())
def test_a_json_string_arrives_as_the_text_that_was_saved(read, prompts, escaped):
    rows = [{"question": prompt, "answer": [1, None]} for prompt in prompts]
    lines = "\r\n".join(json.dumps(row, ensure_ascii=escaped) for row in rows)
    expected = [(prompt, {"answer": [1, None]}) for prompt in prompts]
    assert (
        read("p.jsonl", lines)
        == read("p.json", json.dumps(rows))
        == read("p.jsonl", json.dumps(rows))
        == expected
    )
    assert read("p.jsonl.gz", gzip.compress(lines.encode())) == expected


def parquet(columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if isinstance(cell.value, str)):
            cell.data_type = "s"  # Typed as text, even if it looks like a formula.
    book.save(file)
    return file.getvalue()


@given(texts)
def test_a_parquet_string_arrives_as_the_text_that_was_saved(read, prompts):
    content = parquet({"n": range(len(prompts)), "QUESTION": prompts})
    expected = [(prompt, {"n": n}) for n, prompt in enumerate(prompts)]
    assert read("p.parquet", content) == read("p.parquet.gz", gzip.compress(content)) == expected


def test_a_workbook_cell_arrives_as_the_text_that_it_shows(read):
    prompts = [text.replace("\x0c", "") for text in AWKWARD] + ["two\nlines", "#N/A"]
    cells = [*prompts, "a_x000D_b", 42, 0.1, True]
    rows = [["Prompts"], [], [None, "Prompt", "n"], *([None, cell, "1"] for cell in cells)]
    notices = []
    found = read("p.xlsx", workbook(Notes=[["Read me"]], Data=rows), notify=notices.append)
    assert found == [(text, {"n": "1"}) for text in [*prompts, "a\rb", "42", "0.1", "TRUE"]]
    assert "only 'Data' is read" in notices[0]


def test_the_papers_output_file_gives_its_prompts(read):
    rest = {"phi_k": 0.5, "generated_samples": [{"text": "b", "log_prob": -1.5}]}
    content = json.dumps([{"prompt": "a", **rest}], indent=4).encode()
    assert read("k_dps_output.json.gz", gzip.compress(content)) == [("a", rest)]


def test_a_template_builds_prompts_from_columns(read):
    template = '{context} {{context}} {"k": 1} Q: {Question}'
    assert read("p.csv", "Title\ncontext;question\n{question};007\n", template=template) == [
        ('{question} {context} {"k": 1} Q: 007', {"context": "{question}", "question": "007"})
    ]
    assert read("p.txt", "hi", template="Say {prompt}.")[0][0] == "Say hi."
    for template, message in (
        ("{a}{c}", "no column 'c'.*'a', 'b'"),
        ("{b}", "line 2: has no 'b'"),
        ("b", "no column"),
    ):
        with pytest.raises(KdpsError, match=message):
            read("p.jsonl", '{"a": 1, "b": 2}\n{"a": 3}', template=template)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", "a\n" * 30_000),
        ("p.txt.gz", gzip.compress(b"a\n" * 30_000)),
        ("p.parquet", parquet({"prompt": ["a" * 100] * 1000})),
        ("p.xlsx", workbook(Data=[["prompt"]] * 1000)),
    ],
    ids=lambda value: str(value)[:12] if isinstance(value, str) else "packed",
)
def test_the_size_limit_is_on_what_a_file_unpacks_to(read, name, content, monkeypatch):
    assert read(name, content)
    monkeypatch.setattr("kdps.prompts.limits.MOST_BYTES", 50_000)
    with pytest.raises(KdpsError, match="more than the limit"):
        read(name, content)


@pytest.mark.parametrize(
    ("name", "form"), [("p.txt", "a\n{}"), ("p.csv", "prompt\n{}"), ("p.jsonl", '"a"\n"{}"')]
)
def test_a_long_record_is_read_up_to_the_limit(read, name, form):
    assert len(read(name, form.format("x" * 1_000_000))[-1][0]) == 1_000_000
    with pytest.raises(KdpsError, match="line 2: the record is over the limit of 20,000,000"):
        read(name, form.format("x" * 20_000_001))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\n \n"])
def test_a_line_of_text_is_one_prompt(read, end):
    assert [text for text, _ in read("p.txt", end.join(AWKWARD) + end)] == AWKWARD


@pytest.mark.parametrize(
    "content",
    [
        "My prompts\n\nprompt,n\nhi,1\n",
        "```csv\nprompt,n\nhi,1\n```\n",
        "n, prompt\n1, hi\n",
        "sep=;\nprompt;n\nhi;1\n",
        "prompt,n,\n,,\nhi,1,\n",
        "Prompt\nprompt,n\nhi,1",
    ],
)
def test_what_spreadsheets_add_is_passed_over(read, content):
    assert read("p.csv", content) == [("hi", {"n": "1"})]


@pytest.mark.parametrize(
    ("text", "encoding", "name"),
    [
        ("Who wrote “Les Misérables”?", "cp1252", "Windows-1252"),
        ("Какая река длиннее всех?", "cp1251", "Windows-1251"),
        ("日本でいちばん高い山は何ですか。", "cp932", "Shift JIS"),
        ("世界上最长的河流是哪一条？", "gbk", "GB18030"),
        ("가장 높은 산은 무엇입니까?", "cp949", "Windows-949"),
    ],
)
def test_a_windows_code_page_is_read_with_a_notice(read, text, encoding, name):
    notices = []
    assert read("p.txt", text.encode(encoding), notify=notices.append) == [(text, {})]
    assert name in notices[0]


@pytest.mark.parametrize(
    "text",
    ["\x1b[31m\x01é", 'Mend <meta charset="windows-1251"> é', "# coding: cp1252 é", "%PDF-1.4 é", "+AGE-"],
)
def test_utf_8_is_read_as_that_whatever_it_says(read, text):
    assert read("p.txt", text) == [(text, {})]


@pytest.mark.parametrize("wrap", [lambda rows: rows, lambda rows: {"data": rows}])
def test_rows_with_a_role_are_no_conversation(read, wrap):
    rows = [{"role": "cook", "prompt": "Plan a meal"}, {"role": "user", "prompt": "Eat it"}]
    assert [text for text, _ in read("p.json", json.dumps(wrap(rows)))] == ["Plan a meal", "Eat it"]


def test_a_question_comes_after_the_text_that_it_is_about(read):
    notices, table = [], "Body,Question\nA hen lays 2 eggs.,How many?\n,Why?\n"
    assert [text for text, _ in read("p.csv", table, notices.append)] == [
        "A hen lays 2 eggs.\n\nHow many?",
        "Why?",
    ]
    assert "--column Question" in notices[0]
    assert read("p.csv", table, column="question")[0][0] == "How many?"


def test_the_files_of_squad_and_triviaqa_give_their_questions_and_answers(read):
    asked = {"id": "1", "question": "Where?", "answers": [{"text": "Oslo", "answer_start": 3}]}
    squad = {
        "version": "1.1",
        "data": [{"title": "T", "paragraphs": [{"context": "In Oslo.", "qas": [asked] * 2}]}],
    }
    rows = read("p.json", json.dumps(squad), print)
    assert [(text, open_answers(cells["answers"])) for text, cells in rows] == [
        ("In Oslo.\n\nWhere?", ["Oslo"])
    ] * 2
    entry = {"Answer": {"Aliases": ["Christiania"], "Value": "Oslo"}, "EntityPages": [], "Question": "Where?"}
    ((text, cells),) = read(
        "p.json", json.dumps({"Data": [entry], "Domain": "Web", "Version": 1.0}, indent=1)
    )
    assert (text, open_answers(cells["Answer"])) == ("Where?", ["Oslo", "Christiania"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.jsonl", '"a"\n\n{"prompt": "b"\n', "line 3: not valid JSON"),
        ("p.jsonl", '{"prompt": 7}', "line 1: a prompt must be text"),
        ("p.jsonl", '{"prompt": "\\ud800"}', "line 1: holds half of a character"),
        ("p.jsonl", '{"messages": [{"role": "user"}]}', "line 1: each message"),
        ("p.jsonl", '{"text": "a", "question": "b"}', "'text' or 'question'.*--column"),
        ("p.jsonl", "[" * 100_000, "nested too deeply"),
        ("p.jsonl", '{"prompt": "a", "x": ' + "[" * 101 + "]" * 101 + "}", "line 1: nested too deeply"),
        ("p.parquet", parquet({"prompt": ["a"]})[:-9], "can't be read as Parquet"),
        ("p.parquet", parquet({"prompt": [7]}), "row 1: a prompt must be text"),
        ("p.xlsx", b"PK\3\4junk", "can't be read as a workbook"),
        ("p.xlsx", workbook(Data=[["prompt"], [datetime(2020, 1, 2)]]), "row 2: a prompt must be text"),
        ("p.csv", "a,b\n1,2\n", "--column from: 'a', 'b'"),
        ("p.csv", "prompt,n\nHello, world,1\n", "line 2: 3 cells"),
        ("p.csv", "sentence,type\nLate?,question\nLate.,statement\n", "--column from: 'sentence'"),
        ("p.csv", 'prompt\nfine\n"open\nmore\n', "line 3: broken quotes"),
        ("p.csv", "prompt,a,a\n1,2,3\n", "two columns called 'a'"),
        ("p.csv", "", "no prompts"),
        ("p.txt", b"\x00\x01\x81\x8d\xff", "--encoding"),
        ("p.txt.gz", b"\x1f\x8b\x08junk", "damaged gzip"),
        ("p.docx", "x", "doesn't read .docx"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_bad_files_are_refused_with_the_place_and_the_cause(read, name, content, message):
    with pytest.raises(KdpsError, match=message):
        read(name, content)


@pytest.mark.parametrize("content", ["one\ntwo\n", '{"prompt": "one"}\n{"prompt": "two"}\n'])
def test_standard_input_takes_text_or_json_lines(content, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert [prompt.text for prompt in read_prompts("-", Selection(), pytest.fail)] == ["one", "two"]


def test_messages_come_from_lists_rows_and_csv_cells(read):
    turns = [{"role": "system", "content": "s"}, {"role": "user", "content": "u"}]
    for source in [turns], [{"messages": turns}]:
        assert [(p.text, p.messages) for p in read_prompts(source, Selection(), pytest.fail)] == [
            ("u", turns)
        ]
    cell = json.dumps(turns).replace('"', '""')
    assert read("p.csv", f'messages\n"{cell}"\n') == [("u", {"messages": turns})]


def test_the_demo_prompts_ship_with_the_package():
    assert len({prompt.text for prompt in read_prompts("demo", Selection(), pytest.fail)}) == 200


def test_another_encoding_is_read_when_it_is_named(read):
    assert read("p.txt", "Привет".encode("cp1251"), encoding="cp1251") == [("Привет", {})]
    with pytest.raises(KdpsError, match="another --encoding"):
        read("p.txt", b"a", encoding="klingon")


@pytest.mark.parametrize(
    ("name", "content", "options", "expected"),
    [
        ("p.csv", "prompt\nSay this; text\nHi, you\na|b\n", {}, ["Say this; text", "Hi, you", "a|b"]),
        ("p.csv", "prompt\ntext\nquestion\n", {}, ["text", "question"]),
        ("p.csv", "Why?,a\nHow?,b\n", {"column": "1"}, ["Why?", "How?"]),
        ("p.xlsx", workbook(Data=[["a", "Why?"], ["b", "How?"]]), {"column": "2"}, ["Why?", "How?"]),
        ("p.json", '[{"content":"hi"},{"content":"bye"}]', {"column": "content"}, ["hi", "bye"]),
        ("p.jsonl", '{"a": {"b": ["x", "hi"]}}', {"column": "a.b[1]"}, ["hi"]),
        ("p.csv", 'a,n\n"{""b"": ""hi""}",1\n', {"column": "a.b"}, ["hi"]),
        ("p.jsonl", '{"turns": ["hi", "and then?"]}', {}, ["hi"]),
        ("p.jsonl", '{"turns": ["a", "b"], "question": "hi"}', {}, ["hi"]),
        (
            "p.jsonl",
            '{"conversations": [{"from": "human", "value": "hi"}, {"from": "gpt", "value": "b"}]}',
            {},
            ["hi"],
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_published_shapes_give_the_prompts_that_are_meant(read, name, content, options, expected):
    assert [text for text, _ in read(name, content, notify=print, **options)] == expected
