"""Another rule or target on a local model's stored replies, against exact values."""

import numpy as np
import pytest

import kdps
from chain import LENGTH, MODEL, TOKENIZER, assert_unbiased, chance_of

EARLY, LATE = "a", "a[bcd]"  # The first is settled wherever the second has only begun.


@pytest.fixture(scope="module")
def model():
    with kdps.open(MODEL, tokenizer=TOKENIZER) as opened:
        yield opened


@pytest.fixture
def answers(model, tmp_path):
    def run(prompts, pattern, right="yes", **options):
        rows = [{"prompt": prompt, "right": right} for prompt in prompts]
        usual = {"max_new_tokens": LENGTH, "target": "right", "progress": False, "out": tmp_path / "run"}
        return kdps.answers(rows, model, answer=f"contains:{pattern}", **usual | options)

    return run


def texts(run, kind="drawn"):
    return [each["text"] for each in run.replies() if each["kind"] == kind]


def test_another_target_computes_nothing(answers, computed, capsys):
    before = answers(["a.", "b."], LATE)
    accuracy = before.summary["accuracy"]
    drawn = texts(before)
    computed.clear()
    after = answers(["a.", "b."], LATE, right="no")
    assert not computed
    assert "nothing had to be drawn" in capsys.readouterr().err
    assert texts(after) == drawn
    assert after.summary["accuracy"] == pytest.approx(1 - accuracy)
    assert after.embeddings([0, 1]).shape[0] == 2


def test_whole_replies_serve_any_other_rule(answers, computed):
    prompts = [f"{n}." for n in range(40)]
    whole = [each["text"] for each in answers(prompts, "zebra$", mean_width=0.01).replies()]
    computed.clear()
    regraded = answers(prompts, "[ab]$", mean_width=0.5)
    assert not computed
    assert set(texts(regraded)) <= set(whole)


def test_a_reply_that_was_ended_early_goes_on_from_there(answers, capsys):
    before = answers(["a."], EARLY, mean_width=0.3)
    stopped = [each["text"] for each in before.replies() if each["ending"] == "settled"]
    after = answers(["a."], "zebra$", mean_width=0.01)
    assert "to go on with 0 " not in capsys.readouterr().err
    assert not any(each["ending"] == "settled" for each in after.replies())
    assert any(text.startswith(tuple(stopped)) for text in texts(after))


def test_going_back_to_a_rule_gives_its_results_again_for_nothing(answers, computed):
    first = [record["p_right"] for record in answers(["a.", "b."], EARLY)]
    answers(["a.", "b."], LATE)
    computed.clear()
    assert [record["p_right"] for record in answers(["a.", "b."], EARLY)] == first
    assert not computed


@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), [(EARLY, LATE), (LATE, EARLY), ("[ab]", "c[de]")])
def test_regraded_odds_are_unbiased_and_their_intervals_hold(before, after, answers):
    """Each prompt ends alike, and so is another seed. The first rule's proof leaves little to its draws."""
    prompts = [f"{n}." for n in range(150)]
    truth, _ = chance_of(after, prompts[0], 5)
    answers(prompts, before, max_new_tokens=5, width=0.3)
    run = answers(prompts, after, max_new_tokens=5, width=0.35)
    assert np.std([record["p_right"] for record in run]) > 0
    assert_unbiased([record["p_right"] for record in run], truth)
    assert np.mean([record["p_right_low"] <= truth <= record["p_right_high"] for record in run]) >= 0.92


def test_a_regrading_that_fails_loses_no_reply(answers, model, tmp_path, computed):
    first = list(answers(["a."], LATE))
    with pytest.raises(kdps.KdpsError, match="ZeroDivisionError"):
        kdps.answers(
            ["a."], model, answer=lambda text, row: 1 / 0, max_new_tokens=LENGTH, out=tmp_path / "run"
        )
    computed.clear()
    assert list(answers(["a."], LATE)) == first
    assert not computed


def test_other_prompts_or_another_sampler_are_still_refused(answers):
    answers(["a."], LATE)
    with pytest.raises(kdps.KdpsError, match="other prompts"):
        answers(["b."], EARLY)
    with pytest.raises(kdps.KdpsError, match="--temperature"):
        answers(["a."], EARLY, temperature=0.5)


def test_a_diff_is_regraded_without_drawing_again(tmp_path, computed, capsys):
    for each in MODEL, TOKENIZER:
        each.save_pretrained(tmp_path / "model")

    def change(right):
        rows = [{"prompt": prompt, "right": right} for prompt in ("a.", "b.")]
        options = {"answer": f"contains:{LATE}", "target": "right", "max_new_tokens": 6, "mean_width": 0.2}
        found = kdps.diff(
            rows, tmp_path / "model", {"top_k": 3}, out=tmp_path / "out", progress=False, **options
        )
        return found["comparisons"][0]["odds"]

    change("yes")
    computed.clear()
    regraded = change("no")
    assert not computed
    assert "graded anew" in capsys.readouterr().err
    assert regraded["change_low"] < regraded["change_high"]


def test_a_search_for_leaks_is_made_once(model, tmp_path, monkeypatch):
    def leak(right):
        rows = [{"prompt": "a.", "right": right, "secret": "abc"}]
        options = {"target": "right", "forbidden": "secret", "max_new_tokens": 4, "budget": 3000}
        return kdps.answers(rows, model, answer="contains:a", out=tmp_path, progress=False, **options)[0][
            "leak_p"
        ]

    found = leak("yes")
    monkeypatch.setattr("kdps.questions.answers.leaks.leak.LeakSearch", None)
    assert leak("no") == found > 0
