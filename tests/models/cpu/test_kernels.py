"""The CPU's kernels, against the same sums in float64."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kdps.models.cpu import attention, products, steps
from kdps.models.cpu.vectors import FEATURES, LANES

pytestmark = pytest.mark.skipif(not products.IS_FAST, reason="no x86 processor, or Numba is turned off")
dtypes = st.sampled_from([torch.float32, torch.bfloat16])


def multiplied(rows, weight):
    out = torch.full((len(rows) + 1, len(weight)), torch.nan)
    products.multiply(rows, weight, out[:-1])
    assert out[-1].isnan().all()
    return out[:-1]


@given(
    st.sampled_from([0, 1, 3, 4, 9, 130]),
    st.integers(1, 40),
    st.sampled_from([32, 96, 2592]),
    dtypes,
    dtypes,
    st.integers(0, 31),
)
def test_products_are_exact_to_float32_wherever_the_weight_begins(
    height, outputs, inputs, of_rows, of_weight, offset
):
    torch.manual_seed(0)
    rows = torch.randn(height, inputs).to(of_rows)
    weight = torch.randn(offset + outputs * inputs).to(of_weight)[offset:].view(outputs, inputs)
    expected = rows.double() @ weight.double().T
    torch.testing.assert_close(multiplied(rows, weight).double(), expected, atol=2e-4, rtol=0)


def test_a_product_has_the_same_bits_whatever_the_other_rows_the_threads_and_the_weights_dtype(monkeypatch):
    rows, weight = torch.randn(150, 2592), torch.randn(50, 2592).bfloat16()
    expected = multiplied(rows, weight)
    assert multiplied(rows[77:78], weight).equal(expected[77:78])
    assert multiplied(rows, weight.float()).equal(expected)
    for count in 3, 64:
        monkeypatch.setattr(products, "threads", lambda count=count: count)
        assert multiplied(rows, weight).equal(expected)


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(1, 70)), min_size=1, max_size=6),
    st.sampled_from([(3, 64), (1, 80), (8, 128)]),
    dtypes,
    st.sampled_from([0.1, 5.0]),
)
def test_attention_is_exact_to_float32(stretches, shape, dtype, scale):
    share, size = shape
    torch.manual_seed(0)
    query, (keys, values) = (
        torch.randn(len(stretches), 2 * share, size),
        torch.randn(2, 100, 2, size).to(dtype),
    )
    spans = np.array([(skipped, skipped + length) for skipped, length in stretches])
    paths = np.random.default_rng(0).integers(100, size=(len(spans), spans.max()), dtype=np.int32)
    outputs, totals = attention.attend(query, keys, values, paths, spans, scale)
    for row, (begin, end) in enumerate(spans):
        slots = paths[row, begin:end].tolist()
        own_keys, own_values = (
            each[slots].double().repeat_interleave(share, dim=1) for each in (keys, values)
        )
        scores = scale * torch.einsum("hd,shd->hs", query[row].double(), own_keys)
        expected = torch.einsum("hs,shd->hd", scores.softmax(dim=1), own_values)
        torch.testing.assert_close(outputs[row].double(), expected, atol=1e-4, rtol=0)
        torch.testing.assert_close(totals[row].double(), scores.logsumexp(dim=1), atol=1e-4, rtol=0)


def test_a_key_that_is_nan_spoils_the_rows_that_see_it_and_no_other():
    keys, values = torch.randn(2, 4, 1, 64)
    keys[3] = torch.nan
    paths, spans = np.array([[0, 1, 3], [0, 3, 2]], dtype=np.int32), np.array([[0, 2], [0, 3]])
    outputs, _ = attention.attend(torch.randn(2, 3, 64), keys, values, paths, spans, 0.1)
    assert outputs[0].isfinite().all()
    assert outputs[1].isnan().all()


def test_rounding_gives_the_bits_that_torch_gives():
    ties = torch.randn(1000).bfloat16().float().view(torch.int32).add(0x8000).view(torch.float32)
    numbers = torch.cat([ties, torch.randn(1000), torch.tensor([0, torch.inf, -torch.inf, 3.4e38])])[None]
    bits = np.empty(numbers.shape, dtype=np.uint16)
    steps.copy_rows(numbers.numpy(), bits, np.arange(1))
    assert torch.from_numpy(bits).view(torch.bfloat16).equal(numbers.bfloat16())


def test_swiglu_is_exact_to_float32_for_gates_of_any_size():
    gates = torch.linspace(-200, 200, 4001)[None]
    values = np.full(gates.shape, 3, dtype=np.float32)
    steps.swiglu(gates.numpy(), values, values)
    assert values == pytest.approx(3 * torch.nn.functional.silu(gates.double()).numpy(), rel=1e-5, abs=1e-30)


@pytest.mark.slow
@pytest.mark.skipif(LANES == 8, reason="the other tests ran with these")
def test_the_kernels_are_right_with_only_avx2(tmp_path):
    features = (
        f"-{each[1:]}" if "avx512" in each or "avx10" in each or "evex" in each else each for each in FEATURES
    )
    settings = {"CPU_NAME": "haswell", "CPU_FEATURES": ",".join(features), "CACHE_DIR": str(tmp_path)}
    environment = os.environ | {f"NUMBA_{name}": value for name, value in settings.items()}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert "6 passed, 1 skipped" in done.stdout, done.stdout
