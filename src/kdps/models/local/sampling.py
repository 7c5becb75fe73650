"""Inverse transform sampling of tokens, with the cumulative distribution in token-id order."""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from kdps.arrays import Floats, Ints, owners
from kdps.models.devices import upload
from kdps.models.interface import Sampler
from kdps.models.local.folding import folded

UNIT = 2**30  # Probabilities are fixed-point integers, which add up exactly in any order.
BLOCK = 64  # Tokens in a block.
COLUMNS = 2048  # A long row is folded into this many.
DIGIT_BITS = 10  # Three digits spell any float32 between 0 and 1.
DIGITS = 2**DIGIT_BITS


def draw(logprobs: Tensor, sampler: Sampler, rows: Ints, uniforms: Ints, floors: Floats) -> Tensor:
    """Sample a token for each of the integer `uniforms` in [0, 2³²), from its row of `logprobs`.

    A CPU skips the rows that are all under their floor, as about half are, and gives token 0.
    """
    if not logprobs.is_cpu or (matters := ~(logprobs.amax(dim=1).numpy() < floors)).all():
        return _invert(logprobs, sampler, rows, uniforms)
    tokens = np.zeros_like(rows)
    draws = matters[rows]
    if matters.any():
        fewer = logprobs.index_select(0, torch.from_numpy(np.flatnonzero(matters)))
        renumbered = matters.cumsum()[rows[draws]] - 1
        tokens[draws] = _invert(fewer, sampler, renumbered, uniforms[draws]).numpy()
    return torch.from_numpy(tokens)


def _invert(logprobs: Tensor, sampler: Sampler, rows: Ints, uniforms: Ints) -> Tensor:
    row = upload(rows, logprobs.device)
    uniform = upload(uniforms, logprobs.device)
    if sampler.top_p == 1 or sampler.min_p or sampler.temperature_last:
        return _invert_by_blocks(draw_chances(logprobs, sampler), row, uniform)
    places, starts, probs = _nucleus(_tempered(logprobs, sampler), sampler.top_p)
    drawn, _, _ = _search_cdf(probs, starts, row, uniform)
    return places[drawn] % logprobs.shape[1]


def _invert_by_blocks(chances: Tensor, row: Tensor, uniform: Tensor) -> Tensor:
    """Sample a block of tokens and then a token in it, to avoid a full cumulative sum."""
    count, vocabulary = chances.shape
    if vocabulary % BLOCK:
        chances = pad(chances, (0, -vocabulary % BLOCK))
    blocks = chances.view(-1, BLOCK)
    sums = blocks.sum(dim=1).nan_to_num_()
    per_row = len(blocks) // count
    starts = torch.arange(count + 1, device=row.device) * per_row
    block, into, units = _search_cdf(sums, starts, row, uniform)
    within = (blocks[block] / sums[block, None] * UNIT).nan_to_num_().round_().long().cumsum(dim=1)
    targets = (2 * into + 1) * within[:, -1] // (2 * units).clamp_(min=1)
    tokens = block % per_row * BLOCK + (within <= targets[:, None]).sum(dim=1)
    return tokens.clamp_(max=vocabulary - 1)  # For rows of NaN.


