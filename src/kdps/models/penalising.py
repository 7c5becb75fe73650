"""Applies a sampler's penalties to logits, as transformers and llama.cpp both do."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from kdps.arrays import Ints, owners
from kdps.models.devices import upload
from kdps.models.interface import Penalties
from kdps.models.prefixes import Tokens


def penalise(logits: Tensor, penalties: Penalties, before: Sequence[tuple[Tokens, Ints]]) -> None:
    """Change the logits [rows, vocabulary] in place. `before` has each row's prompt and response so far."""
    size, device = logits.shape[1], logits.device

    def known(tokens: Tokens) -> Tensor:
        return upload(np.array([token for token in tokens if token < size], dtype=np.int64), device)

    if penalties.repetition != 1:
        places, flat = torch.cat(list(_seen(before, penalties.window, size, device))), logits.view(-1)
        values = flat[places]
        flat[places] = torch.where(values < 0, values * penalties.repetition, values / penalties.repetition)
    if penalties.suppressed:
        logits.index_fill_(1, known(penalties.suppressed), -torch.inf)
    for row, (_, response) in enumerate(before) if penalties.suppressed_first else ():
        if not len(response):
            logits[row].index_fill_(0, known(penalties.suppressed_first), -torch.inf)


def along(prompt: Tokens, response: Tokens) -> list[tuple[Tokens, Ints]]:
    """What is `before` each token of the response."""
    tokens = np.array(response, dtype=np.int64)
    return [(prompt, tokens[:at]) for at in range(len(response))]


def _seen(
    before: Sequence[tuple[Tokens, Ints]], window: int | None, size: int, device: torch.device
) -> Iterator[Tensor]:
    """The places of the penalised tokens in the flattened logits. The device repeats a prompt's for its rows."""
    own = [
        np.append(np.array(prompt[-window:], dtype=np.int64), response)[-window:] if window else response
        for prompt, response in before
    ]
    rows, tokens = owners(np.array(list(map(len, own)))), np.concatenate(own)
    yield upload((rows * size + tokens)[tokens < size], device)
    for prompt, alike in () if window else groupby(range(len(before)), lambda row: before[row][0]):
        starts = upload(np.array(list(alike)) * size, device)
        yield (starts[:, None] + upload(_distinct(prompt, size), device)).flatten()


@lru_cache(maxsize=256)
def _distinct(prompt: Tokens, size: int) -> Ints:
    return np.array(sorted({token for token in prompt if token < size}), dtype=np.int64)
