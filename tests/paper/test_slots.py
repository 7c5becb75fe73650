from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdps.paper.boundary.slots import fill, slot_axes, word_walk

SENTENCES = st.lists(st.sampled_from("abcd"), min_size=1, max_size=7).map(" ".join)


@given(SENTENCES, SENTENCES)
def test_a_walk_gets_there_one_word_at_a_time(start, end):
    walk = word_walk(start, end)
    assert (walk[0], walk[-1]) == (start, end)
    for pair in pairwise(walk):
        short, long = sorted((text.split() for text in pair), key=len)
        if len(short) == len(long):
            assert sum(a != b for a, b in zip(short, long, strict=True)) == 1
        else:
            assert short in [long[:at] + long[at + 1 :] for at in range(len(long))]


@pytest.mark.parametrize(
    ("given", "values"),
    [
        ("0:100", "0 20 40 60 80 100"),
        ("-1..2", "-1 0 1 2"),
        ("0:1:0.25", "0.00 0.25 0.50 0.75 1.00"),
        ("0.0:0.3", "0.0 0.1 0.2 0.3"),
        ("1:10:4", "1 5 9 10"),
        ("9:00,10:00", "9:00 10:00"),
        (range(3), "0 1 2"),
    ],
)
def test_a_slots_values(given, values):
    assert slot_axes("{n}", {"n": given}, 6)[0].values == values.split()


def test_only_the_slots_braces_are_filled():
    assert fill('{"a": {a}} {b} {c}', {"a": "{b}", "b": r"\1"}) == r'{"a": {b}} \1 {c}'
