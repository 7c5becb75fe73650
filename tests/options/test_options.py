import pickle

import numpy as np
import pytest

import kdps
from kdps import KdpsError
from kdps.options.groups import Runtime, Selection
from kdps.options.keywords import options_of


def options_for(command, keywords):
    needed = {"out": "folder"} if command in ("boundary", "converge") else {}
    return options_of(getattr(kdps, command)).from_keywords(needed | keywords)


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
        ({"answer": "("}, "--answer is broken"),
        ({"decide": -1}, "--decide must be at least 0"),
        ({"chat": "no"}, "True or False"),
        ({"max_tokens": 3}, "has no option 'max_tokens'.*max_new_tokens"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(KdpsError, match=message):
        options_for("measure", options)


def test_options_are_brought_to_one_form():
    assert options_for("measure", {"stop": "ab", "k": np.int64(5)}) == options_for(
        "measure", {"stop": ["ab", "ab"], "k": 5}
    )
    assert type(options_for("measure", {"k": np.int64(5)}).k) is int


def test_given_options_win_over_the_preset():
    settings = options_for("measure", {"preset": "paper", "max_new_tokens": 8})
    assert (settings.method, settings.k, settings.top_p, settings.max_new_tokens) == ("sample", 2500, 0.9, 8)
    assert (settings.limit, settings.max_chars) == (2000, 64)
    settings = options_for("converge", {"preset": "paper"})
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
    assert options_of(kdps.measure).declared()[name].may_resume(stored, given) == allowed


def test_only_what_decides_results_is_stored():
    stored = options_of(kdps.measure).stored()
    assert {*Runtime.model_fields, *Selection.model_fields, "out", "progress"} & stored.keys() == {"dtype"}


def test_each_command_has_its_own_default():
    commands = "measure", "answers", "flip", "diff", "trace", "converge", "boundary"
    lengths = {command: options_for(command, {}).max_new_tokens for command in commands}
    assert lengths == {
        "measure": 8,
        "answers": 1024,
        "flip": 1024,
        "diff": 1024,
        "trace": 256,
        "converge": 8,
        "boundary": 2,
    }


@pytest.mark.parametrize("name", ["answers", "diff", "flip", "map", "measure", "open", "show", "trace"])
def test_a_function_can_be_sent_to_another_process(name):
    assert pickle.loads(pickle.dumps(getattr(kdps, name))) is getattr(kdps, name)
