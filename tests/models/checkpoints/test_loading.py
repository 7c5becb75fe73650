import json
import shutil

import pytest
import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, T5Config

import kdps
from every_architecture import tiny_architecture
from kdps.models.checkpoints import loading
from tiny import plain_score, tiny_model


def measure(model, **options):
    return kdps.measure(["the cat"], model, max_new_tokens=2, progress=False, **options)


def test_a_half_precision_checkpoint_runs_in_float32_where_it_fits(tmp_path, tokenizer, monkeypatch, capsys):
    tiny_model().bfloat16().save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    assert measure(tmp_path).manifest.settings.dtype == "float32"
    monkeypatch.setattr(loading, "free_bytes", lambda device: 100_000)
    assert measure(tmp_path, device="cpu").manifest.settings.dtype == "bfloat16"
    assert "doesn't fit" in capsys.readouterr().err


def test_a_quantised_checkpoint_loads_as_it_is(tmp_path, tokenizer):
    whole = tiny_model(
        hidden_size=64, intermediate_size=64
    )  # With AVX-512, bitsandbytes needs whole blocks of 64.
    whole.save_pretrained(tmp_path / "whole")
    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    model = AutoModelForCausalLM.from_pretrained(
        tmp_path / "whole", quantization_config=config, device_map="cpu"
    )
    model.save_pretrained(tmp_path / "nf4")
    tokenizer.save_pretrained(tmp_path / "nf4")
    (record,) = measure(tmp_path / "nf4", device="cpu", out=tmp_path / "run")
    prompt, best = tokenizer.encode("the cat"), record["best_tokens"]
    assert record["best_logprob"] == pytest.approx(plain_score(model, prompt, best), abs=0.03)
    assert record["best_logprob"] != pytest.approx(plain_score(whole, prompt, best), abs=0.03)


def test_remote_code_runs_only_when_trusted(model_folder, tmp_path):
    folder, witness = shutil.copytree(model_folder, tmp_path / "custom"), tmp_path / "ran"
    (folder / "own.py").write_text(
        f"from transformers import LlamaConfig, LlamaForCausalLM\nopen({str(witness)!r}, 'w').close()\n"
        "class OwnConfig(LlamaConfig):\n    model_type = 'own'\n"
        "class OwnModel(LlamaForCausalLM):\n    config_class = OwnConfig\n"
    )
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "own", "auto_map": classes}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(kdps.KdpsError, match="--trust-remote-code"):
        measure(folder)
    assert not witness.exists()
    assert measure(folder, trust_remote_code=True)[0]["best"] == measure(model_folder)[0]["best"]
    assert witness.exists()


def test_every_declared_stop_token_ends_a_response(tokenizer):
    model = tiny_model()
    first = measure(model, tokenizer=tokenizer)[0]["best_tokens"][0]
    model.generation_config.eos_token_id = [1, first]
    record = measure(model, tokenizer=tokenizer)[0]
    assert (record["best_tokens"], record["best_ending"]) == ([first], "stop")


def test_unusable_models_are_refused_with_the_remedy(model_folder, tmp_path, tokenizer):
    T5Config().save_pretrained(tmp_path / "t5")
    tiny_model().save_pretrained(tmp_path / "bare")
    tiny_model().model.save_pretrained(tmp_path / "headless")
    (shutil.copytree(model_folder, tmp_path / "cut") / "model.safetensors").write_bytes(b"half")
    for model, options, message in [
        (tmp_path / "cut", {}, "damaged"),
        (tmp_path / "t5", {}, "encoder-decoder"),
        (tmp_path / "bare", {}, "tokenizer"),
        (tmp_path / "headless", {}, "lm_head.weight"),
        (tmp_path / "absent", {}, "no such file or folder"),
        (model_folder, {"device": "tpu"}, "--device"),
        (model_folder, {"device": "cuda:99"}, "--device auto"),
        (model_folder, {"chat": True}, "no chat template"),
        (model_folder, {"system": "Be brief"}, "need a chat template"),
        (tiny_model(), {}, "tokenizer="),
        (tiny_model(), {"tokenizer": tokenizer, "dtype": "bfloat16"}, "is in float32"),
        (torch.nn.Linear(2, 2), {}, "not a Linear"),
    ]:
        with pytest.raises(kdps.KdpsError, match=message):
            measure(model, **options)


def test_a_model_that_scales_by_the_batch_gives_each_prompt_its_own_result(tokenizer, capsys):
    layers = {f"model.layers.{at}.mlp" for at in range(2)}
    model = torch.ao.quantization.quantize_dynamic(tiny_model(), layers)
    prompts = ["the cat", "a hat", "yes or no", "ran in"]
    run = kdps.measure(prompts, model, tokenizer=tokenizer, max_new_tokens=2, progress=False)
    assert "each sequence runs alone" in capsys.readouterr().err
    for record in run:
        alone = plain_score(model, tokenizer.encode(record["prompt"]), record["best_tokens"])
        assert record["best_logprob"] == pytest.approx(alone, abs=1e-4)


def test_a_model_that_fails_to_load_leaves_no_folder(tmp_path):
    (kept := tmp_path / "kept").mkdir()
    for out in kept, kept / "runs" / "new":
        for command in kdps.measure, kdps.boundary, kdps.converge:
            with pytest.raises(kdps.KdpsError, match="no such file"):
                command(["a", "b"], tmp_path / "absent", out=out)
            assert list(tmp_path.rglob("*")) == [kept]


def test_an_image_text_checkpoint_brings_the_template_of_its_processor(tmp_path, tokenizer):
    """Such a template may read only lists of parts, and then skips plain text without a word."""
    template = (
        "{% for m in messages %}{% for part in m.content %}{{ part.text }}{% endfor %}<end>{% endfor %}"
    )
    (model := tiny_architecture("mistral3")).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": template}))
    (record,) = measure(tmp_path, budget=5)
    prompt = tokenizer.encode("the cat<end>", add_special_tokens=False)
    assert record["best_logprob"] == pytest.approx(
        plain_score(model, prompt, record["best_tokens"]), abs=1e-4
    )
