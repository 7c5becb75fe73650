"""Other ways to draw responses with their log-probabilities."""

import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from kdps.models.checkpoints.loading import quiet

TOP_P = 0.9
TIMED_PROMPTS = 3

Peer: TypeAlias = Callable[[list[int], int, int], list[float]]
"""Takes a prompt, a number of draws and a number of new tokens, and gives each draw's log-probability."""


@dataclass(frozen=True)
class Drawing:
    """How a peer draws. The tokens in `ends` end a response, if any are given, and else the model's own."""

    top_p: float = TOP_P
    ends: tuple[int, ...] = ()
    scored: bool = True  # If not, a peer may give any numbers.


PAPER = Drawing()


def generate_with(model: Any, drawing: Drawing = PAPER) -> Peer:
    """The paper's way, but scored from the raw logits and without the hidden `top_k=50`."""

    def peer(prompt: list[int], draws: int, length: int) -> list[float]:
        tokens = torch.tensor([prompt], device=model.device)
        output = model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            do_sample=True,
            temperature=1.0,
            top_k=0,
            top_p=drawing.top_p,
            eos_token_id=list(drawing.ends) or model.generation_config.eos_token_id,
            max_new_tokens=length,
            num_return_sequences=draws,
            output_logits=drawing.scored,
            return_dict_in_generate=True,
        )
        if not drawing.scored:
            return [0.0] * len(output.sequences.cpu())
        new = output.sequences[:, len(prompt) :]
        steps = [logits.log_softmax(1).gather(1, new[:, [at]]) for at, logits in enumerate(output.logits)]
        stops = model.generation_config.eos_token_id
        stopped = torch.isin(new, torch.tensor([] if stops is None else stops).to(new)).long()
        return torch.cat(steps, dim=1).masked_fill(stopped.cumsum(1) > stopped, 0).sum(1).tolist()

    return peer


def ctranslate2_generator(name: str, device: str, folder: str) -> Any:
    """The model in CTranslate2, converted into `folder`."""
    import ctranslate2

    ctranslate2.converters.TransformersConverter(name).convert(folder, quantization="float32", force=True)
    return ctranslate2.Generator(
        folder, device, compute_type="float32", intra_threads=torch.get_num_threads()
    )


def _generate(name: str, device: str, _folder: str, drawing: Drawing) -> Peer:
    return generate_with(AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(device), drawing)


def _ctranslate2(name: str, device: str, folder: str, drawing: Drawing) -> Peer:
    """The prompt is computed once, as a static prompt, which is faster than `num_hypotheses`."""
    generator, tokenizer = ctranslate2_generator(name, device, folder), AutoTokenizer.from_pretrained(name)

    def peer(prompt: list[int], draws: int, length: int) -> list[float]:
        *start, last = tokenizer.convert_ids_to_tokens(prompt)
        results = generator.generate_batch(
            [[last]] * draws,
            static_prompt=start or None,
            max_length=length,
            sampling_topk=0,
            sampling_topp=drawing.top_p,
            end_token=list(drawing.ends) or None,
            length_penalty=0,
            include_prompt_in_result=False,
            return_scores=drawing.scored,
        )
        return [result.scores[0] if drawing.scored else 0.0 for result in results]

    return peer


def _vllm(name: str, _device: str, _folder: str, drawing: Drawing) -> Peer:
    import vllm

    engine = vllm.LLM(name, dtype="float32", generation_config="vllm")

    def peer(prompt: list[int], draws: int, length: int) -> list[float]:
        sampler = vllm.SamplingParams(
            n=draws,
            top_p=drawing.top_p,
            stop_token_ids=list(drawing.ends),
            max_tokens=length,
            logprobs=0,
            detokenize=False,
        )
        (result,) = engine.generate([{"prompt_token_ids": prompt}], sampler, use_tqdm=False)
        return [output.cumulative_logprob for output in result.outputs]

    return peer


PEERS = {"generate": _generate, "CTranslate2": _ctranslate2, "vLLM": _vllm}


@dataclass(frozen=True)
class PeerTiming:
    seconds_per_draw: float
    batch: int
    tried: dict[int, float]


def time_peer(
    peer_name: str,
    name: str,
    device: str,
    prompts: Sequence[str],
    length: int,
    k: int,
    drawing: Drawing = PAPER,
) -> PeerTiming:
    with quiet(), tempfile.TemporaryDirectory() as folder:
        tokenizer = AutoTokenizer.from_pretrained(name)
        peer = PEERS[peer_name](name, device, folder, drawing)
        return tune(peer, [tokenizer.encode(prompt) for prompt in prompts], length, k)


def tune(peer: Peer, prompts: Sequence[list[int]], length: int, most: int) -> PeerTiming:
    """Double the batch while that gains over 3%, then time the best on short, middling and long prompts."""

    def per_draw(prompt: list[int], draws: int) -> float:
        start = time.perf_counter()
        drawn = len(peer(prompt, draws, length))
        return (time.perf_counter() - start) / drawn

    by_length = sorted(prompts, key=len)
    timed = [by_length[len(prompts) * (2 * at + 1) // (2 * TIMED_PROMPTS)] for at in range(TIMED_PROMPTS)]
    middling = timed.pop(TIMED_PROMPTS // 2)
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
    return PeerTiming(statistics.mean([tried[batch], *(per_draw(p, batch) for p in timed)]), batch, tried)
