"""Checkpoints in bfloat16, which are computed in float32 or in mixed precision on the weights as they are stored."""

import json

import pytest
import torch
from transformers import AutoModelForCausalLM

import kdps
from kdps.errors import KdpsError
from kdps.models import products
from kdps.models.checkpoints.fingerprint import Identity
from kdps.models.checkpoints.loading import load_model
from kdps.models.narrow import is_narrow
from kdps.models.tree.network import Network
from kdps.options.groups import Runtime
from pretend import pretending
from tiny import WIDE, plain_score, wide_model

pytestmark = pytest.mark.skipif(not products.reads_bfloat16(torch.device("cpu")), reason="no kernel here")
ROWS = [{"prompt": f"the cat sat on the {end}", "right": "a"} for end in ("mat", "hat")]
QUIET = {"max_new_tokens": 3, "progress": False, "device": "cpu"}


def loaded(folder):
    return load_model(str(folder), "auto", Runtime(device="cpu"), print).model


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tokenizer):
    folder = tmp_path_factory.mktemp("narrow")
    wide_model(vocab_size=300, tie_word_embeddings=True).bfloat16().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def with_bfloat16(monkeypatch):
    monkeypatch.setattr(products, "HAS_PAIRS", True)


@pytest.mark.parametrize("kind", WIDE)
def test_a_narrow_model_is_the_float32_one_with_one_copy_of_its_weights(kind, tmp_path):
    wide_model(kind).bfloat16().save_pretrained(tmp_path, max_shard_size="1MB")
    narrow = loaded(tmp_path)
    plain = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32, attn_implementation="eager")
    assert is_narrow(narrow)
    assert narrow.dtype == torch.float32
    assert narrow.get_memory_footprint() < plain.get_memory_footprint()
    tokens = torch.randint(300, (2, 30))
    torch.testing.assert_close(Network(narrow).plain(tokens, 30)[0], plain(tokens).logits, atol=1e-4, rtol=0)
    assert Identity(narrow, None)._weights == Identity(plain, None)._weights  # So earlier runs resume.


def test_without_a_kernel_a_weight_is_widened_in_parts(monkeypatch):
    monkeypatch.setattr(products, "MOST_WIDENED", 100)
    inputs, weight, bias = torch.randn(2, 3, 12), torch.randn(30, 12).bfloat16(), torch.randn(30)
    torch.testing.assert_close(products.product(inputs, weight, bias), inputs @ weight.float().T + bias)


def test_weights_in_float32_are_not_rounded_because_the_configuration_says_bfloat16(tmp_path):
    model = wide_model()
    model.save_pretrained(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"dtype": "bfloat16"}))
    assert loaded(tmp_path).lm_head.weight.equal(model.lm_head.weight)
    with pytest.raises(KdpsError, match=r"mixed needs .* in bfloat16.*--dtype float32"):
        kdps.open(tmp_path, dtype="mixed")


@pytest.mark.usefixtures("with_bfloat16")
def test_only_drawn_replies_without_a_width_for_each_prompt_are_mixed_by_default(folder):
    model = kdps.open(folder, device="cpu")

    def dtype(function, **options):
        return function(ROWS, model, **QUIET | options).settings.dtype

    assert dtype(kdps.answers, target="right") == "mixed"
    assert dtype(kdps.answers, target="right", width=0.5) == "float32"
    assert dtype(kdps.answers, target="right", mean_width=0.01) == "float32"
    assert kdps.answers(ROWS, model, choices=["a", "b"], progress=False).settings.dtype == "float32"
    assert dtype(kdps.measure, budget=20) == dtype(kdps.trace) == "float32"


def test_a_processor_without_bfloat16_stays_in_float32(folder, monkeypatch):
    monkeypatch.setattr(products, "HAS_PAIRS", False)
    assert kdps.answers(ROWS, folder, target="right", **QUIET).settings.dtype == "float32"


@pytest.mark.usefixtures("with_bfloat16")
@pytest.mark.parametrize("is_opened", [False, True])
@pytest.mark.parametrize(("first", "then"), [({"width": 0.9}, {}), ({}, {"width": 0.9})])
def test_a_run_goes_on_in_the_dtype_that_it_began_in(folder, tmp_path, is_opened, first, then):
    model = kdps.open(folder, device="cpu") if is_opened else folder
    began = kdps.answers(ROWS, model, target="right", out=tmp_path, **QUIET, **first).settings.dtype
    assert kdps.answers(ROWS, model, target="right", out=tmp_path, **QUIET, **then).settings.dtype == began


@pytest.mark.parametrize("place", ["cpu", "amx", "pretended cuda", "cuda"])
def test_mixed_precision_rounds_and_stays_within_its_tolerance(folder, tokenizer, place, monkeypatch):
    if place == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    monkeypatch.setattr(products, "HAS_AMX", place == "amx")
    monkeypatch.setattr("transformers.modeling_utils.caching_allocator_warmup", lambda *_: None)
    monkeypatch.setenv("HF_DEACTIVATE_ASYNC_LOAD", "1")  # Other threads don't pretend.
    options = QUIET | {"dtype": "mixed", "budget": 30, "device": "cuda" if "cuda" in place else "cpu"}
    with pretending("cuda") if place == "pretended cuda" else torch.no_grad():
        run = kdps.measure(ROWS, folder, **options)
    plain = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for record in run:
        exact = plain_score(plain, tokenizer.encode(record["prompt"]), record["best_tokens"])
        assert 1e-5 < abs(record["best_logprob"] - exact) < run.manifest.tolerance < 0.2


def test_a_diff_sets_mixed_precision_against_float32(folder):
    found = kdps.diff(ROWS, folder, {"same": {"template": "{prompt}"}, "mixed": {"dtype": "mixed"}}, **QUIET)
    divergences = sorted(row["kl_mean"] for row in found["prompts"])
    assert divergences[0] == divergences[1] == 0 < divergences[2] <= divergences[3] < 1e-3
    assert not any(each["kl"]["lower_bound"] for each in found["comparisons"])
