"""Folds rows of logits into columns, whose maxima locate the likeliest tokens in one pass."""

import torch
from torch import Tensor


def folded(rows: Tensor, columns: int) -> Tensor:
    """A view [rows, fold, columns]. It leaves out the last tokens, which don't fill a fold."""
    return torch.unflatten(rows[:, : rows.shape[1] // columns * columns], 1, (-1, columns))
