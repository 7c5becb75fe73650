"""How good the exact method's responses are where no proof is in reach."""

import statistics
from collections.abc import Sequence
from functools import partial

import torch
from transformers import AutoTokenizer

import kdps
from benchmarks.decoders import Generate
from benchmarks.machine import timed
from benchmarks.timing import Pair, pair_of
from kdps.models.checkpoints.loading import quiet
from kdps.store.records import RaceResult

TOKENS, BUDGET, BEAM = 32, 4096, 64
ROUNDING = 1e-3  # Nats.


def against_a_beam(name: str, device: str, prompts: Sequence[str]) -> str:
    """The search at its budget beside a beam. That runs in float32 too, since their scores are compared."""
    with quiet():
        model, peer = kdps.open(name, device=device, dtype="float32"), Generate(name, device, torch.float32)
        inputs = list(map(AutoTokenizer.from_pretrained(name).encode, prompts))
        theirs = [peer.beam(tokens, BEAM, TOKENS) for tokens in inputs]
    seconds, ours = timed(partial(_search, model, prompts, BUDGET))
    leads = list(map(_lead, ours, theirs))
    return (
        f"{TOKENS} tokens, {BUDGET:,} nodes: both responses are at least as likely as a beam of {BEAM}'s on "
        f"{sum(lead > -ROUNDING for lead in leads)} of {len(prompts)} prompts, and both likelier on "
        f"{sum(lead > ROUNDING for lead in leads)} (leads from {min(leads):+.2f} to {max(leads):+.2f} nats). "
        f"{seconds / len(prompts):.1f} s a prompt."
    )


def time_to_match(
    name: str, device: str, prompts: Sequence[str], drawn: Sequence[Pair]
) -> tuple[float, list[int]]:
    """The mean seconds for a prompt on its own to get responses as likely as `drawn`, and the budgets that did.

    Budgets double from one node a token, and only the last call counts: a larger budget repeats a smaller one.
    """
    model, times, budgets = kdps.open(name, device=device, dtype="float32"), [], []
    for prompt, target in zip(prompts, drawn, strict=True):
        for budget in (TOKENS * 2**doublings for doublings in range(12)):
            seconds, (found,) = timed(partial(_search, model, [prompt], budget))
            if _lead(found, target) > -ROUNDING:
                break
        else:
            raise SystemExit(f"No budget up to {budget:,} matched the draws for {prompt!r}.")
        times.append(seconds)
        budgets.append(budget)
    return statistics.mean(times), budgets


def _search(model: kdps.OpenModel, prompts: Sequence[str], budget: int) -> list[Pair]:
    run = kdps.measure(prompts, model, max_new_tokens=TOKENS, budget=budget, chat=False, progress=False)
    return list(map(pair_of, run.results_as(RaceResult)))


def _lead(ours: Pair, theirs: Pair) -> float:
    """The smaller of the leads of our best and second-best response."""
    return min(ours[0] - theirs[0], ours[1] - theirs[1])
