"""The few sizes that a pass is padded to on an accelerator, where each new shape is planned, or cached for good."""

import numpy as np
import torch

from kdps.arrays import Ints

LEAST_ROWS = 16
FINE_FROM = 256  # Rows. Fewer take about as long as reading the weights, so their padding is free.


def wants_few_shapes(device: torch.device) -> bool:
    return device.type != "cpu"


def power_from(least: int, size: int, base: int = 2) -> int:
    """The first of `least`, `base` times that, and so on, that reaches the size."""
    while least < size:
        least *= base
    return least


def padded_rows(rows: Ints) -> Ints:
    """The rows and repeats of the last. Their number is a power of two, or for many, one of four steps to the next."""
    if not len(rows):
        return rows
    size = power_from(LEAST_ROWS, len(rows))
    if size > FINE_FROM:
        size -= (size - len(rows)) // (size // 8) * (size // 8)
    return np.pad(rows, (0, size - len(rows)), mode="edge")
