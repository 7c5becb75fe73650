import csv
import gzip
import io
import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdps import KdpsError
from kdps.prompts.sources import read_prompts
from kdps.store.settings import Selection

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


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prompts")

    def read(name, content, notify=pytest.fail, **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [(p.text, p.columns) for p in read_prompts(folder / name, Selection(**options), notify)]

    return read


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


def test_western_windows_text_is_read_with_a_notice(read):
    notices = []
    assert read("p.txt", "café “x”".encode("cp1252"), notify=notices.append) == [("café “x”", {})]
    assert "Windows-1252" in notices[0]


def test_column_and_limit(read):
    assert read("p.csv", "a,B\n1,2\n3,4\n", column="b", limit=1) == [("2", {"a": "1"})]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.jsonl", '"a"\n\n{"prompt": "b"\n', "line 3: not valid JSON"),
        ("p.jsonl", '{"prompt": 7}', "line 1: a prompt must be text"),
        ("p.jsonl", '{"prompt": "\\ud800"}', "line 1: holds half of a character"),
        ("p.jsonl", '{"messages": [{"role": "user"}]}', "line 1: each message"),
        ("p.jsonl", '{"text": "a", "question": "b"}', "'text' or 'question'.*--column"),
        ("p.jsonl", "[" * 100_000, "nested too deeply"),
        ("p.csv", "a,b\n1,2\n", "--column from: 'a', 'b'"),
        ("p.csv", "prompt\nHello, world\n", "line 2: 2 cells"),
        ("p.csv", 'prompt\nfine\n"open\nmore\n', "line 3: broken quotes"),
        ("p.csv", "prompt,a,a\n1,2,3\n", "two columns called 'a'"),
        ("p.csv", "", "no prompts"),
        ("p.txt", "ok\nПривет".encode("cp1251"), "line 2: not valid UTF-8"),
        ("p.txt.gz", b"\x1f\x8b\x08junk", "damaged gzip"),
        ("p.docx", "x", "doesn't read .docx"),
    ],
    ids=lambda value: str(value)[:30],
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
