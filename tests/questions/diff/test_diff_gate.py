"""A gate passes only on what was measured of the models as they are now, and a key goes only to its server."""

import json
import shutil
import sys

import pytest
import torch

import kdps
from kdps import KdpsError
from kdps.questions.diff import decoding
from scripted import CHAT_TOKENIZER, scripted
from stored import stored_indices
from tiny import VOCABULARY, plain_logprobs, tiny_model, tiny_tokenizer
from vllm_stand_in import StandIn

PROMPTS = [f"the other cat {n}" for n in range(4)]
GATE = {"max_differ": 0, "max_new_tokens": 4, "progress": False}


@pytest.fixture
def rival(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "rival")


@pytest.fixture
def decoded(monkeypatch):
    """For each greedy reply that is computed, whether it is a rival's."""
    found = []
    decode = decoding._decoded
    monkeypatch.setattr(decoding, "_decoded", lambda *given: found.append(bool(given[-1])) or decode(*given))
    return found


def test_results_are_reused_until_a_file_changes(model_folder, rival, tmp_path, decoded):
    out = tmp_path / "out"
    assert kdps.diff(PROMPTS, model_folder, rival, out=out, **GATE)["passed"]
    assert decoded
    decoded.clear()
    assert kdps.diff(PROMPTS, model_folder, rival, out=out, **GATE)["passed"]
    assert not decoded

    pipeline = json.loads((rival / "tokenizer.json").read_text())
    pipeline["model"]["merges"] = []
    (rival / "tokenizer.json").write_text(json.dumps(pipeline))
    assert not kdps.diff(PROMPTS, model_folder, rival, out=out, **GATE)["passed"]


@pytest.mark.parametrize("changed", [0, 1])
def test_a_loaded_model_is_measured_again(changed, tokenizer, tmp_path):
    models, options = [tiny_model(), tiny_model()], {"out": tmp_path, "tokenizer": tokenizer, **GATE}
    assert kdps.diff(PROMPTS, *models, **options)["passed"]
    models[changed].model.layers[0].mlp.register_forward_hook(lambda module, given, output: -output)
    assert not kdps.diff(PROMPTS, *models, **options)["passed"]


def test_what_a_python_rule_imports_is_read_again(model_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "marker", "before", raising=False)
    options = {"answer": lambda text, row: sys.marker, "out": tmp_path, **GATE}
    for sys.marker in "before", "after":
        found = kdps.diff(PROMPTS, model_folder, model_folder, **options)
        assert {row["first_answer"] for row in found["prompts"]} == {sys.marker}


def test_a_server_is_asked_again(model_folder, tokenizer, tmp_path, decoded):
    with StandIn(tiny_model(), tokenizer) as server:
        served = f"{model_folder},server={server.url}"
        kdps.diff(PROMPTS, model_folder, served, out=tmp_path, **GATE)
        decoded.clear()
        kdps.diff(PROMPTS, model_folder, served, out=tmp_path, **GATE)
    assert decoded == [True] * len(PROMPTS)


