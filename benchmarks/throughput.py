"""Tokens a second on a random model of Llama-3.2-1B's shape. Needs no download."""

import statistics

import torch
import typer
from transformers import AutoModelForCausalLM, LlamaConfig

from benchmarks.machine import clock, describe, matrix_rate, useful_flops
from benchmarks.peers import TOP_P, generate_with, tune
from kdps.models.checkpoints.loading import quiet
from kdps.models.devices import choose_device
from kdps.models.interface import Sampler
from kdps.models.local.checks import examine
from kdps.models.local.model import LocalModel
from kdps.models.local.sizing import choose_sizes
from kdps.models.tree.network import Network
from kdps.search.rules import Rules
from kdps.search.sampled import SampledSearch
from kdps.search.scheduler import run_searches
from kdps.settings.runtime import Runtime

SHAPE = {
    "vocab_size": 128_256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
    "eos_token_id": None,
}
PROMPT_TOKENS = 16


def main(
    prompts: int = 32, draws: int = 2500, tokens: int = 8, dtype: str = "float32", device: str = "auto"
) -> None:
    """Every draw is finished. A random model's draws share next to nothing, so this times the engine alone."""
    where, precision = choose_device(device), getattr(torch, dtype)
    torch.manual_seed(0)
    with where:
        model = AutoModelForCausalLM.from_config(LlamaConfig(**SHAPE), dtype=precision).eval()
    inputs = torch.randint(model.config.vocab_size, (prompts, PROMPT_TOKENS)).tolist()
    network = Network(model)
    findings = examine(network, tuple(inputs[0]))
    slots, batch_size, _ = choose_sizes(network, findings.slot_bytes, Runtime())
    local = LocalModel(network, reach=findings.reach, slots=slots, batch_size=batch_size)
    rate = statistics.median(matrix_rate(where, precision) for _ in range(9))
    print(
        f"{describe(where)}, {dtype}: {rate / 1e9:,.0f} GFLOP/s. Batch {batch_size:,}, pool {slots:,} slots."
    )

    rules, sampler, start = Rules(tokens), Sampler(top_p=TOP_P), clock(where)
    steps = run_searches(
        local,
        enumerate(map(tuple, inputs)),
        lambda _, prompt: SampledSearch(prompt, rules, sampler, k=draws, seed=0, prune=False),
    )
    nodes = sum(count for count, _ in steps)
    seconds = clock(where) - start
    share = useful_flops(model, local.tree.rows_computed, nodes) / seconds / rate
    print(
        f"kdps: {prompts * draws * tokens / seconds:,.1f} response tokens/s, {share:.0%} of the matrix rate"
    )

    del local, steps
    with quiet():
        peer = tune(generate_with(model), inputs, tokens, draws)
    print(f"generate: {tokens / peer.seconds_per_draw:,.1f} response tokens/s at batch {peer.batch}")


if __name__ == "__main__":
    typer.run(main)
