from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdps.theory.certificate import Certificate, certify


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ((-1, -3, -4), ("exact", 2, 2, 2)),
        ((-1, -3, -3), ("exact", 2, 2, 2)),
        ((-1, -3, -1.5), ("bounded", 2, 0.5, 2)),
        ((-4, -5, -1), ("bounded", 1, 0, 3)),
        ((-2, -7, -1), ("bounded", 5, 0, 5)),
        ((-1, -inf, -3), ("bounded", None, 2, None)),
        ((-3, -inf, -1), ("bounded", None, 0, None)),
        ((-inf, -inf, -1), ("bounded", None, 0, None)),
        ((0, -inf, -inf), ("exact", None, None, None)),
    ],
)
def test_each_case(scores, expected):
    assert certify(*scores) == Certificate(*expected)


@given(st.lists(st.integers(-9, 0), min_size=3, max_size=6), st.integers(0, 3))
def test_the_interval_holds_the_gap_whichever_responses_are_hidden(scores, slack):
    certificate = certify(max(scores[:2]), min(scores[:2]), max(scores[2:]) + slack)
    first, second = sorted(scores, reverse=True)[:2]
    assert certificate.low <= first - second <= certificate.high
