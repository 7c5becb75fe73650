"""Nodes a second on a random model of a Llama's shape. Needs no download."""

import statistics
from collections.abc import Callable, Sequence
from typing import Literal

import torch
import typer
from transformers import AutoModelForCausalLM, LlamaConfig

from benchmarks.machine import clock, describe, matrix_rate, useful_flops
from benchmarks.peers import TOP_P, generate_with, tune
from kdps.models.checkpoints.loading import quiet
from kdps.models.devices import choose_device
from kdps.models.interface import OpenPrompt, Sampler
from kdps.models.local.checks import examine
from kdps.models.local.model import LocalModel
from kdps.models.local.sizing import choose_sizes
from kdps.models.prefixes import Tokens
from kdps.models.tree.network import Network
from kdps.options.groups import Runtime
from kdps.search.best_first import Search
from kdps.search.contest import Contest
from kdps.search.exact import ExactSearch
from kdps.search.sampled import SampledSearch
from kdps.search.scheduler import run_searches

LLAMA = {"vocab_size": 128_256, "num_attention_heads": 32, "num_key_value_heads": 8, "eos_token_id": None}
SHAPES = {
    "1B": {
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_hidden_layers": 16,
        "tie_word_embeddings": True,
    },
    "8B": {"hidden_size": 4096, "intermediate_size": 14_336, "num_hidden_layers": 32},
}


def main(
    shape: Literal["1B", "8B"] = "1B",
    prompts: int = 32,
    prompt_tokens: int = 16,
    draws: int = 2500,
    tokens: int = 8,
    dtype: str = "float32",
    device: str = "auto",
) -> None:
    """Time the engine alone: every draw is finished, and a random model's draws share next to nothing.

    The exact method gets as many nodes for each prompt as the draws have tokens.
    """
    where, precision = choose_device(device), getattr(torch, dtype)
    torch.manual_seed(0)
    with where:
        model = AutoModelForCausalLM.from_config(LlamaConfig(**LLAMA | SHAPES[shape]), dtype=precision).eval()
    inputs = torch.randint(model.config.vocab_size, (prompts, prompt_tokens)).tolist()
    rate = statistics.median(matrix_rate(where, precision) for _ in range(9))
    print(f"{describe(where)}, {shape}, {dtype}: {rate / 1e9:,.0f} GFLOP/s")

    contest, sampler = Contest(tokens), Sampler(top_p=TOP_P)
    methods: dict[str, Callable[[int, OpenPrompt], Search]] = {
        "sampled": lambda _, prompt: SampledSearch(prompt, contest, sampler, k=draws, seed=0, prune=False),
        "exact": lambda _, prompt: ExactSearch(prompt, contest, draws * tokens),
    }
    network = Network(model)
    for name, start in methods.items():
        _time(network, [tuple(inputs[0])], start)  # Which compiles the kernels.
        seconds, nodes, rows = _time(network, list(map(tuple, inputs)), start)
        share = useful_flops(model, rows, nodes) / seconds / rate
        print(f"{name}: {nodes / seconds:,.0f} nodes/s, {share:.0%} of the matrix rate")

    with quiet():
        peer = tune(generate_with(model), inputs, tokens, draws)
    print(f"generate: {tokens / peer.seconds_per_draw:,.0f} tokens/s at batch {peer.batch}")


def _time(
    network: Network, prompts: Sequence[Tokens], start: Callable[[int, OpenPrompt], Search]
) -> tuple[float, int, int]:
    """The seconds that the searches take, their nodes, and those with the prompts' tokens."""
    findings = examine(network, prompts[0][:16])
    sizes = choose_sizes(network, Runtime(), findings.slot_bytes, packed_bytes=network.packed_bytes)
    pack = network.pack if sizes.packs else None
    local = LocalModel(
        network, reach=findings.reach, slots=sizes.slots, batch_size=sizes.batch_size, pack=pack
    )
    began = clock(network.device)
    nodes = sum(count for count, _ in run_searches(local, enumerate(prompts), start))
    return clock(network.device) - began, nodes, nodes + sum(len(prompt) - 1 for prompt in prompts)


if __name__ == "__main__":
    typer.run(main)
