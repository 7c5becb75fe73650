"""Interpolation between prompts, in embedding space.

A blend is a weighted sum of input embeddings with a token id of its own, past the vocabulary. So a
blended prompt is a tuple of ids like any other, and shares the pool, the batches and the search
with them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel

from kdps.arrays import Floats
from kdps.models.narrow import NarrowEmbedding, stored_weight
from kdps.models.prefixes import Tokens
from kdps.models.tree.network import replaced

PARTS = 3


class _Blend(NamedTuple):
    tokens: Tokens
    weights: tuple[float, ...]
    presence: float


class Blends:
    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._table = model.get_input_embeddings()
        self._first: int = stored_weight(self._table).shape[0]
        self._ids: dict[_Blend, int] = {}
        self._blends: list[_Blend] = []
        self.fading = False

    def token(self, tokens: Sequence[int], weights: Sequence[float], presence: float = 1.0) -> int:
        """The id of a blend of up to three tokens, whose weights add up to 1.

        With a `presence` under 1, later tokens attend to it that much less, and it takes up that
        share of a position. Only a tree can do that.
        """
        used = {token for token, weight in zip(tokens, weights, strict=True) if weight}
        if len(used) == 1 and presence == 1:
            return used.pop()
        blend = _padded(tokens, weights, presence)
        if blend not in self._ids:
            self._ids[blend] = self._first + len(self._blends)
            self._blends.append(blend)
            self.fading |= presence < 1
        return self._ids[blend]

    def presence(self, token: int) -> float:
        return 1.0 if token < self._first else self._blends[token - self._first].presence

    def vectors(self, tokens: Sequence[int]) -> Floats:
        with torch.inference_mode():
            ids = torch.tensor(tokens, device=stored_weight(self._table).device)
            vectors: Floats = self._table(ids).cpu().double().numpy()
        return vectors

    @contextmanager
    def understood(self) -> Iterator[None]:
        """In this context the model accepts blends' ids, and position embeddings take fractions."""
        with ExitStack() as undo:
            if self._blends:
                embed = partial(self._embed, self._table.forward)
                undo.enter_context(replaced(self._table, "forward", embed))
            if self.fading:
                for module in self._model.modules():
                    if type(module) in (torch.nn.Embedding, NarrowEmbedding) and module is not self._table:
                        interpolate = partial(_interpolate, module.forward)
                        undo.enter_context(replaced(module, "forward", interpolate))
            yield

    def _embed(self, forward: Callable[[Tensor], Tensor], ids: Tensor) -> Tensor:
        first = self._first
        blends = [
            _padded([at], [1.0], 1) if at < first else self._blends[at - first]
            for at in ids.flatten().tolist()
        ]
        vectors = forward(ids.new_tensor([blend.tokens for blend in blends]))
        wide = vectors.to(torch.promote_types(vectors.dtype, torch.float32))
        mixed = (wide * wide.new_tensor([blend.weights for blend in blends])[..., None]).sum(dim=1)
        return mixed.to(vectors.dtype).view(*ids.shape, -1)


def _padded(tokens: Sequence[int], weights: Sequence[float], presence: float) -> _Blend:
    spare = PARTS - len(tokens)
    return _Blend((*tokens, *[tokens[0]] * spare), (*weights, *[0.0] * spare), presence)


def _interpolate(forward: Callable[[Tensor], Tensor], places: Tensor) -> Tensor:
    if not places.is_floating_point():
        return forward(places)
    below = forward(places.floor().long())
    above = forward(places.ceil().long())
    return torch.lerp(below, above, places.frac()[..., None].to(below.dtype))
