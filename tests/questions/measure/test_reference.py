"""Real models against values from plain float32 forward passes, kept in a folder beside the checkout."""

import json
from pathlib import Path

import pytest

import kdps

REFERENCE = Path(__file__).parents[4] / "shared" / "reference" / "top-two.jsonl"
MODELS = ["HuggingFaceTB/SmolLM2-135M", "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]


@pytest.mark.skipif(not REFERENCE.exists(), reason=f"the reference values are not at {REFERENCE}")
@pytest.mark.parametrize("model", MODELS)
def test_the_reference_cases(model, capsys):
    cases = [
        case for line in REFERENCE.read_text().splitlines() if (case := json.loads(line))["model"] == model
    ]
    run = kdps.measure([case["prompt"] for case in cases], model, max_new_tokens=cases[0]["max_new_tokens"])
    assert "plain forward" not in capsys.readouterr().err
    for case, record in zip(cases, run, strict=True):
        assert record["status"] == "exact"
        for name in "best", "runner_up":
            assert (record[name], record[f"{name}_tokens"]) == (case[name], case[f"{name}_tokens"])
            assert record[f"{name}_logprob"] == pytest.approx(case[f"{name}_logprob"], abs=1e-3)
