"""Every architecture gives the scores of a plain forward pass, by the path that the manual names."""

import re
from pathlib import Path

import pytest

from every_architecture import KINDS, PATHS, UNBUILT, path_of

MANUAL = (Path(__file__).parents[3] / "docs" / "models.md").read_text()
LISTED = {
    kind: path
    for path, kinds in re.findall(rf"(?m)^\| ({'|'.join(PATHS)}) \| \d+ \| (.*) \|$", MANUAL)
    for kind in kinds.split(", ")
}
QUICK = {"jamba", "qwen3_5", "mpt", "llama4", "mistral3", "qwen2_vl"}


@pytest.mark.parametrize(
    "kind", [k if k in QUICK else pytest.param(k, marks=pytest.mark.slow) for k in KINDS]
)
def test_it_takes_the_path_in_the_manual(kind, tokenizer):
    if LISTED.get(kind) == UNBUILT:
        pytest.skip("it can't be built tiny, or needs an image")
    assert path_of(kind, tokenizer) == LISTED.get(kind), "Make the table anew: see docs/models.md."
