"""Rows of logits folded into columns, whose maxima tell in one pass where the likeliest tokens are."""

import torch
from torch import Tensor


def folded(rows: Tensor, columns: int) -> Tensor:
    """A view [rows, fold, columns], without the last tokens, which fill no fold."""
    return torch.unflatten(rows[:, : rows.shape[1] // columns * columns], 1, (-1, columns))
