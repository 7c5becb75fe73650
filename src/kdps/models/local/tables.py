"""A local model's next-token distributions along a response, from one pass over it alone.

No other prompt takes part, so the bits are the same every time, in any dtype.
"""

import copy
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from transformers import Cache, DynamicCache

from kdps.models.devices import keep_freed_memory, upload
from kdps.models.interface import NO_PENALTIES, Penalties
from kdps.models.local.checks import LIKELY, ceiling_for
from kdps.models.penalising import along, penalise
from kdps.models.prefixes import Tokens
from kdps.models.scoring.layer import OutputLayer
from kdps.models.scoring.tables import LISTED, Tables, TopTables, WholeTables
from kdps.models.tree.network import Network

SHORTEST_OPENING = 16  # Tokens. Fewer don't repay copying their cache.


class LocalTables:
    """A network's `TableSource`. Tables are whole if an `OutputLayer` matches it on `sample`.

    The prompts' shared `opening` has one KV cache, for all sequences of up to `reach` tokens.
    """

    def __init__(
        self,
        network: Network,
        sample: Tokens,
        penalties: Penalties = NO_PENALTIES,
        opening: Tokens = (),
        reach: int = 0,
    ) -> None:
        self._penalties = penalties
        self._opening = opening
        self._reach = reach
        self._network = network
        self.device = network.device
        logits, states = network.alone(self._tensor(sample), len(sample))
        expected = logits.log_softmax(dim=1)
        self.size = logits.shape[1]
        weight, bias = network.output_weights(states)
        self._probe = OutputLayer.probe(len(weight), self.device)
        probed, _ = network.alone(self._tensor(sample), 1, self._probe)
        layer = OutputLayer.fitted(weight, bias, probed[0])
        likely = expected.topk(min(LIKELY, self.size))
        rebuilt = layer.logprobs(states).to(self.device).gather(1, likely.indices)
        error = (rebuilt - likely.values).abs().max()
        matches = len(weight) == self.size and error <= ceiling_for(
            torch.bfloat16 if network.rounds else network.dtype
        )
        self.layer = layer if matches else None
        keep_freed_memory()

    def tables(self, prompt: Tokens, response: Tokens) -> Tables:
        sequence = prompt + response[:-1]
        shared = len(self._opening)
        cache = None
        if (
            prompt[:-1][:shared] == self._opening
            and shared >= SHORTEST_OPENING
            and len(sequence) <= self._reach
        ):
            sequence = sequence[shared:]
            cache = copy.deepcopy(self._after_opening)
        tokens = self._tensor(sequence)
        if self.layer:
            states = self._network.alone(tokens, len(response), self._probe, cache)[1]
            return WholeTables(states, self.layer, self._penalties, prompt, response)
        logits = self._network.alone(tokens, len(response), cache=cache)[0].clone()
        penalise(logits, self._penalties, along(prompt, response))
        top = logits.log_softmax(dim=1).topk(min(LISTED, self.size))
        return TopTables(top.indices.cpu(), top.values.cpu(), self.size)

    @cached_property
    def _after_opening(self) -> Cache:
        cache = DynamicCache(config=self._network.config)
        self._network.alone(self._tensor(self._opening), 1, self._probe, cache)
        return cache

    def _tensor(self, tokens: Tokens) -> Tensor:
        return upload(np.array(tokens, dtype=np.int64), self.device)
