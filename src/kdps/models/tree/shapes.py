"""Pads passes to a few sizes on an accelerator, which plans or caches each new shape."""

import numpy as np
import torch

from kdps.arrays import Ints

LEAST_ROWS = 16
FINE_FROM = 256  # Rows. Fewer take about as long as reading the weights, so their padding is free.


def wants_few_shapes(device: torch.device) -> bool:
    return device.type != "cpu"


def pads_attention(device: torch.device) -> bool:
    """CUDA's kernel takes any shape, and padding would more than double the keys and values that are gathered."""
    return device.type == "mps"


def power_from(least: int, size: int) -> int:
    """Double `least` until it reaches the size."""
    while least < size:
        least *= 2
    return least


def padded_rows(rows: Ints) -> Ints:
    """Repeat the last row up to a power of two, or for many rows, a quarter step between two."""
    if not len(rows):
        return rows
    size = power_from(LEAST_ROWS, len(rows))
    if size > FINE_FROM:
        size -= (size - len(rows)) // (size // 8) * (size // 8)
    return np.pad(rows, (0, size - len(rows)), mode="edge")
