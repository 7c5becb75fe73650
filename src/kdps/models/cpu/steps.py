"""The small steps between a layer's products, each in one pass over its float32 rows.

An `out` may hold float32, or the bits of bfloat16.
"""

import math

import numpy as np
from numba import prange

from kdps.models.cpu.compiling import Array, compiled
from kdps.models.cpu.vectors import as_entry

LEAST_EXPONENT = np.float32(-87)  # Under this, the exponential is no normal float32.
# Of the Taylor series of 2 to the power of x, the highest first. For |x| ≤ 1/2, it is exact to a rounding.
_POWERS_OF_TWO = tuple(np.float32(math.log(2) ** n / math.factorial(n)) for n in range(7, -1, -1))


@compiled()
def exp(exponent: np.float32) -> np.float32:
    """The exponential of a number up to 0, in steps that have vector instructions, as the library's doesn't."""
    power = (LEAST_EXPONENT if exponent < LEAST_EXPONENT else exponent) * np.float32(1 / math.log(2))
    whole = np.rint(power)
    value = np.float32(0)
    for coefficient in _POWERS_OF_TWO:
        value = value * (power - whole) + coefficient
    return value * np.int32(np.int32(whole) + 127 << 23).view(np.float32)


@compiled(parallel=True)
def rms_norm(rows: Array, weight: Array, epsilon: float, out: Array) -> None:
    for row in prange(len(rows)):
        squares = np.float32(0)
        for at in range(len(weight)):
            squares += rows[row, at] * rows[row, at]
        scale = np.float32(1 / np.sqrt(squares / len(weight) + epsilon))
        for at in range(len(weight)):
            out[row, at] = as_entry(rows[row, at] * scale * weight[at], out)


@compiled(parallel=True)
def rotate(states: Array, cos: Array, sin: Array) -> None:
    """Apply RoPE to [rows, heads, size], by angles [rows, size]. Each entry is paired with one in the other half."""
    half = np.uintp(states.shape[2] // 2)
    for row in prange(len(states)):
        for head in range(states.shape[1]):
            for at in range(half):
                other = at + half
                first = states[row, head, at]
                second = states[row, head, other]
                states[row, head, at] = first * cos[row, at] - second * sin[row, at]
                states[row, head, other] = second * cos[row, other] + first * sin[row, other]


@compiled(parallel=True)
def swiglu(gates: Array, values: Array, out: Array) -> None:
    """Multiply each value by the SiLU of its gate."""
    for row in prange(len(gates)):
        for at in range(gates.shape[1]):
            gate = gates[row, at]
            small = exp(-abs(gate))
            silu = gate * (small if gate < 0 else np.float32(1)) / (np.float32(1) + small)
            out[row, at] = as_entry(values[row, at] * silu, out)


@compiled()
def copy_rows(rows: Array, out: Array, places: Array) -> None:
    """Write each row to its place among those of `out`."""
    for row in range(len(rows)):
        place = np.uintp(places[row])
        for at in range(rows.shape[1]):
            out[place, at] = as_entry(rows[row, at], out)
