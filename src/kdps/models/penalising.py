"""Applies a sampler's penalties to logits, as transformers and llama.cpp both do."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from kdps.arrays import owners
from kdps.models.devices import upload
from kdps.models.interface import Penalties
from kdps.models.prefixes import Tokens


def penalise(logits: Tensor, penalties: Penalties, before: Sequence[tuple[Tokens, Tokens]]) -> None:
    """Change the logits [rows, vocabulary] in place. `before` has each row's prompt and response so far."""
    size, device = logits.shape[1], logits.device
    if penalties.repetition != 1:
        seen = [(prompt + response)[-(penalties.window or 0) :] for prompt, response in before]
        rows, tokens = owners(np.array(list(map(len, seen)))), np.concatenate(seen)
        places = upload(rows[tokens < size], device), upload(tokens[tokens < size], device)
        values = logits[places]
        logits[places] = torch.where(values < 0, values * penalties.repetition, values / penalties.repetition)
    if penalties.suppressed:
        logits[:, [token for token in penalties.suppressed if token < size]] = -torch.inf
    for row, (_, response) in enumerate(before) if penalties.suppressed_first else ():
        if not response:
            logits[row, [token for token in penalties.suppressed_first if token < size]] = -torch.inf
