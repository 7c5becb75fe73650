"""A rival's greedy reply ends once its verdict is settled, and all findings are those of whole replies."""

import csv

import pytest

import kdps
from tiny import tiny_model

ROWS = [{"prompt": f"the other cat {n}", "right": "yes", "secret": "e"} for n in range(12)]
OPTIONS = {"answer": "contains:[aeo]", "target": "right", "max_new_tokens": 24, "progress": False}
WHOLE = {"max_differ": 1}
ABOUT_THE_REST = ("rival_response", "rival_cut_off", "rival_settled")


@pytest.fixture(scope="module")
def rival(tmp_path_factory, tokenizer):
    folder = tmp_path_factory.mktemp("rival")
    model = tiny_model()
    model.model.layers[0].mlp.down_proj.weight.data *= -1
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def diff(model_folder, rival):
    def run(out, **options):
        """The rival's figures, and the lines of prompts.csv."""
        (figures,) = kdps.diff(ROWS, model_folder, rival, out=out, **OPTIONS | options)["comparisons"]
        with (out / "prompts.csv").open(encoding="utf-8-sig") as file:
            return figures, list(csv.DictReader(file))

    return run


def rivals_run(out):
    (folder,) = (out / "rivals").iterdir()
    return kdps.load(folder)


def settled(lines):
    return [at for at, line in enumerate(lines) if line["rival_settled"].lower() == "true"]


@pytest.mark.parametrize("answer", ["contains:[aeo]", "contains:t"])
def test_verdicts_and_kl_are_those_of_whole_replies_for_fewer_nodes(answer, diff, tmp_path):
    figures, lines = diff(tmp_path / "early", answer=answer, max_broken=0)
    whole_figures, whole_lines = diff(tmp_path / "whole", answer=answer, max_broken=0, **WHOLE)
    assert settled(lines)
    assert not settled(whole_lines)
    for key in "differ", "changed", "broken", "fixed", "kl", "top_agreement", "passed", "reasons":
        assert figures[key] == whole_figures[key]
    for line, whole in zip(lines, whole_lines, strict=True):
        assert whole["rival_response"].startswith(line["rival_response"])
        assert {**line, **dict.fromkeys(ABOUT_THE_REST)} == {**whole, **dict.fromkeys(ABOUT_THE_REST)}
    assert rivals_run(tmp_path / "early").summary["nodes"] < rivals_run(tmp_path / "whole").summary["nodes"]


def test_a_reply_that_was_ended_says_so_and_is_not_called_cut_off(diff, tmp_path):
    _, lines = diff(tmp_path)
    endings = [reply["ending"] for reply in rivals_run(tmp_path).replies()]
    assert [at for at, ending in enumerate(endings) if ending == "settled"] == settled(lines)
    assert {lines[at]["rival_cut_off"].lower() for at in settled(lines)} == {"false"}
    assert "read only this far" in (tmp_path / "report.html").read_text()


def test_a_reply_that_has_not_diverged_is_read_to_its_end(model_folder):
    models = tiny_model(), tiny_model()
    options = OPTIONS | {"tokenizer": model_folder}
    (figures,) = kdps.diff(ROWS, *models, **options)["comparisons"]
    assert figures["right_after"] > 0
    assert figures["differ"] == 0


@pytest.mark.parametrize("more", [{"answer": "contains:[aeo].{8}[aeo]"}, {"forbidden": "secret"}, WHOLE])
def test_a_later_command_that_needs_more_goes_on_with_the_replies(more, diff, tmp_path):
    _, before = diff(tmp_path / "again")
    _, again = diff(tmp_path / "again", **more)
    _, fresh = diff(tmp_path / "fresh", **more)
    assert again == fresh
    assert [line["rival_response"] for line in again] != [line["rival_response"] for line in before]


def test_a_stored_run_with_ended_replies_shows_nothing_about_their_rest(diff, rival, tmp_path):
    _, lines = diff(tmp_path)
    stored = rivals_run(tmp_path).path
    (same,) = kdps.diff(ROWS, rival, stored, **OPTIONS)["comparisons"]
    assert (same["differ"], same["changed"], same["failed"]) == (0, 0, 0)
    for more in WHOLE, {"forbidden": "secret"}:
        (figures,) = kdps.diff(ROWS, rival, stored, **OPTIONS | more)["comparisons"]
        assert figures["failed"] == len(settled(lines))
