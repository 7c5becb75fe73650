"""Rounds a model's weights to fewer bits, and keeps them as floats."""

from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

GROUP = 32  # Weights that share a scale, as in llama.cpp's Q8_0 and Q4_0.


@torch.no_grad()
def round_weights(model: Any, bits: int, group_size: int = GROUP) -> None:
    """To the nearest of evenly spaced levels around 0, in every linear layer but the output layer."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear | Conv1D) and layer is not model.get_output_embeddings():
            weight = layer.weight if isinstance(layer, torch.nn.Linear) else layer.weight.T
            for group in weight.split(group_size, dim=1):
                step = group.abs().amax(dim=1, keepdim=True).clamp(min=1e-30) / (2 ** (bits - 1) - 1)
                group.copy_((group / step).round() * step)
