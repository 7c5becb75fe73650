"""Nodes a second on a random model of a Llama's shape, with short and long prompts. Needs no download."""

import statistics
from typing import Literal

import torch
import typer
from transformers import AutoModelForCausalLM, LlamaConfig

from benchmarks.drawing import Engine, Work, drawing
from benchmarks.machine import describe, matrix_rate, timed
from benchmarks.peers import TOP_P, generate_with
from kdps.models.checkpoints.loading import quiet
from kdps.models.devices import choose_device, chosen_kernels
from kdps.models.interface import Sampler
from kdps.models.narrow import keep_narrow
from kdps.models.prefixes import Tokens
from kdps.search.exact import ExactSearch
from kdps.search.sampled import SampledSearch
from kdps.search.stopping import StoppingCriteria

LLAMA = {
    "vocab_size": 128_256,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "eos_token_id": None,
}
SHAPES = {
    "1B": {
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_hidden_layers": 16,
        "tie_word_embeddings": True,
    },
    "8B": {"hidden_size": 4096, "intermediate_size": 14_336, "num_hidden_layers": 32},
}
PROMPTS, OWN_TOKENS = 64, 16
PEER_TOKENS = 8


def main(
    shape: Literal["1B", "8B"] = "1B",
    seconds: float = 25,
    dtype: Literal["mixed", "float32", "bfloat16"] = "mixed",
    device: str = "auto",
) -> None:
    """Time the engine alone, for about that many seconds in each case. A random model's draws share next to nothing."""
    where = choose_device(device)
    precision = torch.float32 if dtype == "float32" else torch.bfloat16
    torch.manual_seed(0)
    with where:
        model = AutoModelForCausalLM.from_config(
            LlamaConfig(**LLAMA | SHAPES[shape]), dtype=torch.bfloat16
        ).eval()
    with chosen_kernels(where):
        rate = statistics.median(matrix_rate(where, precision) for _ in range(9))
    print(f"{describe(where)}, {shape}, {dtype}: {rate / 1e9:,.0f} GFLOP/s", flush=True)

    size, stopping, sampler = model.config.vocab_size, StoppingCriteria(8), Sampler(top_p=TOP_P)
    pieces = [f" w{token}" for token in range(size)]
    sampled = Work(lambda _, prompt: SampledSearch(prompt, stopping, sampler, k=2500, seed=0, prune=False))
    exact = Work(lambda _, prompt: ExactSearch(prompt, stopping, 20_000))
    cases = {  # With the tokens that all prompts share.
        "2,500 draws of 8 tokens": (0, sampled),
        "The exact gap at 8 tokens": (0, exact),
        "The exact gap, after 4,000 tokens": (4000, exact),
        "64 draws of 256 tokens": (0, drawing(pieces, 64, 256)),
        "32 draws of 64 tokens, after 2,000 tokens": (2000, drawing(pieces, 32, 64)),
    }
    with quiet(), chosen_kernels(where):
        batch, peer, prompt = 16 if where.type == "cpu" else 256, generate_with(model), _prompts(size, 0)[0]
        peer(list(prompt), 2, 2)
        taken = timed(lambda: peer(list(prompt), batch, PEER_TOKENS))[0]
    print(
        f"generate in bfloat16, {batch} draws of {PEER_TOKENS} tokens: {batch * PEER_TOKENS / taken:,.0f} tokens/s"
    )

    if dtype != "bfloat16":
        keep_narrow(model)
    engine = Engine(model, rounds=dtype == "mixed")
    engine.time(_prompts(size, 0), sampled, seconds / 10)  # Which loads the kernels.
    for name, (shared, work) in cases.items():
        done = engine.time(_prompts(size, shared), work, seconds)
        share = done.flops / done.seconds / rate
        print(f"{name}: {done.nodes / done.seconds:,.0f} nodes/s, {share:.0%} of the matrix rate", flush=True)


def _prompts(size: int, shared: int) -> list[Tokens]:
    opening = torch.randint(size, (shared,)).tolist()
    return [(*opening, *own) for own in torch.randint(size, (PROMPTS, OWN_TOKENS)).tolist()]


if __name__ == "__main__":
    typer.run(main)
