"""Nodes a second on a model that costs next to nothing, which is the ceiling that kdps's own Python sets.

It uses only the public functions, so that it also runs on another release.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

import kdps

VOCABULARY = 512
PROMPTS = 16
CASES: dict[str, dict[str, Any]] = {"exact": {"budget": 5000}, "sample": {"method": "sample"}}
REPEATS = 3


def toy_model() -> tuple[LlamaForCausalLM, PreTrainedTokenizerFast]:
    """A random Llama of one narrow layer, about as unsure of its next token as a real model on open text."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=VOCABULARY, initializer_range=0.5, eos_token_id=None, **sizes)
    words = Tokenizer(models.WordLevel({f"w{at}": at for at in range(VOCABULARY)}, unk_token="w0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    return LlamaForCausalLM(config), PreTrainedTokenizerFast(tokenizer_object=words)


def nodes_a_second() -> dict[str, float]:
    """For each method, over a whole call of `kdps.measure` at 8 new tokens."""
    model, tokenizer = toy_model()
    chance = random.Random(0)
    prompts = [" ".join(f"w{chance.randrange(VOCABULARY)}" for _ in range(12)) for _ in range(PROMPTS)]

    def rate(options: dict[str, Any]) -> float:
        start = time.perf_counter()
        run = kdps.measure(prompts, model, tokenizer=tokenizer, progress=False, **options)
        seconds = time.perf_counter() - start
        return sum(record["nodes"] for record in run) / seconds

    rate({"max_new_tokens": 1})  # The first call imports the rest.
    return {name: rate(options) for name, options in CASES.items()}


def against(baseline: Path | None) -> str:
    """This code's rates beside those of the checkout `baseline`, in processes that take turns."""
    roots = [Path(__file__).parents[1], *([baseline] if baseline else [])]
    rounds = [[_rates_of(root) for root in roots] for _ in range(REPEATS)]
    parts = []
    for name in CASES:
        ours, *others = (statistics.median(each[at][name] for each in rounds) for at in range(len(roots)))
        parts.append(
            f"{name} {ours:,.0f}" + "".join(f" against {old:,.0f} ({ours / old:.1f}×)" for old in others)
        )
    return f"Nodes/s on a one-layer toy model: {', '.join(parts)}."


def _rates_of(root: Path) -> dict[str, float]:
    environment = os.environ | {"PYTHONPATH": str(root / "src")}
    return dict(json.loads(subprocess.check_output([sys.executable, __file__], env=environment)))


if __name__ == "__main__":
    print(json.dumps(nodes_a_second()))
