"""`kdps.expect` against exact probabilities."""

import pytest

import kdps
import kdps.models.checkpoints.loaded
from chain import LENGTH, MODEL, TOKENIZER, chance_of
from kdps import KdpsError

OPTIONS = {"answer": "contains:a[bcd]", "max_new_tokens": LENGTH}
TRUTH = chance_of("a[bcd]", "cat")[0]


@pytest.fixture
def folder(tmp_path):
    for each in MODEL, TOKENIZER:
        each.save_pretrained(tmp_path)
    return tmp_path


def test_it_passes_only_what_is_shown_and_opens_a_model_once(folder, monkeypatch):
    load_model, loads = kdps.models.checkpoints.loaded.load_model, []
    monkeypatch.setattr(
        kdps.models.checkpoints.loaded, "load_model", lambda *given: loads.append(1) or load_model(*given)
    )
    kdps.expect("cat", folder, "yes", at_least=TRUTH - 0.1, **OPTIONS)
    with pytest.raises(AssertionError, match=r'(?s)P\(right\) is under.*Prompt: "cat".*% +doesn.t match'):
        kdps.expect("cat", str(folder), "yes", TRUTH + 0.1, **OPTIONS)
    with pytest.raises(AssertionError, match=r"(?s)not shown to reach.*larger budget"):
        kdps.expect({"prompt": "cat"}, folder, "yes", TRUTH - 0.02, budget=200, **OPTIONS)
    assert len(loads) == 1
    MODEL.save_pretrained(folder)
    kdps.expect("cat", folder, "no", at_least=0.9 - TRUTH, **OPTIONS)
    assert len(loads) == 2


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("cat", {"at_least": 90}, "such as 0.9"),
        ("cat", {"tempreature": 1}, "no option"),
        ("cat " * 200, {}, "don't fit"),
    ],
)
def test_a_fault_in_the_test_is_no_failed_assertion(prompt, options, message, folder):
    with pytest.raises(KdpsError, match=message):
        kdps.expect(prompt, folder, "yes", **OPTIONS | options)
