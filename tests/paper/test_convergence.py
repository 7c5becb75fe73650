import csv

import numpy as np
import pytest

import kdps
from kdps.store.parts import list_parts

PROMPTS = ["the cat", "a hat", "x"]


@pytest.fixture
def converge(model_folder, tmp_path):
    defaults = {"out": tmp_path / "k", "max_new_tokens": 3, "k": 200, "repeats": 2, "progress": False}
    return lambda prompts=PROMPTS, **options: kdps.converge(prompts, model_folder, **(defaults | options))


def test_estimates_are_those_of_separate_runs_and_errors_are_against_the_exact_value(converge, measure):
    found, exact = converge(lambdas=[0.01], error=0.01), measure(PROMPTS)
    assert [row["k"] for row in found["summary"]] == [10, 20, 50, 100, 200]
    assert {row["reference_from"] for row in found["prompts"]} == {"exact"}
    for row in found["summary"]:
        runs = [measure(PROMPTS, method="sample", k=row["k"], seed=seed) for seed in (0, 1)]
        errors = [abs(run[at]["potential"] - exact[at]["potential"]) for at in range(3) for run in runs]
        assert [e["error"] for e in found["estimates"] if e["k"] == row["k"]] == pytest.approx(
            errors, abs=1e-3
        )
        assert row["above_0.01"] == np.mean(np.array(errors) > 0.01)
    good = [row["k"] for row in found["summary"] if row["k"] >= (found["recommended_k"] or np.inf)]
    assert [row["above_0.01"] <= 0.05 for row in found["summary"]][-len(good) - 1 :] == [
        False,
        *[True] * len(good),
    ]


def test_a_null_estimate_is_an_error_above_every_lambda(converge):
    found = converge(top_k=1)
    assert {(row["null_share"], row["above_2048"], row["mean_error"]) for row in found["summary"]} == {
        (1, 1, None)
    }
    assert found["recommended_k"] is None
    assert "No K up to 200" in found["verdict"]
    assert "For 3 no K does" in found["verdict"]


def test_the_largest_k_is_the_reference_where_the_search_does_not_close(converge):
    found = converge(budget=2, repeats=1)
    assert {row["reference_from"] for row in found["prompts"]} == {"largest_k"}
    assert found["summary"][-1]["mean_error"] == 0
    assert "exact for 0, K = 200 for 3" in found["verdict"]


def test_the_command_writes_figures_and_tables_and_resumes(cli, model_folder, tmp_path):
    (tmp_path / "p.jsonl").write_text('"=the cat"\n""\n"x"')
    out = tmp_path / "k"
    flags = [
        "-k",
        "50",
        "--max-new-tokens",
        "2",
        "--repeats",
        "2",
        "--all-samples",
        "--lambda",
        "4",
        "--format",
        "svg",
    ]
    command = "converge", tmp_path / "p.jsonl", "--model", model_folder, "--out", out, *flags
    code, shown, _ = cli(*command)
    assert (code, "1 failed" in shown) == (1, True)
    assert "Theorem 4.6" in (out / "error.svg").read_text()
    assert "Corollary 4.8" in (out / "concentration.svg").read_text()
    tables = {path.stem: list(csv.DictReader(path.read_text().splitlines())) for path in out.glob("*.csv")}
    assert [row["prompt"] for row in tables["prompts"]] == ["'=the cat", "x"]
    assert len(tables["estimates"]) == 2 * 2 * 3
    assert float(tables["summary"][0]["theorem_4_7"]) > 0
    parts = list_parts(out / "repeat-2")
    assert cli(*command)[1] == shown
    assert list_parts(out / "repeat-2") == parts


def test_another_folder_is_left_alone(converge, tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(kdps.KdpsError, match="not made by `kdps converge`"):
        converge(out=tmp_path)
