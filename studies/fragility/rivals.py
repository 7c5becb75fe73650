"""Cheaper signs of a fragile answer, from an ordinary beam search."""

import inspect
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

WIDTH = 4
BATCH = 64


def beam_signs(model: Any, prompts: Sequence[list[int]], length: int) -> list[dict[str, float]]:
    """For each prompt. A higher value means a firmer answer, so the entropy is negated."""
    by_length = defaultdict(list)
    for at, prompt in enumerate(prompts):
        by_length[len(prompt)].append(at)
    signs: dict[int, dict[str, float]] = {}
    for alike in by_length.values():
        for batch in (alike[start : start + BATCH] for start in range(0, len(alike), BATCH)):
            first, scores = _beam(
                model, torch.tensor([prompts[at] for at in batch], device=model.device), length
            )
            columns = {
                "gap of a beam of 4": scores[:, 0] - scores[:, 1],
                "first-token margin": -first.topk(2).values.diff()[:, 0],
                "first-token entropy": -torch.special.entr(first.exp()).sum(dim=1),
            }
            signs |= {
                at: {name: float(values[row]) for name, values in columns.items()}
                for row, at in enumerate(batch)
            }
    return [signs[at] for at in range(len(prompts))]


@torch.inference_mode()
def _beam(model: Any, tokens: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """The first token's log-probabilities, and the scores of the final beams. One that has stopped keeps its score."""
    count, cache, firsts = len(tokens), DynamicCache(config=model.config), []
    cache_name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    declared = model.generation_config.eos_token_id
    stops = torch.tensor([] if declared is None else declared).to(tokens).view(-1)
    scores, stopped = (
        torch.zeros(count, 1, device=tokens.device),
        torch.zeros(count, dtype=torch.bool, device=tokens.device),
    )
    for _ in range(length):
        output = model(tokens, use_cache=True, logits_to_keep=1, **{cache_name: cache})
        logprobs = output.logits[:, -1].log_softmax(dim=1)
        logprobs[stopped] = -torch.inf
        logprobs[stopped, 0] = 0
        firsts.append(logprobs)
        beams, vocabulary = scores.shape[1], logprobs.shape[1]
        scores, places = (scores[..., None] + logprobs.view(count, beams, -1)).flatten(1).topk(WIDTH)
        parents = (
            places // vocabulary + beams * torch.arange(count, device=places.device)[:, None]
        ).flatten()
        cache.reorder_cache(parents)
        tokens = (places % vocabulary).view(-1, 1)
        stopped = stopped[parents] | torch.isin(tokens[:, 0], stops)
    return firsts[0], scores
