"""A checkpoint that transformers would load as another model is restored or refused."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import kdps
from gguf_file import write_gguf
from llama_server import ABSENT, PROGRAM, started
from tiny import plain_logprobs, tiny_model

LONG_PROMPT = " ".join(f"cat {n}" for n in range(55))
SCALINGS = {
    "llama3": {
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64,
    },
    "linear": {"factor": 4.0},
    "yarn": {"factor": 4.0, "original_max_position_embeddings": 128},
}


def with_fp8_weights(model_folder, tmp_path, scale_name, quantisation):
    folder = shutil.copytree(model_folder, tmp_path / "fp8")
    weights = load_file(folder / "model.safetensors")
    for name in [name for name in weights if name.endswith("proj.weight")]:
        scale = weights[name].abs().max() / 448
        weights[name] = (weights[name] / scale).to(torch.float8_e4m3fn)
        weights[name.replace("weight", scale_name)] = scale.reshape(1, 1)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | quantisation))
    return folder


@pytest.mark.parametrize(
    ("scale_name", "config", "cause"),
    [
        ("weight_scale", {"quantization_config": {"quant_method": "homemade"}}, "quantised with homemade"),
        ("scales", {"quantization_config": {"bits": 4, "group_size": 64}}, "doesn't name"),
        ("weight_scale", {}, "weight_scale, would go unused"),
        ("weight_scale_inv", {}, "would go unused"),
    ],
)
def test_a_quantisation_that_would_be_skipped_is_refused(scale_name, config, cause, model_folder, tmp_path):
    with pytest.raises(kdps.KdpsError, match=cause):
        kdps.open(with_fp8_weights(model_folder, tmp_path, scale_name, config))


@pytest.mark.skipif(torch.cuda.is_available(), reason="A GPU may run FP8 as it is")
def test_dequantised_fp8_says_that_only_its_weights_were_tested(model_folder, tmp_path, capsys):
    config = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
    folder = with_fp8_weights(model_folder, tmp_path, "weight_scale_inv", config)
    found = kdps.diff(["the cat"], model_folder, folder, max_new_tokens=4, progress=False)
    assert "only its weights" in found["comparisons"][0]["runs_as"]
    assert "only its weights" not in found["noise"]["runs_as"]
    assert 0 < found["comparisons"][0]["kl"]["mean"] < 0.2
    kdps.show(kdps.measure(["the cat"], folder, max_new_tokens=1, progress=False))
    assert "only its weights" in " ".join(capsys.readouterr().out.split())


@pytest.fixture(params=SCALINGS)
def scaled(request, tokenizer, tmp_path):
    """A file with scaled positions, and the log-probability of the best token after the long prompt."""
    parameters = {"rope_type": request.param, "rope_theta": 10000.0, **SCALINGS[request.param]}
    model, tokens = (
        tiny_model(rope_parameters=parameters, max_position_embeddings=512),
        tokenizer.encode(LONG_PROMPT),
    )
    write_gguf(tmp_path / "scaled.gguf", model, tokenizer)
    best = plain_logprobs(model, tokens)[-1].max(dim=0)
    assert len(tokens) > 200
    assert abs(plain_logprobs(tiny_model(), tokens)[-1, best.indices] - best.values) > 0.1
    return tmp_path / "scaled.gguf", float(best.values)


def test_a_gguf_file_keeps_its_scaling(scaled, measure):
    file, expected = scaled
    assert measure([LONG_PROMPT], file, max_new_tokens=1)[0]["best_logprob"] == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.skipif(not PROGRAM, reason=ABSENT)
def test_llama_server_reads_that_file_alike(scaled, measure, model_folder):
    file, _ = scaled
    with started("--model", file) as url:
        served = measure([LONG_PROMPT], model_folder, server=url, max_new_tokens=1)[0]
    local = measure([LONG_PROMPT], file, max_new_tokens=1)[0]
    assert served["best_tokens"] == local["best_tokens"]
    assert served["best_logprob"] == pytest.approx(local["best_logprob"], abs=0.03)


def test_a_scaling_that_cannot_be_restored_is_refused(tokenizer, measure, tmp_path):
    model = tiny_model(rope_parameters={"rope_type": "linear", "rope_theta": 10000.0, "factor": 2.0})
    model.config.rope_parameters["rope_type"] = "longrope"
    write_gguf(tmp_path / "long.gguf", model, tokenizer)
    with pytest.raises(kdps.KdpsError, match=r"RoPE.*llama-server"):
        measure(["x"], tmp_path / "long.gguf")
