import os
import subprocess
import sys

import peft
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

import kdps
from tiny import plain_score, tiny_model, tiny_tokenizer


def test_an_adapter_folder_loads_on_its_base_model(model_folder, tokenizer, tmp_path):
    config = peft.LoraConfig(target_modules=["q_proj", "up_proj"], init_lora_weights=False, lora_alpha=32)
    adapted = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(model_folder), config).eval()
    adapted.save_pretrained(tmp_path / "lora")
    options = {"max_new_tokens": 2, "progress": False, "out": tmp_path / "run"}
    (record,) = kdps.measure(["the cat"], tmp_path / "lora", **options)
    arguments = tokenizer.encode("the cat"), record["best_tokens"]
    assert record["best_logprob"] == pytest.approx(plain_score(adapted, *arguments), abs=1e-4)
    assert record["best_logprob"] != pytest.approx(plain_score(tiny_model(), *arguments), abs=1e-2)
    with pytest.raises(kdps.KdpsError, match="differs in its weights"):
        kdps.measure(["the cat"], model_folder, **options)


def test_a_revision_picks_a_checkpoint(tokenizer, model_folder, tmp_path, measure):
    """From a Hub cache with two branches, offline."""
    repository = tmp_path / "models--some--model"
    (repository / "refs").mkdir(parents=True)
    for seed, branch in enumerate(["main", "step-1"]):
        (repository / "refs" / branch).write_text(commit := str(seed) * 40)
        for part in tiny_model(seed=seed), tokenizer:
            part.save_pretrained(repository / "snapshots" / commit)
    flags = [
        "--model",
        "some/model",
        "--revision",
        "step-1",
        "--max-new-tokens",
        "3",
        "--out",
        tmp_path / "run",
    ]
    offline = {**os.environ, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    subprocess.run(
        [sys.executable, "-m", "kdps", "measure", "-", *flags], input=b"x", env=offline, check=True
    )
    run = kdps.load(tmp_path / "run")
    assert run.manifest.model == "some/model@step-1"
    assert run[0]["gap"] == pytest.approx(measure(["x"], tiny_model(seed=1))[0]["gap"], abs=1e-4)
    with pytest.raises(kdps.KdpsError, match="no revisions"):
        kdps.measure(["x"], model_folder, revision="step-1")


def test_an_adapter_that_lacks_weights_is_refused(model_folder, tmp_path):
    config = peft.LoraConfig(target_modules=["q_proj"])
    peft.get_peft_model(AutoModelForCausalLM.from_pretrained(model_folder), config).save_pretrained(tmp_path)
    config.target_modules = {"q_proj", "up_proj"}
    config.save_pretrained(tmp_path)
    with pytest.raises(kdps.KdpsError, match="lacks weights for its base model"):
        kdps.measure(["the cat"], tmp_path, progress=False)


def assert_equals_peft(adapted, folder, tokenizer, prompts=("the cat",)):
    adapted.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    for record in kdps.measure(list(prompts), folder, max_new_tokens=1, progress=False):
        logits = adapted.eval()(input_ids=torch.tensor([tokenizer.encode(record["prompt"])])).logits[0]
        first, second = logits.detach().view(-1, logits.shape[-1])[-1].topk(2).values.tolist()
        assert record["gap"] == pytest.approx(first - second, abs=1e-3)


def lora(**options):
    return peft.LoraConfig(
        target_modules=["q_proj", "v_proj"], init_lora_weights=False, lora_alpha=32, **options
    )


def test_an_adapter_with_added_tokens_equals_peft(model_folder, tmp_path):
    tokenizer, model = tiny_tokenizer(), AutoModelForCausalLM.from_pretrained(model_folder)
    tokenizer.add_tokens([f"<note {n}>" for n in range(9)])
    model.resize_token_embeddings(310)
    adapted = peft.get_peft_model(model, lora(modules_to_save=["embed_tokens", "lm_head"]))
    assert_equals_peft(adapted, tmp_path, tokenizer, ["the <note 8>"])


def test_a_classifying_adapter_on_a_language_model_equals_peft(model_folder, tokenizer, tmp_path):
    model = AutoModelForSequenceClassification.from_pretrained(model_folder, num_labels=3)
    assert_equals_peft(peft.get_peft_model(model, lora(task_type="SEQ_CLS")), tmp_path, tokenizer)


def test_an_activated_lora_equals_peft_with_and_without_its_invocation(model_folder, tokenizer, tmp_path):
    config = lora(task_type="CAUSAL_LM", alora_invocation_tokens=tokenizer.encode(" cat")[1:])
    adapted = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(model_folder), config)
    assert_equals_peft(adapted, tmp_path, tokenizer, ["the cat sat on", "the mat sat on"])
