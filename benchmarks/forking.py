"""What a node costs on models that fork their state, in tokens and in time, beside plain forward passes."""

import random
import time
from typing import Any
from unittest.mock import patch

import torch
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

import kdps
from benchmarks.host import VOCABULARY, toy_model

_SHAPE = {"hidden_size": 512, "intermediate_size": 1536, "num_hidden_layers": 8}
_HEADS = {**_SHAPE, "num_attention_heads": 8, "num_key_value_heads": 4}
_LINEAR = {"head_dim": 64, "linear_num_key_heads": 4, "linear_num_value_heads": 8}
MODELS: dict[str, dict[str, Any]] = {
    "lfm2": {**_HEADS, "layer_types": ["conv", "conv", "conv", "full_attention"] * 2},
    "mamba": _SHAPE,
    "jamba": {**_HEADS, "num_experts": 4},
    "qwen3_next": {**_HEADS, **_LINEAR, "num_experts": 4, "num_experts_per_tok": 2},
    "qwen3_5_text": {**_HEADS, **_LINEAR},
    "bloom": {"hidden_size": 512, "n_layer": 8, "n_head": 8},
}
PROMPT_TOKENS, NEW_TOKENS = 185, 6


def cost(model: PreTrainedModel, prompts: int, budget: int, **options: Any) -> tuple[float, float]:
    """Tokens a node with the prompts' own, and nodes a second."""
    chance, sizes = random.Random(0), []
    texts = [
        " ".join(f"w{chance.randrange(VOCABULARY)}" for _ in range(PROMPT_TOKENS)) for _ in range(prompts)
    ]
    opened = kdps.open(model, tokenizer=toy_model()[1])
    with model.get_input_embeddings().register_forward_hook(lambda _, ids, __: sizes.append(ids[0].numel())):
        start = time.perf_counter()
        run = kdps.measure(texts, opened, max_new_tokens=NEW_TOKENS, budget=budget, progress=False, **options)
        seconds = time.perf_counter() - start
    nodes = sum(record["nodes"] for record in run)
    return sum(sizes) / nodes, nodes / seconds


def main() -> None:
    print("| Model | Tokens a node | With --memory 0.1 | Nodes/s | Plain: tokens a node | Plain: nodes/s |")
    for kind, shape in MODELS.items():
        torch.manual_seed(0)
        ids = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **ids, **shape))
        with torch.no_grad():  # Flat distributions would keep every search near its root.
            head = model.get_output_embeddings()
            head.weight = torch.nn.Parameter(torch.randn_like(head.weight) / 8)
        (tokens, rate), (tight, _) = cost(model, 2, 500), cost(model, 2, 500, memory=0.1)
        with patch("kdps.models.local.checks.obstacle", return_value="this is the baseline"):
            plain_tokens, plain_rate = cost(model, 1, 20)
        print(
            f"| {kind} | {tokens:.1f} | {tight:.1f} | {rate:.0f} | {plain_tokens:.0f} | {plain_rate:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