def _search_cdf(probs: Tensor, starts: Tensor, row: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The entry that each uniform selects, the offset into it, and its width, both in `UNIT`s."""
    totals = pad((probs * UNIT).round_().long().cumsum(dim=0), (1, 0))
    before = totals[starts]
    targets = before[row] + (uniform * before.diff()[row] >> 32)
    drawn = torch.searchsorted(totals, targets, right=True) - 1
    drawn.clamp_(max=len(probs) - 1)  # For rows of NaN.
    return drawn, targets - totals[drawn], totals[drawn + 1] - totals[drawn]


def draw_chances(logprobs: Tensor, sampler: Sampler) -> Tensor:
    """For each row and token, the chance that a draw is that token."""
    if sampler.temperature_last and sampler.temperature != 1:
        cut = draw_chances(logprobs, replace(sampler, temperature=1.0))
        return (cut.log_() / sampler.temperature).softmax(dim=1)
    logprobs = _tempered(logprobs, sampler)
    if sampler.top_p < 1:
        places, _, probs = _nucleus(logprobs, sampler.top_p)
        if len(places) < logprobs.numel():  # Only a CPU leaves tokens out.
            probs = logprobs.new_zeros(logprobs.numel()).index_copy_(0, places, probs)
        table = probs.view_as(logprobs)
    else:
        table = logprobs.exp()
    if sampler.min_p:
        table *= table >= sampler.min_p * table.amax(dim=1, keepdim=True)
    if sampler.top_p < 1 or sampler.min_p:
        table.div_(table.sum(dim=1, keepdim=True))
    return table


def _tempered(logprobs: Tensor, sampler: Sampler) -> Tensor:
    """The log-probabilities after temperature and top-k."""
    if sampler.temperature != 1:
        logprobs = (logprobs / sampler.temperature).log_softmax(dim=1)
    if sampler.top_k is not None and sampler.top_k < logprobs.shape[1]:
        lowest = logprobs.topk(sampler.top_k).values[:, -1:]
        logprobs = logprobs.masked_fill(logprobs < lowest, -torch.inf).log_softmax(dim=1)
    return logprobs


def _nucleus(logprobs: Tensor, top_p: float) -> tuple[Tensor, Tensor, Tensor]:
    """Apply top-p. Returns flat indices, each row's start in them, and probabilities (0 if cut)."""
    count, vocabulary = logprobs.shape
    places = _candidates(logprobs, top_p)
    starts = torch.searchsorted(places, torch.arange(count + 1, device=places.device) * vocabulary)
    probs = logprobs.flatten().index_select(0, places).exp_().nan_to_num_()
    if probs.is_cpu:
        rows = torch.from_numpy(owners(starts.diff().numpy()))
        edges = _edges_by_sorting(probs, rows, starts, top_p)
    else:
        rows = places // vocabulary
        edges = _edges_by_digits(probs, rows, count, top_p)
    probs *= probs >= edges.index_select(0, rows)
    return places, starts, probs


def _candidates(logprobs: Tensor, top_p: float) -> Tensor:
    """The flat indices of all the tokens that might be in the nucleus.

    A CPU skips most tokens outside the nucleus. A GPU takes them along, because counting would
    stall its queue.
    """
    if not logprobs.is_cpu:
        return torch.arange(logprobs.numel(), device=logprobs.device)
    cuts = _under_the_nucleus(logprobs, top_p)
    return torch.from_numpy(np.flatnonzero(~(logprobs.numpy() <= cuts[:, None])))


def _under_the_nucleus(logprobs: Tensor, top_p: float) -> NDArray[np.float32]:
    """For each row, a log-probability that is cheap to find, and that the whole nucleus exceeds.

    All tokens under (1 − top_p) / vocabulary hold too little to be in it. And once the likeliest
    tokens of a folded row's columns hold `top_p`, no less likely one is in it.
    """
    height, vocabulary = logprobs.shape
    cuts = np.full(height, math.log((1 - top_p) / vocabulary), dtype=np.float32)
    if vocabulary >= 2 * COLUMNS:
        maxima = folded(logprobs, COLUMNS).amax(dim=1).numpy()
        ordered = np.sort(maxima, axis=1)[:, ::-1]
        too_few = (np.exp(ordered).cumsum(axis=1) < top_p + 1e-3).sum(axis=1)
        (rows,) = (too_few < COLUMNS).nonzero()
        cuts[rows] = np.maximum(cuts[rows], ordered[rows, too_few[rows]])
    return cuts - np.float32(1e-3)


def _edges_by_sorting(probs: Tensor, rows: Tensor, starts: Tensor, top_p: float) -> Tensor:
    """Each row's top-p threshold: the highest probability that, with all above, holds `top_p`."""
    keys = ((rows << 32) - probs.view(torch.int32)).numpy()  # By row, then the likeliest first.
    keys.sort()
    ordered = torch.from_numpy((-keys).astype(np.int32)).view(torch.float32)
    totals = pad(ordered.cumsum(dim=0, dtype=torch.float64), (1, 0))
    edges = torch.searchsorted(totals, totals[starts[:-1]] + top_p)
    return ordered[edges.minimum(starts[1:]) - 1]


def _edges_by_digits(probs: Tensor, rows: Tensor, count: int, top_p: float) -> Tensor:
    """The same as `_edges_by_sorting`, for a GPU, whose rows hold the whole vocabulary.

    This is a radix select. Floats order as their bits do, so one histogram finds each digit.
    """
    bits = probs.view(torch.int32)
    edge = bits.new_zeros(count)
    # A row has as many bins above and below the digits as for them. Most tokens fall there, and a GPU's additions to
    # one bin would wait for each other.
    zero_bin = rows * (3 * DIGITS) + (2 * DIGITS - 1)
    spread = torch.arange(len(probs), dtype=torch.int32, device=probs.device) % DIGITS
    lowest = -1 - spread
    highest = DIGITS + spread
    for shift in 2 * DIGIT_BITS, DIGIT_BITS, 0:
        digits = (bits - edge.index_select(0, rows)) >> shift
        digits = torch.where(digits < 0, lowest, torch.where(digits < DIGITS, digits, highest))
        bins = probs.new_zeros(count * 3 * DIGITS).scatter_add_(0, zero_bin - digits, probs)
        too_high = (bins.view(count, -1).cumsum(dim=1) < top_p).sum(dim=1, dtype=torch.int32)
        edge += (2 * DIGITS - 1 - too_high).clamp_(0, DIGITS - 1) << shift
    return edge.view(torch.float32)
