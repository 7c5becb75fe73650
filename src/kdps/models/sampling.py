"""Draws tokens by inverting the sampler's distribution in token-id order."""

import torch
from torch import Tensor

from kdps.models.interface import Sampler

BUCKETS = 4096
SPAN = (
    32.0  # Nats under the best token that the histogram resolves. What lies lower has no weight to speak of.
)


def draw(logprobs: Tensor, sampler: Sampler, uniforms: Tensor) -> Tensor:
    """The tokens [rows, draws] for integer `uniforms` [rows, draws] in [0, 2³²)."""
    depth = logprobs.amax(dim=1, keepdim=True) - logprobs  # Nats under the best token.
    if sampler.temperature != 1:
        depth /= sampler.temperature
    depth.nan_to_num_(nan=0.0).clamp_(max=2 * SPAN)
    weights = depth.neg().exp_()
    if sampler.top_k is not None and sampler.top_k < depth.shape[1]:
        weights *= depth <= depth.topk(sampler.top_k, largest=False).values[:, -1:]
    if sampler.top_p < 1:
        _keep_nucleus(weights, depth, sampler.top_p)
    # Whole numbers add up exactly in any order, so a token of no weight can't be drawn on any device.
    weights *= 2**30 / weights.sum(dim=1, keepdim=True)
    totals = weights.round_().int().cumsum(dim=1, dtype=torch.int32)
    targets = (uniforms * totals[:, -1:]) // 2**32
    return torch.searchsorted(totals, targets.int(), right=True)


def _keep_nucleus(weights: Tensor, depth: Tensor, top_p: float) -> None:
    """Zero the weights outside the smallest set of best tokens that holds `top_p`. Ties stay in.

    A histogram of weight by depth finds the bucket where the set ends, and a second one divides that bucket.
    Together they resolve 2e-6 nats, about the spacing of float32 logits. `depth` is overwritten.
    """
    place = depth.mul_(BUCKETS / SPAN).clamp_(max=BUCKETS)
    totals = _cumulative(weights, place)
    needed = totals[:, -1:] * top_p
    bucket = (totals < needed).sum(dim=1, keepdim=True)
    place = place.sub_(bucket).mul_(BUCKETS).add_(1).clamp_(0, BUCKETS + 1)  # 0 is before the bucket.
    last = (_cumulative(weights, place) < needed).sum(dim=1, keepdim=True).clamp_(max=BUCKETS)
    weights *= place.floor_().sub_(last + 1).clamp_(-1, 0).neg_()


def _cumulative(weights: Tensor, place: Tensor) -> Tensor:
    return weights.new_zeros(len(weights), BUCKETS + 2).scatter_add_(1, place.long(), weights).cumsum(dim=1)
