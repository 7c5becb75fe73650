"""Off the CPU, passes are padded to a few shapes."""

import numpy as np
import pytest
import torch

from kdps.models.interface import Sampler
from kdps.models.local.model import LocalModel
from kdps.models.tree import attention, dense, kernel, passes
from kdps.models.tree.blocks import lay_out
from kdps.models.tree.network import Network
from kdps.models.tree.shapes import pads_attention
from kdps.search.sampled import SampledSearch
from kdps.search.stopping import StoppingCriteria
from tiny import tiny_model
from toy import search_all, two


def search(monkeypatch, *, padded):
    """The searches, and the shapes of the passes and of the attention calls, with the code of an accelerator."""
    model, rows, calls = tiny_model("mistral", num_hidden_layers=1, sliding_window=50), [], []
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: rows.append(ids[0].shape))

    def attend(q, k, *others):
        calls.append((q.shape, k.shape))
        return kernel.attend(q, k, *others)

    monkeypatch.setattr(dense, "attend", attend)
    monkeypatch.setattr(passes, "wants_few_shapes", lambda device: padded)
    monkeypatch.setattr(attention, "pads_attention", lambda device: padded)
    random = np.random.default_rng(0)
    prompts = [tuple(random.integers(3, 300, length).tolist()) for length in random.integers(5, 90, 60)]
    local = LocalModel(Network(model), reach=999, slots=20_000, batch_size=512)
    found = search_all(
        local, prompts, lambda p: SampledSearch(p, StoppingCriteria(12), Sampler(), k=30, seed=0)
    )
    return found, rows, calls


def test_padding_leaves_few_shapes_and_changes_no_result(monkeypatch):
    expected, exact_rows, exact_calls = search(monkeypatch, padded=False)
    found, rows, calls = search(monkeypatch, padded=True)
    assert [two(each) for each in found] == [two(each) for each in expected]
    gaps = [[each.certificate().gap for each in searches] for searches in (found, expected)]
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-4)
    assert len(set(calls)) <= 20 < len(set(exact_calls)) / 8
    assert len(set(rows)) <= 9 < len(set(exact_rows)) / 3
    assert sum(shape[1] for shape in rows) < 1.15 * sum(shape[1] for shape in exact_rows)


def test_cuda_gathers_little_more_than_the_slots_that_are_seen():
    lengths = np.random.default_rng(0).integers(20, 400, 300)
    places = np.arange(lengths.max())
    paths = np.where(places < lengths[:, None], (lengths.cumsum() - lengths)[:, None] + places, -1)

    def gathered(device):
        groups, _ = lay_out(paths.astype(np.int32), lengths, padded=pads_attention(torch.device(device)))
        return sum(group.slots.size for group in groups) / lengths.sum()

    assert gathered("cuda") < 1.3
    assert gathered("mps") > 1.8
