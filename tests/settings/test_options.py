import numpy as np
import pytest

from kdps import KdpsError
from kdps.settings.measuring import ASKING, Settings
from kdps.settings.request import GROUPS, Request, options_of
from kdps.settings.runtime import Runtime
from kdps.settings.selection import Selection


def request_for(command, keywords):
    return tuple(map(Request(command, keywords).get, (Settings, Selection, Runtime)))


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
        ({"window": 2}, "has no option 'window'"),
        ({"preset": "book"}, "--preset must be one of paper"),
        ({"limit": 0}, "--limit must be at least 1"),
        ({"choices": "a,a"}, "one twice"),
        ({"choices": "a,b", "method": "sample"}, "--choices and --method sample don't go together"),
        ({"same_answer": "("}, "--same-answer"),
        ({"decide": -1}, "--decide must be at least 0"),
        ({"chat": "no"}, "True or False"),
        ({"max_tokens": 3}, "has no option 'max_tokens'.*max_new_tokens"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(KdpsError, match=message):
        request_for("measure", options)


def test_options_are_brought_to_one_form():
    assert request_for("measure", {"stop": "ab", "k": np.int64(5)}) == request_for(
        "measure", {"stop": ["ab", "ab"], "k": 5}
    )
    assert type(request_for("measure", {"k": np.int64(5)})[0].k) is int


def test_given_options_win_over_the_preset():
    settings, selection, _ = request_for("measure", {"preset": "paper", "max_new_tokens": 8})
    assert (settings.method, settings.k, settings.top_p, settings.max_new_tokens) == ("sample", 2500, 0.9, 8)
    assert (selection.limit, selection.max_chars) == (2000, 64)
    settings = request_for("converge", {"preset": "paper"})[0]
    assert (settings.k, settings.max_new_tokens) == (20_000, 32)


@pytest.mark.parametrize(
    ("name", "stored", "given", "allowed"),
    [
        ("budget", 10, 11, True),
        ("budget", 10, 9, False),
        ("chat", True, None, True),
        ("chat", True, False, False),
        ("seed", 1, 0, False),
        ("batch_size", 8, 4, True),
    ],
)
def test_an_option_declares_whether_it_may_differ_on_resuming(name, stored, given, allowed):
    assert options_of("measure")[name].may_resume(stored, given) == allowed


def test_only_stored_options_claim_to_be_checked_on_resuming():
    others = (each for group in GROUPS if group is not Settings for each in group.options().values())
    assert {each.resume for each in others} == {"any"}


def test_each_command_has_its_own_default():
    lengths = {command: Request(command, {}).get(Settings).max_new_tokens for command in ASKING}
    assert lengths == {
        "measure": 8,
        "answers": 32,
        "flip": 32,
        "diff": 256,
        "trace": 256,
        "converge": 8,
        "boundary": 2,
    }
