"""Products with a weight as the checkpoint stores it, so that no packed or widened copy is needed.

A tile of results stays in registers while its inputs and weights go by. The inputs are taken in blocks that fit the
second-level cache, and a tile's weights in stretches that fit the first. Each result is summed in one order, so it
doesn't depend on the other rows or on the threads.
"""

import numpy as np
from numba import prange
from torch import Tensor

from kdps.models.cpu.compiling import IS_ENABLED, READABLE, Array, as_array, compiled, threads
from kdps.models.cpu.vectors import CACHE_LINE, FEATURES, HAS_PAIRS, LANES, PACE_BITS, dot_products, starts

IS_FAST = IS_ENABLED and "+avx2" in FEATURES and "+fma" in FEATURES  # Other processors keep torch's products.
TILE_ROWS = 4
TILE_COLUMNS = 6 if LANES == 16 else 3  # As many as the registers allow.
STEP = 32  # Inputs.
STRETCH_BYTES = 5120  # Of inputs.
BLOCK_BYTES = 36_000 * LANES


def can_read(weight: Tensor) -> bool:
    is_plain = weight.is_cpu and weight.dtype in READABLE and weight.is_contiguous()
    return IS_FAST and is_plain and not weight.shape[1] % STEP


def offset_for(weight: Array) -> int:
    """Where in a cache line rows of bfloat16 had best begin, in bytes: where the weight does, which a file decides."""
    return int(weight.ctypes.data) % CACHE_LINE


def multiply(rows: Tensor, weight: Tensor, out: Tensor) -> None:
    """Write rows @ weight.T to the float32 `out`."""
    if not (HAS_PAIRS and rows.dtype == weight.dtype):
        rows = rows.float()
    elif offset := offset_for(as_array(weight)) // 2:
        rows = rows.new_empty(offset + rows.numel())[offset:].view_as(rows).copy_(rows)
    if len(rows):
        multiply_arrays(as_array(rows.contiguous()), as_array(weight), out.numpy(), threads())


@compiled(parallel=True)
def multiply_arrays(rows: Array, weight: Array, out: Array, parts: int) -> None:
    """Like `multiply`. The rows may be in bfloat16 only if the weight is too, and the processor `HAS_PAIRS`."""
    tiles = -(-len(weight) // TILE_COLUMNS)
    height = _even_part(len(rows), max(BLOCK_BYTES // rows.strides[0], 1), TILE_ROWS)
    for part in prange(parts):
        first = tiles * np.intp(part) // parts * TILE_COLUMNS
        last = tiles * np.intp(part + 1) // parts * TILE_COLUMNS
        sums = np.empty(2 * LANES, dtype=np.float32)
        for top in range(0, len(rows), height):
            for column in range(first, last, TILE_COLUMNS):
                _multiply_tiles(rows, top, min(top + height, len(rows)), weight, column, out, sums)


@compiled()
def _even_part(total: int, most: int, unit: int) -> int:
    """The size, in whole units, of the fewest equal parts of about the `most` that cover the total."""
    parts = -(-total // most)
    return -(-total // (parts * unit)) * unit


@compiled()
def _multiply_tiles(
    rows: Array, top: int, bottom: int, weight: Array, column: int, out: Array, sums: Array
) -> None:
    """One column of tiles. The next one's weights are prefetched meanwhile, at an even pace."""
    outputs, inputs = weight.shape
    width = min(TILE_COLUMNS, outputs - column)
    stretch = _even_part(inputs, STRETCH_BYTES // rows.itemsize, STEP)
    right = weight, starts(column, outputs, inputs, TILE_COLUMNS)
    pace = (TILE_COLUMNS << PACE_BITS) // -(-(bottom - top) // TILE_ROWS) + 1
    ahead = (column + TILE_COLUMNS) * inputs
    for begin in range(0, inputs, stretch):
        end = min(begin + stretch, inputs)
        for row in range(top, bottom, TILE_ROWS):
            left = rows, starts(row, bottom, inputs, TILE_ROWS)
            dot_products(sums, left, right, (begin, end), (ahead, pace))
            ahead += (end - begin) * pace >> PACE_BITS
            height = min(TILE_ROWS, bottom - row)
            if begin == 0 and width == TILE_COLUMNS:  # Most tiles, in a loop that the compiler unrolls.
                for down in range(height):
                    for across in range(TILE_COLUMNS):
                        out[np.uintp(row + down), np.uintp(column + across)] = sums[
                            down * TILE_COLUMNS + across
                        ]
                continue
            for down in range(height):
                for across in range(width):
                    place = np.uintp(row + down), np.uintp(column + across)
                    out[place] = sums[down * TILE_COLUMNS + across] + (out[place] if begin else np.float32(0))
