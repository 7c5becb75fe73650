"""A function that returns True or False gives a verdict."""

import numpy as np
import pytest

import kdps
from chat_stand_in import ChatStandIn, is_check


@pytest.fixture(scope="module")
def server():
    def odds(request):
        return {} if is_check(request) else {"Go" if "Be blunt." in str(request) else "Please": 1}

    with ChatStandIn(odds=odds) as server:
        yield server


def rights(server, check, targets, **options):
    rows = [{"prompt": f"Ticket {at}", "expected": target} for at, target in enumerate(targets)]
    run = kdps.answers(rows, "served", server=server.url, answer=check, progress=False, **options)
    return [round(record["p_right"]) for record in run]


def is_polite(text, row):
    return text == "Please"


@pytest.mark.parametrize(
    "check",
    [
        is_polite,
        lambda text, row: np.bool_(text == "Please"),
        lambda text, row: {"Please": True, "Go": False}[text],
        lambda text, row: {"Please": True, "Go": False}.get(text),
    ],
)
def test_a_target_is_the_expected_verdict(check, server):
    assert rights(server, check, ["true", "Yes", "1", "False", "no"], target="expected") == [1, 1, 1, 0, 0]


def test_a_check_never_gets_the_target(server):
    texts = set()
    rights(server, lambda text, row: bool(texts.add(text)), [True], target="expected")
    assert "Please" in texts
    assert "True" not in texts


def test_targets_that_are_no_verdicts_are_for_the_check_to_read(server):
    def is_longer(text, row):
        return len(text) > int(row["expected"])

    assert rights(server, is_longer, ["0", "1", "3", "9"], target="expected") == [1, 1, 1, 0]


def test_without_a_target_true_is_right(server):
    assert rights(server, is_polite, [None]) == [1]


@pytest.mark.parametrize("target", [{}, {"target": "expected"}])
def test_a_gate_fails_a_rival_that_fails_the_check(target, server):
    rows = [{"prompt": f"Ticket {at}", "expected": True} for at in range(5)]
    options = {"server": server.url, "answer": is_polite, "max_drop": 0.1, "progress": False, **target}
    (rival,) = kdps.diff(rows, "served", {"system": "Be blunt."}, **options)["comparisons"]
    assert rival["odds"]["change"] == pytest.approx(-1)
    assert rival["passed"] is False


def test_any_other_function_still_reads_the_target(server):
    assert rights(server, lambda text, row: text.upper(), ["please", "go"], target="expected") == [1, 0]
