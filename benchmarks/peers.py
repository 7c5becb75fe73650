"""Other ways to draw responses with their log-probabilities."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.machine import best_dtype
from kdps.models.checkpoints.loading import quiet

TOP_P = 0.9
TIMED_PROMPTS = 3

Peer: TypeAlias = Callable[[list[int], int, int], list[float]]
"""Takes a prompt, a number of draws and a number of new tokens, and gives each draw's log-probability."""


def generate_with(model: Any) -> Peer:
    """The paper's way, but scored from the raw logits and without the hidden `top_k=50`."""

    def peer(prompt: list[int], draws: int, length: int) -> list[float]:
        tokens = torch.tensor([prompt], device=model.device)
        output = model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            do_sample=True,
            temperature=1.0,
            top_k=0,
            top_p=TOP_P,
            max_new_tokens=length,
            num_return_sequences=draws,
            output_logits=True,
            return_dict_in_generate=True,
        )
        new = output.sequences[:, len(prompt) :]
        steps = [logits.log_softmax(1).gather(1, new[:, [at]]) for at, logits in enumerate(output.logits)]
        stops = model.generation_config.eos_token_id
        stopped = torch.isin(new, torch.tensor([] if stops is None else stops).to(new)).long()
        return torch.cat(steps, dim=1).masked_fill(stopped.cumsum(1) > stopped, 0).sum(1).tolist()

    return peer


def _generate(name: str, device: str) -> Peer:
    dtype = best_dtype(torch.device(device))
    return generate_with(AutoModelForCausalLM.from_pretrained(name, dtype=dtype).to(device))


def _vllm(name: str, _device: str) -> Peer:
    import vllm

    engine = vllm.LLM(name, generation_config="vllm")

    def peer(prompt: list[int], draws: int, length: int) -> list[float]:
        sampler = vllm.SamplingParams(n=draws, top_p=TOP_P, max_tokens=length, logprobs=0, detokenize=False)
        (result,) = engine.generate([{"prompt_token_ids": prompt}], sampler, use_tqdm=False)
        return [output.cumulative_logprob for output in result.outputs]

    return peer


PEERS = {"generate": _generate, "vLLM": _vllm}


def time_peer(peer_name: str, name: str, device: str, prompts: Sequence[str], length: int, k: int) -> float:
    """The seconds for a draw."""
    with quiet():
        tokenizer = AutoTokenizer.from_pretrained(name)
        peer = PEERS[peer_name](name, device)
        return tune(peer, [tokenizer.encode(prompt) for prompt in prompts], length, k)


def tune(peer: Peer, prompts: Sequence[list[int]], length: int, most: int) -> float:
    """Double the batch while that gains over 3%, then time the best on short, middling and long prompts."""

    def per_draw(prompt: list[int], draws: int) -> float:
        start = time.perf_counter()
        drawn = len(peer(prompt, draws, length))
        return (time.perf_counter() - start) / drawn

    by_length = sorted(prompts, key=len)
    count = min(TIMED_PROMPTS, len(prompts))
    timed = [by_length[len(prompts) * (2 * at + 1) // (2 * count)] for at in range(count)]
    middling = timed.pop(count // 2)
    peer(middling, 2, 2)
    tried: dict[int, float] = {}
    batch = min(32, most)
    while batch not in tried:
        best = min(tried.values(), default=float("inf"))
        try:
            tried[batch] = per_draw(middling, batch)
        except torch.OutOfMemoryError:
            break
        if tried[batch] < 0.97 * best:
            batch = min(2 * batch, most)
    batch = min(tried, key=lambda size: tried[size])
    return statistics.mean([tried[batch], *(per_draw(p, batch) for p in timed)])
