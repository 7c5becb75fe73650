"""Calls whose passes hold only a few rows: a greedy trace, and one token after one prompt."""

import copy
import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import kdps
from benchmarks.decoders import Generate
from benchmarks.machine import clock, timed
from kdps.models.checkpoints.loading import quiet

TRACED_TOKENS = 48


def trace_against_greedy(name: str, device: str, prompts: Sequence[str]) -> str:
    """`kdps.trace` beside `generate`, on one chat model that is already loaded, in each dtype."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    render = partial(tokenizer.apply_chat_template, add_generation_prompt=True)
    inputs = [render([{"role": "user", "content": prompt}])["input_ids"] for prompt in prompts]
    lines = [f"trace, {name}, {len(prompts)} prompts, {TRACED_TOKENS} tokens:"]
    for dtype in torch.bfloat16, torch.float32:
        with quiet():
            peer = Generate(name, device, dtype)
            ways: dict[str, Callable[[], object]] = {
                "kdps": partial(
                    kdps.trace,
                    prompts,
                    peer.model,
                    tokenizer=tokenizer,
                    max_new_tokens=TRACED_TOKENS,
                    progress=False,
                ),
                "generate": partial(peer.greedy, inputs, TRACED_TOKENS),
            }
            other_model = copy.deepcopy(
                peer.model
            )  # For imports and kernels, which no call should be timed with.
            kdps.trace(["A"], other_model, tokenizer=tokenizer, max_new_tokens=2, progress=False)
            del other_model
            first = timed(ways["kdps"])[0]
            own, other = _medians(ways, repeats=5).values()
        lines.append(
            f"In {dtype}, {own:.1f} s, and {first:.1f} s for the first call, which checks the model. "
            f"generate takes {other:.1f} s ({other / own:.2f}× and {other / first:.2f}×)."
        )
    return " ".join(lines)


def one_token(name: str, device: str, prompt: str) -> str:
    """A whole call of `kdps.measure` beside a forward pass of the prompt that gives only the last logits."""
    with quiet():
        plain = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(device)
        tokens = torch.tensor([AutoTokenizer.from_pretrained(name).encode(prompt)], device=device)
    opened = {
        "by name": kdps.open(name, device=device, dtype="float32"),
        "from a loaded model": kdps.open(plain),
    }

    def forward() -> None:
        with torch.inference_mode():
            plain(tokens, logits_to_keep=1)
        clock(plain.device)

    def gap(model: kdps.OpenModel) -> float | None:
        return kdps.measure([prompt], model, max_new_tokens=1, chat=False, progress=False)[0]["gap"]

    seconds = _medians(
        {"forward": forward, **{how: partial(gap, each) for how, each in opened.items()}}, repeats=21
    )
    unit = seconds.pop("forward")
    passes = ", ".join(f"{s / unit:.2f} opened {how}" for how, s in seconds.items())
    return f"One prompt, one token, in forward passes of {1000 * unit:.0f} ms: {passes}."


def _medians(calls: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Each call's median seconds. They take turns, since the machine's speed drifts."""
    rounds = [{name: timed(call)[0] for name, call in calls.items()} for _ in range(repeats)]
    return {name: statistics.median(each[name] for each in rounds) for name in calls}
