"""The error bounds of the sampled method, as exported columns and in words."""

import statistics
from collections.abc import Collection
from typing import TypedDict


class PaperColumns(TypedDict, total=False):
    epsilon_tail: float | None
    theorem_4_6: float | None
    theorem_4_6_confidence: float | None
    theorem_4_7: float | None
    corollary_4_8: float | None


class LocalColumns(TypedDict, total=False):
    local_bound: float | None
    local_confidence: float | None
    k_needed: int | None


class BoundColumns(PaperColumns, LocalColumns, total=False):
    """The paper's bounds, which need every draw finished, and the local one, which needs `--eta`."""


def local_advice(needed: Collection[int | None], eta: float | None, delta: float) -> str:
    """A sentence on the K that the local bound asks for, from the K that each prompt needs."""
    ks = [k for k in needed if k is not None]
    advice = f"Local bound (gap within {eta:g} nats, with probability {1 - delta:.4g}):"
    if len(ks) == 1:
        advice += f" K = {ks[0]:,} suffices for 1 prompt."
    elif ks:
        advice += f" K = {statistics.median_high(ks):,} suffices for half of {len(ks):,} prompts, {max(ks):,} for all."
    if len(ks) < len(needed):
        advice += f" For {len(needed) - len(ks):,} no K does, since the sampler can't reach both responses."
    return advice
