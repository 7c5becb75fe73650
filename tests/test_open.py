"""`kdps.open`: a model that is checked once and asked often."""

import gc
import weakref

import pytest
import torch
from transformers import AutoModelForSequenceClassification

import kdps
from tiny import plain_score, tiny_model
from vllm_stand_in import StandIn

PROMPTS = ["the cat", "a hat"]
QUIET = {"progress": False, "max_new_tokens": 3}


def gaps(run):
    return [record["gap"] for record in run]


def count_passes(model):
    passes = []
    model.get_input_embeddings().register_forward_hook(lambda *_: passes.append(1))
    return passes


def test_every_function_takes_an_opened_model_and_gives_the_same_results(model_folder, tmp_path):
    def results(model, out):
        return [
            list(kdps.measure(PROMPTS, model, stop=["t"], **QUIET)),
            kdps.boundary(["the cat", "a hat sat"], model, out=out / "b", resolution=3, **QUIET)["crossings"],
            list(kdps.trace(PROMPTS, model, **QUIET)),
            kdps.converge(PROMPTS, model, out=out / "c", k=10, repeats=1, **QUIET)["summary"],
            list(kdps.measure(PROMPTS, model, choices=["yes", "no"], progress=False)),
        ]

    with kdps.open(model_folder) as model:
        assert results(model, tmp_path / "opened") == results(model_folder, tmp_path / "named")


def test_one_token_after_one_prompt_is_one_forward_pass(tokenizer):
    model = tiny_model()
    opened, passes = kdps.open(model, tokenizer=tokenizer), count_passes(model)
    for _ in range(2):
        kdps.measure(["the cat"], opened, max_new_tokens=1, progress=False)
    assert len(passes) == 2


def test_a_run_made_by_name_resumes_with_the_opened_model(model_folder, tmp_path):
    kdps.measure(PROMPTS, model_folder, out=tmp_path, budget=3, **QUIET)
    run = kdps.measure(PROMPTS, kdps.open(model_folder), out=tmp_path, **QUIET)
    assert [record["status"] for record in run] == ["exact"] * 2


def test_a_loaded_model_may_change_between_calls(tokenizer, tmp_path):
    model = tiny_model(hidden_size=256, intermediate_size=256)  # Wide enough for the kernels.
    opened = kdps.open(model, tokenizer=tokenizer)
    options = {"max_new_tokens": 8, "budget": 40, "progress": False}
    before = kdps.measure(PROMPTS, opened, out=tmp_path, **options)
    for parameter in model.parameters():
        parameter.data.mul_(0.5)
    for record in kdps.measure(PROMPTS, opened, **options):
        expected = plain_score(model, tokenizer.encode(record["prompt"]), record["best_tokens"])
        assert record["best_logprob"] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(kdps.KdpsError, match="differs in its weights"):
        kdps.measure(PROMPTS, opened, out=tmp_path, **options)

    model.to(torch.bfloat16)
    after = kdps.measure(PROMPTS, opened, **QUIET).manifest
    assert after.settings.dtype == "bfloat16"
    assert after.tolerance > 10 * before.manifest.tolerance


def test_a_classifier_and_a_server_are_checked_once(model_folder, tokenizer):
    classifier = AutoModelForSequenceClassification.from_pretrained(model_folder, num_labels=3)
    opened = kdps.open(classifier)
    expected, passes = kdps.measure(["x"], classifier, progress=False), count_passes(classifier)
    assert gaps(kdps.measure(["x"], opened, progress=False)) == gaps(expected)
    assert len(passes) == 1

    served = tiny_model()
    with StandIn(served, tokenizer) as server, kdps.open(model_folder, server=server.url) as opened:
        expected = kdps.measure(["x"], model_folder, max_new_tokens=1, progress=False)
        passes = count_passes(served)
        run = kdps.measure(["x"], opened, max_new_tokens=1, progress=False)
        assert gaps(run) == pytest.approx(gaps(expected), abs=1e-3)
        assert len(passes) <= 1
        with pytest.raises(kdps.KdpsError, match="whole distribution"):
            kdps.measure(["x"], opened, eta=1)


def test_closing_frees_the_model_and_keeps_its_runs(tokenizer):
    model = tiny_model()
    with kdps.open(model, tokenizer=tokenizer) as opened:
        run, alive = kdps.measure(PROMPTS, opened, **QUIET), weakref.ref(model)
        del model
    gc.collect()
    assert alive() is None
    assert len(gaps(run)) == 2
    with pytest.raises(kdps.KdpsError, match="is closed"):
        kdps.measure(PROMPTS, opened)
    with pytest.raises(kdps.KdpsError, match="is closed"), opened:
        pass


def test_options_that_were_settled_at_opening_cannot_change(model_folder):
    opened = kdps.open(model_folder, dtype="float32", batch_size=4)
    assert len(kdps.measure(PROMPTS, opened, dtype="float32", batch_size=9, **QUIET)) == 2
    for options in {"dtype": "bfloat16"}, {"tokenizer": model_folder}, {"server": "http://127.0.0.1:1"}:
        with pytest.raises(kdps.KdpsError, match=r"Give it to kdps\.open"):
            kdps.measure(PROMPTS, opened, **options)
    with pytest.raises(kdps.KdpsError, match="name or folder"):
        kdps.measure(PROMPTS, opened, workers=2)
    with pytest.raises(kdps.KdpsError, match="open has no option 'budget'"):
        kdps.open(model_folder, budget=3)
    with pytest.raises(kdps.KdpsError, match="tokenizer must be"):
        kdps.open(model_folder, tokenizer=3)
    with pytest.raises(kdps.KdpsError, match="as text"):
        kdps.open(model_folder, dtype=torch.float32)


def test_importing_everything_leaves_pythons_own_open_alone():
    names = {}
    exec("from kdps import *", names)
    assert "open" not in names


def test_a_loaded_model_is_checked_once_until_more_than_its_weights_changes(tokenizer):
    model = tiny_model()
    passes = count_passes(model)

    def passes_of_a_call():
        passes.clear()
        kdps.measure(["the cat"], model, tokenizer=tokenizer, max_new_tokens=1, progress=False)
        return len(passes)

    assert passes_of_a_call() > 1
    model.lm_head.weight.data *= 2
    assert passes_of_a_call() == 1
    model.model.norm.register_forward_hook(lambda _module, _inputs, output: output - output.mean(dim=(0, 1)))
    assert passes_of_a_call() > 1