def test_an_interrupted_comparison_resumes(tokenizer, tmp_path, decoded, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    options = {"out": tmp_path, "tokenizer": tokenizer, **GATE}
    with monkeypatch.context() as patch:
        patch.setattr("kdps.models.scoring.scorer.TableScorer.against", interrupt)
        with pytest.raises(KeyboardInterrupt):
            kdps.diff(PROMPTS, tiny_model(), tiny_model(), **options)
    decoded.clear()
    assert kdps.diff(PROMPTS, tiny_model(), tiny_model(), **options)["passed"]
    assert decoded == [True] * len(PROMPTS)
    assert len(stored_indices(next((tmp_path / "rivals").iterdir()))) == len(PROMPTS)


@pytest.mark.parametrize("fault", ["weights", "option", "prompts"])
def test_a_run_that_fails_or_is_refused_leaves_no_verdict(fault, model_folder, rival, tmp_path):
    out = tmp_path / "out"
    kdps.diff(PROMPTS, model_folder, rival, out=out, **GATE)
    (out / "notes.txt").write_text("mine")
    if fault == "weights":
        (rival / "model.safetensors").write_bytes(b"cut")
    options = GATE | ({"max_kl": -1} if fault == "option" else {})
    with pytest.raises(KdpsError):
        kdps.diff(PROMPTS[fault == "prompts" :], model_folder, rival, out=out, **options)
    assert sorted(path.name for path in out.glob("[!.]*")) == [
        "first",
        "notes.txt",
        "replies.sqlite",
        "rivals",
    ]
    assert len(kdps.load(out / "first")) == len(PROMPTS)


def test_replies_that_the_default_limit_cuts_off_before_they_answer_are_no_evidence():
    model = scripted({"Go": "Yes" + " the" * 40})
    model.generation_config.eos_token_id = model.config.eos_token_id = None
    with torch.no_grad():
        model.lm_head.weight[:3] = 0  # It never stops.

    def compared(**options):
        found = kdps.diff(
            ["Go"], model, model, tokenizer=CHAT_TOKENIZER, max_changed=0, progress=False, **options
        )
        assert found["noise"]["cut_off"] == 1
        return found["comparisons"][0]

    assert "default token limit" in compared()["reasons"][0]
    assert compared(max_new_tokens=256)["passed"]
    assert compared(answer="contains:Yes")["passed"]


@pytest.mark.parametrize(("share", "passes"), [(0.97, False), (-5.0, True)])
def test_probability_on_a_token_that_the_rival_lacks_counts(share, passes, tokenizer, model_folder, tmp_path):
    first, larger = tiny_model(), tiny_tokenizer()
    best = plain_logprobs(first, tokenizer.encode("the cat"))[-1].argmax()
    larger.add_tokens(["<tool>"])
    first.resize_token_embeddings(VOCABULARY + 1, mean_resizing=False)
    with torch.no_grad():
        first.lm_head.weight[-1] = share * first.lm_head.weight[best]
    for each in first, larger:
        each.save_pretrained(tmp_path)
    lacking = float(plain_logprobs(first, tokenizer.encode("the cat"))[-1, -1].exp())
    found = kdps.diff(["the cat"], tmp_path, model_folder, max_kl=0.001, max_new_tokens=1, progress=False)
    kl = found["comparisons"][0]["kl"]
    assert (found["passed"], kl["lower_bound"], kl["mean"] > lacking > 0.01) == (
        passes,
        not passes,
        not passes,
    )


def test_a_key_goes_only_to_the_server_that_it_was_given_for(model_folder, tokenizer, monkeypatch):
    monkeypatch.setenv("KDPS_API_KEY", "sk-one")
    monkeypatch.setenv("OTHER_KEY", "sk-other")
    with StandIn(tiny_model(), tokenizer) as one, StandIn(tiny_model(), tokenizer) as other:
        first, rival = (f"{model_folder},server={server.url}" for server in (one, other))
        one.key = other.key = "sk-one"
        assert kdps.diff(["x"], model_folder, first, **GATE)["passed"]
        with pytest.raises(KdpsError, match=f"{one.url} needs an API key.*key_env"):
            kdps.diff(["x"], first, rival, **GATE)
        with pytest.raises(KdpsError, match=f"{other.url} needs an API key"):
            kdps.diff(["x"], f"{first},key_env=KDPS_API_KEY", rival, **GATE)
        other.key = "sk-other"
        assert kdps.diff(["x"], f"{first},key_env=KDPS_API_KEY", f"{rival},key_env=OTHER_KEY", **GATE)[
            "passed"
        ]
        with pytest.raises(KdpsError, match="names an environment variable") as refusal:
            kdps.diff(["x"], first, f"{rival},key_env=sk-other", **GATE)
    assert "sk-" not in str(refusal.value)


def test_a_mistyped_flag_leaves_no_verdict(cli, model_folder, tmp_path):
    command = (
        "diff",
        "demo",
        "--limit",
        1,
        "--model",
        model_folder,
        "--against",
        model_folder,
        "--max-new-tokens",
        2,
    )
    assert cli(*command, "--out", tmp_path, "--max-differ", 0)[0] == 0
    assert cli("diff", "--help", "--out", tmp_path)[0] == 0
    assert (tmp_path / "summary.json").exists()
    assert cli(*command, f"--out={tmp_path}", "--max-difer", 0)[0] == 2
    assert not (tmp_path / "summary.json").exists()


def test_a_harness_log_brings_the_target_that_a_gate_needs(tokenizer):
    sample = {
        "doc_id": 0,
        "target": "cat",
        "arguments": {"gen_args_0": {"arg_0": "the", "arg_1": {"until": ["."]}}},
    }
    found = kdps.diff([sample], tiny_model(), tiny_model(), tokenizer=tokenizer, max_broken=0, **GATE)
    assert found["comparisons"][0]["broken"] == 0
