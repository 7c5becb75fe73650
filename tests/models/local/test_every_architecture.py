"""Every architecture gives the scores of a plain forward pass, by the path that is listed for it."""

from pathlib import Path

import pytest

from every_architecture import KINDS, UNBUILT, path_of

LISTED = dict(
    line.split(",") for line in (Path(__file__).parents[2] / "architectures.csv").read_text().split()
)
QUICK = {"jamba", "qwen3_5", "mpt", "llama4", "mistral3", "qwen2_vl"}


@pytest.mark.parametrize(
    "kind", [k if k in QUICK else pytest.param(k, marks=pytest.mark.slow) for k in KINDS]
)
def test_it_takes_the_listed_path(kind, tokenizer):
    if LISTED.get(kind) == UNBUILT:
        pytest.skip("it can't be built tiny, or needs an image")
    assert path_of(kind, tokenizer) == LISTED.get(kind), "Run every_architecture.py to list it anew."
