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
    """Penalise logits [rows, vocabulary] in place. `before` has each row's prompt and prefix."""
    size = logits.shape[1]
    device = logits.device

    def known(tokens: Tokens) -> Tensor:
        return upload(np.array([token for token in tokens if token < size], dtype=np.int64), device)

    if penalties.repetition != 1:
        places = torch.cat(list(_seen(before, penalties.window, size, device)))
        flat = logits.view(-1)
        values = flat[places]
        flat[places] = torch.where(values < 0, values * penalties.repetition, values / penalties.repetition)
    if penalties.suppressed:
        logits.index_fill_(1, known(penalties.suppressed), -torch.inf)
    if penalties.suppressed_first:
        for row, (_, response) in enumerate(before):
            if not len(response):
                logits[row].index_fill_(0, known(penalties.suppressed_first), -torch.inf)


def along(prompt: Tokens, response: Tokens) -> list[tuple[Tokens, Ints]]:
    """The prompt and the prefix before each token of the response, for `penalise`."""
    tokens = np.array(response, dtype=np.int64)
    return [(prompt, tokens[:at]) for at in range(len(response))]


def _seen(
    before: Sequence[tuple[Tokens, Ints]], window: int | None, size: int, device: torch.device
) -> Iterator[Tensor]:
    """Flat indices of the penalised logits. A prompt's are uploaded once for all its rows."""
    own = [response for _, response in before]
    if window:
        for row, (prompt, response) in enumerate(before):
            own[row] = np.append(np.array(prompt[-window:], dtype=np.int64), response)[-window:]
    rows = owners(np.array(list(map(len, own))))
    tokens = np.concatenate(own)
    yield upload((rows * size + tokens)[tokens < size], device)
    if window:
        return
    for prompt, alike in groupby(range(len(before)), lambda row: before[row][0]):
        starts = upload(np.array(list(alike)) * size, device)
        yield (starts[:, None] + upload(_distinct(prompt, size), device)).flatten()


@lru_cache(maxsize=256)
def _distinct(prompt: Tokens, size: int) -> Ints:
    return np.array(sorted({token for token in prompt if token < size}), dtype=np.int64)
