from contextlib import nullcontext

import pytest
import torch

from kdps.models import memory
from kdps.models.checkpoints import loading
from kdps.models.devices import chosen_kernels, free_bytes

CUDA = torch.device("cuda")
VERSION_2 = {"memory.max": "5000", "memory.current": "4000", "memory.stat": "anon 3500\ninactive_file 500"}
VERSION_1 = {
    "memory.limit_in_bytes": "5000",
    "memory.usage_in_bytes": "4000",
    "memory.stat": "total_active_file 200\ntotal_inactive_file 300",
}


@pytest.mark.parametrize(
    ("membership", "groups", "is_limited"),
    [
        ("0::/", {"": VERSION_2}, True),
        ("0::/job/step", {"job": VERSION_2, "job/step": VERSION_2 | {"memory.max": "max"}}, True),
        ("2:cpu:/\n1:memory:/docker/hidden\n0::/", {"memory": VERSION_1}, True),
        ("0::/", {"": VERSION_2 | {"memory.max": "max"}}, False),
    ],
)
def test_a_containers_limit_counts_and_cached_files_are_room(
    membership, groups, is_limited, tmp_path, monkeypatch
):
    for group, files in groups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (tmp_path / group / name).write_text(text + "\n")
    (tmp_path / "membership").write_text(membership + "\n")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    free = free_bytes(torch.device("cpu"))
    assert free == 1500 if is_limited else free > 10**6


@pytest.mark.parametrize(("is_native", "expected"), [(True, "bfloat16"), (False, "float16")])
def test_emulated_bfloat16_is_not_chosen(is_native, expected, monkeypatch):
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation=True: is_native or including_emulation
    )
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(loading, "free_bytes", lambda device: 3000)
    assert loading._widest_dtype(4000, CUDA) == expected


def test_cudnn_attention_is_off_during_a_pass_on_cuda_and_only_then():
    with chosen_kernels(CUDA):
        assert not torch.backends.cuda.cudnn_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled()
