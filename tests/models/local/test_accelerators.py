import copy
import warnings

import numpy as np
import pytest
import torch

from kdps.models.interface import Draws, Sampler, Top
from kdps.models.local.model import LocalModel
from kdps.models.tree.network import Network
from tiny import tiny_model
from toy import query

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
needs_mps = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no MPS device")
DEVICES = [pytest.param("cuda", marks=needs_cuda), pytest.param("mps", marks=needs_mps)]
PROMPTS = ["the cat sat on the mat and then ran", "a hat", "x"]


def mixed_batch(device):
    model = LocalModel(Network(tiny_model("mistral").to(device)), reach=99, slots=99, batch_size=99)
    prompt, draws = model.open((5, 6, 7)), Draws(Sampler(0.8, 20, 0.9))
    asked = [((), Top((1,)), 5), ((8,), Top(), 100), ((9, 8), draws, np.arange(3))]
    return model, [query(prompt, *each) for each in asked]


def test_off_the_cpu_a_batch_needs_one_copy_to_the_host(monkeypatch):
    """Meta tensors have no data, so any other question to the device fails."""
    model, queries = mixed_batch("meta")
    copies = []
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: copies.append(1) or torch.zeros(tensor.shape))
    pending = model.expand(queries, ())
    assert not copies
    assert len(pending()) == 3
    assert len(copies) == 1


@needs_cuda
def test_cuda_starts_a_batch_without_waiting_for_the_device():
    model, queries = mixed_batch("cuda")
    model.expand(queries, ())()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            model.expand(queries, ())
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert not any("called a synchronizing" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["llama", "gemma2", "gpt2", "bloom"])
@pytest.mark.parametrize("options", [{}, {"method": "sample", "k": 50, "temperature": 2}, {"memory": 3e-5}])
def test_an_accelerator_agrees_with_the_cpu(device, kind, options, measure):
    model = tiny_model(kind)
    there, here = (
        measure(PROMPTS, copy.deepcopy(model).to(device), **options),
        measure(PROMPTS, model, **options),
    )
    assert there.manifest.device.startswith(device)
    for ours, theirs in zip(here, there, strict=True):
        assert (ours["best_tokens"], ours["runner_up_tokens"]) == (
            theirs["best_tokens"],
            theirs["runner_up_tokens"],
        )
        assert ours["gap"] == pytest.approx(theirs["gap"], abs=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_is_chosen_by_name_and_stays_within_its_tolerance(
    device, dtype, measure, model_folder
):
    run = measure(PROMPTS, model_folder, dtype=dtype)
    assert run.manifest.device.startswith(device)
    expected = [record["gap"] for record in measure(PROMPTS, tiny_model().to(getattr(torch, dtype)).float())]
    assert [record["gap"] for record in run] == pytest.approx(expected, abs=run.manifest.tolerance)
