"""A local model's tables along a response, from one plain pass over that sequence alone.

No other prompt and no packed weight takes part, so a model gives the same bits every time, in any dtype.
"""

import copy
from functools import cached_property

import numpy as np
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
    """The `TableSource` of a network. Its tables are whole if an `OutputLayer` gives its own on the `sample`.

    The `opening` that prompts share is computed once, for all sequences of up to `reach` tokens.
    """

    def __init__(
        self,
        network: Network,
        sample: Tokens,
        penalties: Penalties = NO_PENALTIES,
        opening: Tokens = (),
        reach: int = 0,
    ) -> None:
        self._penalties, self._opening, self._reach = penalties, opening, reach
        self._network, self.device = network, network.device
        logits, states = network.alone(self._tensor(sample), len(sample))
        expected, self.size = logits.log_softmax(dim=1), logits.shape[1]
        weight, bias = network.output_weights(states)
        self._probe = OutputLayer.probe(len(weight), self.device)
        probed, _ = network.alone(self._tensor(sample), 1, self._probe)
        layer, likely = OutputLayer.fitted(weight, bias, probed[0]), expected.topk(min(LIKELY, self.size))
        error = (layer.logprobs(states).to(self.device).gather(1, likely.indices) - likely.values).abs().max()
        self.layer = layer if len(weight) == self.size and error <= ceiling_for(network.dtype) else None
        keep_freed_memory()

    def tables(self, prompt: Tokens, response: Tokens) -> Tables:
        sequence, shared, cache = prompt + response[:-1], len(self._opening), None
        if (
            prompt[:-1][:shared] == self._opening
            and shared >= SHORTEST_OPENING
            and len(sequence) <= self._reach
        ):
            sequence, cache = sequence[shared:], copy.deepcopy(self._after_opening)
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
