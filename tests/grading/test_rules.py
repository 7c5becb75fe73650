import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdps.grading.choices import Choice
from kdps.grading.normalizing import normalized
from kdps.grading.rules import rule_for

CITIES = ["New York", "New York City", "York", "C", "C#", "7"]


def rule(name):
    return rule_for(name, {}, list(map(Choice, CITIES)), ["Paris", "7"])


@pytest.mark.parametrize(
    "group",
    [
        [" Tokyo.", "tokyo,", '"Tokyo"', "**Tokyo**", "(Tokyo)", "Tokyo!\n"],
        ["47", "47.00", "$47", "47.", "047", "47%", "+47", "(47)"],
        ["52000", "52,000", "52,000.0"],
        ["-6", "−6", "–6", "-$6", "$-6"],
        ["0.5", ".5", "0.50"],
        ["U.S.A.", "USA"],
        ["x + 1", "x+1"],
        ["B", "(B)", "B)", "b."],
        ["It is 1,000.", "it is 1000"],
    ],
)
def test_normalized_joins_wordings_of_one_answer(group):
    assert len(set(map(normalized, group))) == 1


def test_normalized_keeps_different_answers_apart():
    texts = "6 -6 .5 -.5 25 2,5 2.5 2/5 2-5 2*5 2:5 12 (1,2) [1,2] (1,2] 1,2 C C# C++ x -x x+1 x-1 x*1 x/1"
    texts += " 2² 22 ) ] )) ? ."
    assert len(set(map(normalized, texts.split()))) == len(texts.split())


@given(st.integers(-(10**9), 10**9), st.sampled_from(["{}", "{:,}", "{}.0", "{:,.2f}", " {}."]))
def test_a_number_is_read_by_its_value_however_it_is_written(number, form):
    assert normalized(form.format(number)) == str(number)
    assert rule("last-number").answer(f"From 3-4 we get {form.format(number)} apples") == str(number)


@pytest.mark.parametrize(
    ("name", "text", "answer"),
    [
        ("last-number", "6+1=<<6+1=7>>7.\n#### 18", "18"),
        ("last-number", "pages 3-4", "4"),
        ("last-number", "none", None),
        ("first-mention", "Not Yorkshire but new york city, or York", "New York City"),
        ("first-mention", "a c of 17 or 7.5, in C#", "C#"),
        ("first-mention", "Boston", None),
        ("json:a.b", 'Sure {x}: {"a": {"b": 7.0}} {"a": {"b": 1}}', "7"),
        ("json:a", '{"b": {"a": "inner"}, "a": "cut', None),
        ("json:a", '{"a": true}', "true"),
        ("contains:(?i)sorry", "Sorry, no", "yes"),
        ("contains-target", "It is paris.", "yes"),
        ("contains-target", "Parisian, 70", "no"),
        (r"is (?P<key>\d+)", "it is 12.", "12"),
        (r"\d+", "none", None),
    ],
)
def test_each_rule_reads_its_answer(name, text, answer):
    assert rule(name).answer(text) == answer


PIECES = st.lists(
    st.sampled_from([*'{}":a7.,#C5 \n', "New", " York", " City", "Paris", '{"a": 1}']), max_size=6
).map("".join)


@pytest.mark.parametrize("name", ["first-mention", "json:a", "contains-target", r"contains:\bYork\b"])
@given(PIECES, st.lists(PIECES, min_size=8))
def test_no_continuation_changes_a_settled_answer(name, text, continuations):
    chosen = rule(name)
    assert chosen.is_settled('{"a": 1} in Paris, York or somewhere else')
    for cut in range(len(text) + 1):
        if chosen.is_settled(text[:cut]):
            assert {chosen.answer(text[:cut] + more) for more in continuations} == {chosen.answer(text[:cut])}


def test_a_pattern_that_more_text_can_undo_never_settles():
    assert [rule(name).is_settled for name in ("contains:a$", "contains:a(?!.*b)")] == [None, None]
