"""A transformers model in this process, behind the search's interface."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import cast
from weakref import WeakSet

import numpy as np
import torch

from kdps.arrays import Ints
from kdps.errors import KdpsError
from kdps.models.devices import is_out_of_memory, keep_freed_memory
from kdps.models.interface import (
    NO_PENALTIES,
    Children,
    Given,
    Nodes,
    OpenPrompt,
    Penalties,
    Pending,
    Query,
    Top,
)
from kdps.models.local.checks import LIKELY, ceiling_for
from kdps.models.local.children import Answers
from kdps.models.prefixes import ROOT, Tokens
from kdps.models.tree.forking import Forking, ForkingTree
from kdps.models.tree.network import Network, PlainNetwork
from kdps.models.tree.passes import KEPT_SHARE, Asked, Pass, Tree, plain_passes

OWN_SHARE = 2 / 3  # One prompt's share of the live tokens. Its waiting draws need the rest.


class LocalModel:
    """Runs nodes of up to `reach` tokens, prompt included, as a tree, and longer ones plainly.

    With `forking`, the tree keeps that many `states`. Its scores include the `penalties`.
    """

    def __init__(
        self,
        network: PlainNetwork,
        *,
        reach: int,
        slots: int,
        batch_size: int,
        forking: Forking | None = None,
        states: int = 0,
        isolated: bool = False,
        penalties: Penalties = NO_PENALTIES,
    ) -> None:
        self._penalties = penalties
        self._isolated = isolated
        self.batch_size = batch_size
        self.lookahead = 1 if network.device.type == "cuda" else 0
        self.reach = min(reach, slots)
        whole = cast(Network, network)  # A classifier's has no reach, so it runs no tree.
        if not reach:
            slots = 0
        self.tree = ForkingTree(whole, slots, forking, states) if forking else Tree(whole, slots)
        self.live_tokens = KEPT_SHARE * slots or math.inf
        self._open: WeakSet[OpenPrompt] = WeakSet()
        self._network = network
        keep_freed_memory()

    def has_room(self, tokens: int) -> bool:
        pool = self.tree.pool
        fits = pool.used + tokens <= pool.capacity * 5 // 8 and len(self._open) < self.tree.most_prompts
        return fits or not self.reach

    def can_fade(self, tokens: Tokens, length: int) -> bool:
        """Whether a token of presence near 0 changes nothing, in sequences of this length."""
        if length > self.reach or not self.tree.is_flat:
            return False
        blends = self.tree.blends
        ceiling = ceiling_for(self._network.dtype)
        try:
            plain = self._after(tokens)
            with_faint_token = (tokens[0], blends.token(tokens[:1], [1.0], 1e-30), *tokens[1:])
            faded = self._after(with_faint_token, plain.tokens)
            blends.fading = bool(np.abs(faded.logprobs - plain.logprobs).max() <= ceiling)
        except (RuntimeError, IndexError, TypeError):  # The model's own code wants whole positions.
            blends.fading = False
        self.tree.pool.clear()
        return blends.fading

    def open(self, tokens: Tokens) -> OpenPrompt:
        prompt = OpenPrompt(tokens, OWN_SHARE * max(self.live_tokens - len(tokens), 0))
        self._open.add(prompt)
        return prompt

    def release(self, prompt: OpenPrompt) -> None:
        self._open.discard(prompt)
        self.tree.pool.release(prompt)

    def expand(self, queries: Sequence[Query], upcoming: Iterable[Nodes]) -> Pending:
        started = self._start(queries, upcoming, self.reach)

        def collect() -> list[Children]:
            answers = started.collect()
            # NaN leaks through masked attention to other prompts. Plain passes find its source.
            suspects = [at for at, children in enumerate(answers) if math.isnan(children.rest.max())]
            if suspects and self.reach:
                self.tree.pool.clear()
                again = self._start([queries[at] for at in suspects], (), reach=0).collect()
                for at, children in zip(suspects, again, strict=True):
                    answers[at] = children
            return answers

        return collect

    def _start(self, queries: Sequence[Query], upcoming: Iterable[Nodes], reach: int) -> Answers:
        """Queue the passes for the queries, in smaller batches if memory runs out."""
        while True:
            answers = Answers(queries, self._penalties)
            try:
                with torch.inference_mode(), self.tree.blends.understood():
                    for done in self._passes(queries, answers.starts, upcoming, reach):
                        answers.add(*done)
                return answers
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if self.batch_size == 1:
                    raise KdpsError(
                        f"Out of memory on {self._network.device}, even for one token at a time. "
                        "Lower --memory, or use a smaller --dtype or another --device."
                    ) from error
                self.batch_size //= 2
                self.tree.pool.clear()  # The failed pass left slots half written.

    def _passes(
        self, queries: Sequence[Query], starts: Ints, upcoming: Iterable[Nodes], reach: int
    ) -> Iterator[Pass]:
        in_tree = []
        too_long = []
        for query, (start, end) in zip(queries, pairwise(starts.tolist()), strict=True):
            asked = Asked(query.prompt, query.nodes, np.arange(start, end))
            fits = query.prompt.prefixes.length[query.nodes] <= reach - len(query.prompt.tokens)
            if fits.all():
                in_tree.append(asked)
                continue
            if fits.any():
                in_tree.append(asked.part(fits))
            too_long.append(asked.part(~fits))
        yield from self.tree.passes(in_tree, upcoming, self.batch_size)
        yield from plain_passes(self._network, too_long, 1 if self._isolated else self.batch_size)

    def _after(self, prompt: Tokens, given: Ints | None = None) -> Children:
        """The given next tokens of a prompt, or else its likeliest ones."""
        root = np.array([ROOT])
        no_floor = np.array([-np.inf])
        if given is None:
            query = Query(OpenPrompt(prompt), root, Top(), np.array([LIKELY]), no_floor)
        else:
            query = Query(OpenPrompt(prompt), root, Given(), np.array([len(given)]), no_floor, given)
        return self.expand([query], ())()[0]
