"""Attention that reads each row's keys and values where they lie in the pool, without gathering them."""

from functools import cache

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from kdps.arrays import Ints
from kdps.models.cpu.compiling import IS_ENABLED, READABLE, Array, as_array, compiled, threads
from kdps.models.cpu.steps import copy_rows, exp
from kdps.models.cpu.vectors import CACHE_LINE, LANES, dot_products, prefetch, starts, weighted_sums

TILE_SLOTS = 4
MOST_HEADS = 4 if LANES == 16 else 3  # Query heads at a time,
MOST_VECTORS = 4  # and vectors of a value: as many as the registers allow.
SLOTS_AHEAD = 8  # How far ahead keys are prefetched.


def can_read(keys: Tensor, values: Tensor) -> bool:
    is_plain = keys.is_cpu and keys.dtype in READABLE and keys.shape == values.shape
    return IS_ENABLED and is_plain and not keys.shape[2] % LANES


def write(rows: Tensor, store: Tensor, slots: Ints) -> None:
    """Put float32 [rows, heads, size] into those slots."""
    flat = np.ascontiguousarray(rows.numpy()).reshape(len(slots), -1)
    copy_rows(flat, as_array(store).reshape(len(store), -1), slots)


def attend(
    query: Tensor, keys: Tensor, values: Tensor, paths: NDArray[np.int32], spans: Ints, scale: float
) -> tuple[Tensor, Tensor]:
    """Attend from [rows, heads, size] to [slots, key heads, size], along the span of each row's path.

    Returns the float32 outputs, and the log-sum-exp of each one's scores.
    """
    rows, heads, size = query.shape
    outputs = torch.empty(rows, heads, size, dtype=torch.float32)
    totals = torch.empty(rows, heads, dtype=torch.float32)
    tile = _tile(heads // keys.shape[1], MOST_HEADS, 1), _tile(size // LANES, MOST_VECTORS, LANES)
    inputs = as_array(query.float().contiguous()), as_array(keys), as_array(values)
    _attend(*inputs, outputs.numpy(), totals.numpy(), paths, spans, np.float32(scale), *tile, threads())
    return outputs, totals


@cache
def _tile(count: int, most: int, stride: int) -> tuple[int, ...]:
    """The offsets in the largest tile that divides the count. A kernel is compiled for each length of tuple."""
    size = max(size for size in range(1, most + 1) if not count % size)
    return tuple(range(0, size * stride, stride))


@compiled(parallel=True)
def _attend(
    query: Array,
    keys: Array,
    values: Array,
    outputs: Array,
    totals: Array,
    paths: Array,
    spans: Array,
    scale: np.float32,
    head_tile: tuple[int, ...],
    vector_tile: tuple[int, ...],
    parts: int,
) -> None:
    for part in prange(parts):
        scores = np.empty((query.shape[1], paths.shape[1] + TILE_SLOTS), dtype=np.float32)
        places = np.empty(paths.shape[1] + TILE_SLOTS + SLOTS_AHEAD, dtype=np.intp)
        sums = np.empty(2 * LANES, dtype=np.float32)
        for row in range(np.intp(part), len(query), parts):
            length = _locate(paths[row, spans[row, 0] : spans[row, 1]], keys[0].size, places)
            _score(query[row], keys, values, places, length, head_tile, scores, sums)
            for head in range(len(scores)):
                totals[row, head] = _softmax(scores[head, :length], scale)
            _mix(scores, values, places[:length], head_tile, vector_tile, outputs[row])


@compiled()
def _locate(slots: Array, slot_size: int, places: Array) -> int:
    """Write where each slot begins, and repeat the last one for the loops that read on. Returns their number."""
    for at in range(len(slots) + TILE_SLOTS + SLOTS_AHEAD):
        places[at] = slots[min(at, len(slots) - 1)] * slot_size
    return len(slots)


@compiled()
def _score(
    query: Array,
    keys: Array,
    values: Array,
    places: Array,
    length: int,
    head_tile: tuple[int, ...],
    scores: Array,
    sums: Array,
) -> None:
    """Write each head's dot product with each key. Meanwhile, prefetch the next keys and these slots' values."""
    heads, size = query.shape
    share = heads // keys.shape[1]
    line = CACHE_LINE // keys.itemsize
    for at in range(0, length, TILE_SLOTS):
        for key_head in range(keys.shape[1]):
            offset = key_head * size
            for slot in range(at, at + TILE_SLOTS):
                for entry in range(offset, offset + size, line):
                    prefetch(keys, places[slot + SLOTS_AHEAD] + entry)
                    prefetch(values, places[slot] + entry)
            own = (
                places[at] + offset,
                places[at + 1] + offset,
                places[at + 2] + offset,
                places[at + 3] + offset,
            )
            for head in range(key_head * share, (key_head + 1) * share, len(head_tile)):
                left = query, starts(head, heads, size, len(head_tile))
                dot_products(sums, left, (keys, own), (0, size), None)
                for down in range(len(head_tile)):
                    for across in range(TILE_SLOTS):
                        scores[np.uintp(head + down), np.uintp(at + across)] = sums[
                            down * TILE_SLOTS + across
                        ]


@compiled()
def _softmax(scores: Array, scale: np.float32) -> np.float32:
    """Turn scores into weights, and return their log-sum-exp."""
    highest = _highest(scores)
    total = np.float32(0)
    for at in range(len(scores)):
        scores[at] = exp((scores[at] - highest) * scale)
        total += scores[at]
    share = np.float32(1) / total
    for at in range(len(scores)):
        scores[at] *= share
    return highest * scale + np.float32(np.log(total))


@compiled()
def _highest(scores: Array) -> np.float32:
    """The maximum, found among the floats' bits, since only integers are compared in vectors."""
    bits = scores.view(np.int32)
    highest = np.int32(-(2**31))
    for at in range(len(bits)):
        highest = max(highest, _ordered(bits[at]))
    return np.int32(_ordered(highest)).view(np.float32)


@compiled()
def _ordered(bits: np.int32) -> np.int32:
    """Between a float's bits and an integer that has its order, both ways."""
    return np.int32(bits ^ (bits >> 31) & 0x7FFFFFFF)


@compiled()
def _mix(
    weights: Array,
    values: Array,
    places: Array,
    head_tile: tuple[int, ...],
    vector_tile: tuple[int, ...],
    out: Array,
) -> None:
    """Write each head's weighted sum of the values."""
    heads, size = out.shape
    share = heads // values.shape[1]
    flat_values = values.reshape(-1)
    flat_out = out.reshape(-1)
    for head in range(0, heads, len(head_tile)):
        own = weights, starts(head, heads, weights.shape[1], len(head_tile))
        for entry in range(0, size, len(vector_tile) * LANES):
            results = flat_out[entry:], starts(head, heads, size, len(head_tile))
            weighted_sums(results, own, (flat_values[head // share * size + entry :], vector_tile), places)
