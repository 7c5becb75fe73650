import numpy as np
import pytest

from kdps import KdpsError
from kdps.store.settings import split_options


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top_p": 1.5}, "--top-p must be above 0 and at most 1"),
        ({"top_p": float("nan")}, "--top-p"),
        ({"temperature": 0}, "--temperature must be above 0"),
        ({"k": 2.5}, "-k must be a whole number"),
        ({"budget": 0}, "--budget must be at least 1"),
        ({"method": "beam"}, "one of exact, sample"),
        ({"min_new_tokens": 9}, "more than --max-new-tokens 8"),
        ({"stop": [""]}, "--stop"),
        ({"chat": "no"}, "True or False"),
        ({"max_tokens": 3}, "Unknown option 'max_tokens'.*max_new_tokens"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(KdpsError, match=message):
        split_options(options)


def test_options_are_brought_to_one_form():
    assert split_options({"stop": "ab", "k": np.int64(5)}) == split_options({"stop": ["ab", "ab"], "k": 5})
    assert type(split_options({"k": np.int64(5)})[0].k) is int
