"""A transformers model in this process, behind the search's interface."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

import numpy as np
import torch

from kdps.errors import KdpsError
from kdps.models.devices import is_out_of_memory, upload
from kdps.models.interface import Children, Given, Node, OpenPrompt, Query, Tokens, Top
from kdps.models.local.checks import ceiling_for
from kdps.models.local.children import choose_children
from kdps.models.tree.network import Network, PlainNetwork
from kdps.models.tree.passes import Pass, Tree, plain_passes


class LocalModel:
    """Runs nodes of up to `reach` tokens, prompt included, as a tree, and longer ones plainly."""

    def __init__(
        self, network: PlainNetwork, *, reach: int, slots: int, batch_size: int, isolated: bool = False
    ) -> None:
        self._isolated = isolated
        self.batch_size = batch_size
        self.reach = min(reach, slots)
        self.tree = Tree(cast(Network, network), slots)  # Never run without a reach.
        self._network = network

    def has_room(self, tokens: int) -> bool:
        pool = self.tree.pool
        return not self.reach or pool.used + tokens <= pool.capacity * 5 // 8

    def can_fade(self, tokens: Tokens, length: int) -> bool:
        """Whether an all but absent token changes nothing, in prompts and responses of this total length."""
        if length > self.reach:
            return False
        blends, ceiling = self.tree.blends, ceiling_for(self._network.dtype)
        try:
            (plain,) = self.expand([Query(OpenPrompt(tokens), (), Top(1))], ())
            with_faint_token = (tokens[0], blends.token(tokens[:1], [1.0], 1e-30), *tokens[1:])
            (faded,) = self.expand([Query(OpenPrompt(with_faint_token), (), Given(plain.tokens))], ())
            blends.fading = bool(np.abs(faded.logprobs - plain.logprobs).max() <= ceiling)
        except (RuntimeError, IndexError, TypeError):  # The model's own code wants whole positions.
            blends.fading = False
        self.tree.pool.keep((), 0)
        return blends.fading

    def open(self, tokens: Tokens) -> OpenPrompt:
        return OpenPrompt(tokens)

    def release(self, prompt: OpenPrompt) -> None:
        self.tree.pool.release(prompt)

    def expand(self, queries: Sequence[Query], upcoming: Iterable[Node]) -> list[Children]:
        while True:
            try:
                with torch.inference_mode(), self.tree.blends.understood():
                    return self._expand(queries, upcoming)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if self.batch_size == 1:
                    raise KdpsError(
                        f"Out of memory on {self._network.device}, even for one token at a time. "
                        "Lower --memory, or use a smaller --dtype or another --device."
                    ) from error
                self.batch_size //= 2
                self.tree.pool.keep((), 0)  # The failed pass left slots half written.

    def _expand(self, queries: Sequence[Query], upcoming: Iterable[Node]) -> list[Children]:
        answers: dict[int, Children] = {}

        def answer(places: list[int], passes: Iterator[Pass]) -> None:
            for done in passes:
                asked = [places[node] for node in done.nodes]
                answers.update(zip(asked, _children([queries[at] for at in asked], done), strict=True))

        nodes = [(query.prompt, query.prefix) for query in queries]
        near = [at for at, (prompt, prefix) in enumerate(nodes) if len(prompt.tokens + prefix) <= self.reach]
        answer(near, self.tree.passes([nodes[at] for at in near], upcoming, self.batch_size))
        # A NaN spreads through masked attention to other prompts. Plain passes tell whose it really is.
        others = [at for at in range(len(nodes)) if at not in answers or math.isnan(answers[at].rest)]
        if any(at in answers for at in others):
            self.tree.pool.keep((), 0)
        answer(
            others,
            plain_passes(
                self._network, [nodes[at] for at in others], 1 if self._isolated else self.batch_size
            ),
        )
        return [answers[at] for at in range(len(queries))]


def _children(queries: Sequence[Query], done: Pass) -> list[Children]:
    roots = [at for at, query in enumerate(queries) if not query.prefix]
    hidden = done.hidden[upload(np.array(roots, dtype=np.int64), done.hidden.device)]
    answers, embeddings = choose_children(done.logits, [query.wanted for query in queries], hidden)
    for at, embedding in zip(roots, embeddings.numpy(), strict=True):
        queries[at].prompt.embedding = embedding.copy()
    return answers
